"""Intervals cover the true value although the episodes of a problem tend to end alike."""

import csv
import io
import json

import numpy as np
import pytest

from rollout.cli.sweep import sweep_command
from rollout.report.figures import figures
from rollout.report.index import RunIndex
from rollout.results import tally
from rollout.store.files.location import Location
from rollout.store.reader import RunReader
from rollout.viewer.compare import compare
from tests.support.simulated import SETTINGS, actors


@pytest.mark.parametrize(
    ("problems", "size", "mean", "likeness"),
    [(20, 8, 0.5, 0.6), (5, 16, 0.3, 0.5), (30, 8, 0.1, 0.9), (20, 8, 0.5, 0.001), (200, 4, 0.7, 0.5)],
)  # fmt: skip
def test_about_95_of_100_intervals_cover_the_mean(monkeypatch, problems, size, mean, likeness):
    monkeypatch.setattr(tally, "_MOST_PROBLEMS", 32)
    random, scale = np.random.default_rng(23), 1 / likeness - 1
    rates = margins = 0
    for _ in range(300):
        values = tally.ByProblem()
        for chance in random.beta(mean * scale, (1 - mean) * scale, problems):
            problem = random.bytes(8).hex()
            for solved in (random.random(size) < chance).tolist():
                values.add(problem, solved)
        sums = values.sums()
        rates += sums.rate_interval[0] <= mean <= sums.rate_interval[1]
        margins += abs(sums.total / sums.count - mean) <= sums.margin
    assert 0.92 <= rates / 300 <= 0.99 and 0.85 <= margins / 300 <= 0.99


def test_repeating_an_episode_narrows_no_interval(cluster, tmp_path):
    policy = {"target": "tests.support.simulated:click"}
    config = {**SETTINGS, "seeds": 12, "policy": policy, "output": str(tmp_path)}
    settings = (f"{key}={json.dumps(value)}" for key, value in config.items())
    assert sweep_command([*settings, actors(1), "group_size=1,6"]) == 0
    once, often = csv.DictReader(io.StringIO((tmp_path / "sweep.csv").read_text()))
    for key in ("success_low", "success_high", "reward_margin"):
        assert float(often[key]) == pytest.approx(float(once[key]))

    index = RunIndex(RunReader(Location(str(tmp_path / often["folder"]))))
    shown, (task,) = figures(index), compare(index, index)["tasks"]
    for totals in (shown["overall"], *shown["by"]["task"]["rows"], *task["totals"]):
        assert totals["interval"] == pytest.approx(
            (float(once["success_low"]), float(once["success_high"]))
        )
