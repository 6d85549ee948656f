"""Folders that have been tampered with, and folders of an earlier format."""

import hashlib
import itertools
import shutil

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml

import rollout
from rollout.cli.run import run_command
from rollout.cli.stored.export import export_command
from rollout.store import schema
from rollout.store.files.location import Location
from rollout.store.reader import RunReader
from rollout.store.writer import RunWriter
from tests.support import ROOT
from tests.support.simulated import SETTINGS


def contents(folder):
    files = (x for x in folder.rglob("*") if x.is_file() and not x.name.startswith("."))
    return {str(x.relative_to(folder)): hashlib.sha256(x.read_bytes()).digest() for x in files}


@pytest.fixture
def resume(cluster, tmp_path):
    def resume():
        return run_command([{**SETTINGS, "policy": "random", "output": tmp_path}])

    assert resume() == 0
    return resume


def copy(part):
    return shutil.copy(part, part.with_stem(f"{part.stem} (1)"))


@pytest.mark.parametrize(
    ("data_set", "harm", "message"),
    [
        ("steps", lambda part: part.unlink(), r"steps/part-\S+ is missing"),
        ("steps", lambda part: part.write_bytes(b"PAR1"), r"steps/part-\S+ cannot be read"),
        ("steps", lambda x: pq.write_table(pq.read_table(x)[1:], x), "has 5 rows of 6"),
        ("episodes", copy, r"\(1\).parquet repeats episodes"),
    ],
)
def test_damage_is_named_and_nothing_is_changed(resume, tmp_path, data_set, harm, message):
    harm(next(tmp_path.glob(f"{data_set}/*")))
    before = contents(tmp_path)
    for command in (resume, lambda: export_command(str(tmp_path), "chat", None, False, [])):
        with pytest.raises(rollout.ConfigError, match=message):
            command()
    assert contents(tmp_path) == before


def test_steps_without_episodes_are_set_aside(resume, tmp_path):
    copy(next(tmp_path.glob("steps/*")))
    (part,) = tmp_path.glob("episodes/*")
    part.rename(part.with_name(f"._{part.name}"))
    assert resume() == 0
    assert (
        len(pd.read_parquet(tmp_path / "steps"))
        == len(pd.read_parquet(tmp_path / "episodes")) * 2
        == 6
    )
    assert len(list(tmp_path.glob("set-aside/steps-*"))) == 2


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "run")


def test_reading_an_old_folder_leaves_it_as_it_is(old, tmp_path):
    before = contents(old)
    export_command(str(old), "chat", tmp_path / "export", False, [])
    assert [row["stop_reason"] for row, _ in RunReader(Location(str(old))).trajectories()] == [
        None
    ] * 2
    assert contents(old) == before


def test_a_migration_can_be_killed_at_any_write(old, monkeypatch):
    before = {name: pd.read_parquet(old / name) for name in ("episodes", "steps")}
    config, write = RunReader(Location(str(old))).config, Location.write
    for allowed in itertools.count():
        left = iter(range(allowed))

        def dying(self, name, content, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            write(self, name, content)

        monkeypatch.setattr(Location, "write", dying)
        try:
            RunWriter(str(old), config).close()
            break
        except KeyboardInterrupt:
            assert [len(x) for _, x in RunReader(Location(str(old))).trajectories()] == [3, 3]
    assert allowed == 4 and yaml.safe_load((old / "config.yaml").read_text())["format_version"] == 3
    for name, rows in before.items():
        pd.testing.assert_frame_equal(pd.read_parquet(old / name)[rows.columns], rows)
        assert duckdb.sql(f"from '{old}/{name}/*.parquet'").columns == schema.DATA_SETS[name].names
