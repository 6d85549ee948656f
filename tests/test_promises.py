"""What has been released keeps working: the public names, and run folders."""

import inspect
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import typer

import rollout
from rollout.analysis.report import write_report
from rollout.cli.export import export_command
from rollout.cli.main import app
from rollout.episodes.ledger import Ledger
from rollout.episodes.plan import load_plan
from rollout.store.location import Location
from rollout.store.reader import RunReader
from rollout.store.schema import EPISODES, STEPS
from tests.support import ROOT
from tests.test_docs import config_keys


def surface():
    def members(name):
        thing = getattr(rollout, name)
        own = vars(thing).items() if inspect.isclass(thing) else ()
        public = {x: y for x, y in own if not x.startswith(("_", "model_"))}
        yield from (f"{name}.{x}" for x in {*public, *getattr(thing, "__dataclass_fields__", ())})
        for label, each in {"": thing, **public}.items():
            if inspect.isfunction(each) or each is rollout.Pool:
                arguments = set(inspect.signature(each).parameters) - {"self"}
                yield from (f"{name}.{label}({x})".replace(".(", "(") for x in arguments)

    commands = typer.main.get_command(app).commands
    return {
        "python": sorted(
            [*rollout.__all__, *(x for name in rollout.__all__ for x in members(name))]
        ),
        "commands": sorted(
            f"{name} {flag}"
            for name, x in commands.items()
            for each in x.params
            for flag in each.opts
        ),
        "keys": sorted(config_keys()),
        "columns": [
            *(f"episodes.{x}" for x in EPISODES.names),
            *(f"steps.{x}" for x in STEPS.names),
        ],
    }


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
    resumed.close()
    assert (resumed.resumed, [x.seed for each in resumed.backlogs for x in each.specs]) == (2, [2])
