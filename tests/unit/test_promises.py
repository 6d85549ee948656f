"""The two promises of docs/CONTRIBUTING.md.

A program that follows a release's manual keeps working, unless users gain and CHANGELOG.md has the
upgrade step. Run folders and checkpoints of every release open whole.
"""

import json
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml

from rollout.cli.stored.export import export_command
from rollout.config.load import merge
from rollout.config.schema import RunConfig
from rollout.core.types import Episode, EpisodeSpec, Failure
from rollout.models.apis.base import Api
from rollout.planning.plan import load_plan
from rollout.report import write_report
from rollout.results.open_run import OpenRun
from rollout.store.calls import restored_calls
from rollout.store.files.location import Location
from rollout.store.reader import RunReader
from rollout.store.writer import RunWriter
from tests.support import ROOT
from tests.support.surface import surface


def test_the_public_surface_changes_only_on_purpose():
    """A name leaves the file only with its upgrade step in CHANGELOG.md."""
    assert surface() == json.loads((ROOT / "tests/data/public_surface.json").read_text())


def test_importing_loads_nothing_heavy():
    code = "import sys, rollout; sys.exit(bool({'ray', 'torch', 'playwright', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_folder_of_format_1_opens_whole(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "run")
    reader = RunReader(Location(str(folder)))
    trajectories = sorted(reader.trajectories(), key=lambda each: each[0]["seed"])
    assert [(row["total_reward"], len(steps)) for row, steps in trajectories] == [(1, 3)] * 2
    assert trajectories[0][1][0]["screenshot"].startswith(b"\x89PNG")
    write_report(reader)
    export_command(str(folder), "chat", None, False, [])
    assert len(pd.read_json(folder / "export/chat/chat.jsonl", lines=True)) == 4
    resumed = OpenRun(load_plan([folder / "config.yaml", f"output={folder}", "seeds=3"]))
    spec = EpisodeSpec(trajectories[0][0]["task_id"], 9)
    failed = replace(Episode.of(spec), failures=[Failure("task", "late", traceback="here")])
    resumed.writer.commit([failed])
    resumed.close()
    causes = f"select failures[1].traceback, stop_reason from '{folder}/episodes/*.parquet'"
    assert duckdb.sql(causes).fetchall() == [(None, None), (None, None), ("here", None)]
    assert [len(each) for each in pd.read_parquet(folder / "episodes").failures] == [0, 0, 1]
    assert (resumed.resumed, [x.seed for each in resumed.backlogs for x in each.specs]) == (2, [2])


def test_a_folder_of_format_2_opens_whole(tmp_path):
    source = ROOT / "tests/data/format-2"
    folder = shutil.copytree(source, tmp_path / "run")
    reader = RunReader(Location(str(folder)))
    scored = sorted(reader.trajectories(), key=lambda each: each[0]["task_id"])
    shapes = [(row["total_reward"], len(steps), bool(row["steps_file"])) for row, steps in scored]
    assert shapes == [(0.5, 3, True), (0.5, 3, True), (0.75, 2, False)]
    ((call,), _) = restored_calls(scored[2][1])
    assert call.logprobs == [-0.5, -0.25]
    assert call.messages[0]["content"][1]["image_url"]["url"].startswith("data:image/png")
    ((_, broken),) = reader.broken_trajectories()
    assert [step["action"] for step in broken] == ["send_msg_to_user('no')"]
    write_report(reader)
    export_command(str(folder), "trajectories", None, False, [])
    assert len(pd.read_json(folder / "export/trajectories/trajectories.jsonl", lines=True)) == 5
    RunWriter(str(folder), reader.config).close()  # as when the run is resumed
    for part in source.glob("*/*.parquet"):
        before, now = pq.read_table(part), pq.read_table(folder / part.relative_to(source))
        assert holds(now.to_pylist(), before.to_pylist())


def holds(now, before):
    """Whether every value of `before` is in `now`, which may have further keys at any depth."""
    if isinstance(before, dict):
        return all(key in now and holds(now[key], value) for key, value in before.items())
    if isinstance(before, list):
        return len(now) == len(before) and all(map(holds, now, before))
    return now == before


@pytest.mark.parametrize("name", ["format-1", "format-2", "checkpoint-1.zip", "checkpoint-2.zip"])
def test_a_stored_config_keeps_every_value_and_can_be_given_again(name, tmp_path):
    source = ROOT / "tests/data" / name
    file = source / "config.yaml" if source.is_dir() else zipfile.Path(source, "train.yaml")
    (tmp_path / "stored.yaml").write_text(file.read_text())
    stored = yaml.safe_load(file.read_text())
    config = merge([tmp_path / "stored.yaml"]).resolve(RunConfig)
    assert config.browser.marking == {1: "basic", 2: "auto"}[stored.pop("format_version")]
    stored["browser"].pop("pointer", None)
    assert stored["policy"].pop("api_key_env") == Api.key_variable and not config.policy.api_key_env
    assert holds(config.model_dump(), stored)
