"""What has been released keeps working: the public names, and run folders."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import duckdb
import pandas as pd
import pytest

from rollout.analysis.report import write_report
from rollout.cli.export import export_command
from rollout.episodes.ledger import Ledger
from rollout.episodes.plan import load_plan
from rollout.store.location import Location
from rollout.store.reader import RunReader
from rollout.types import Episode, EpisodeSpec, Failure
from tests.support import ROOT
from tests.support.surface import surface


def test_the_public_surface_changes_only_on_purpose():
    """Add to the file when something is made public. Never take from it."""
    assert surface() == json.loads((ROOT / "tests/data/public_surface.json").read_text())


def test_importing_loads_nothing_heavy():
    code = "import sys, rollout; sys.exit(bool({'ray', 'torch', 'playwright', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("source", sorted(ROOT.glob("tests/data/format-*")), ids=lambda x: x.name)
def test_a_released_run_folder_opens_whole(source, tmp_path):
    folder = shutil.copytree(source, tmp_path / "run")
    reader = RunReader(Location(str(folder)))
    trajectories = sorted(reader.trajectories(), key=lambda each: each[0]["seed"])
    assert [(row["total_reward"], len(steps)) for row, steps in trajectories] == [(1, 3)] * 2
    assert trajectories[0][1][0]["screenshot"].startswith(b"\x89PNG")
    write_report(reader)
    export_command(str(folder), "chat", None, False, [])
    assert len(pd.read_json(folder / "export/chat/chat.jsonl", lines=True)) == 4
    resumed = Ledger(load_plan([folder / "config.yaml", f"output={folder}", "seeds=3"]))
    spec = EpisodeSpec(trajectories[0][0]["task_id"], 9)
    failed = replace(Episode.of(spec), failures=[Failure("task", "late", traceback="here")])
    resumed.writer.commit([failed])
    resumed.close()
    causes = f"select failures[1].traceback, stop_reason from '{folder}/episodes/*.parquet'"
    assert duckdb.sql(causes).fetchall() == [(None, None), (None, None), ("here", None)]
    assert [len(each) for each in pd.read_parquet(folder / "episodes").failures] == [0, 0, 1]
    assert (resumed.resumed, [x.seed for each in resumed.backlogs for x in each.specs]) == (2, [2])
