import json

import pandas as pd
import pytest

from rollout import ConfigError
from rollout.analysis.sweep import load_sweep
from tests.support import cli
from tests.support.simulated import SETTINGS


@pytest.mark.parametrize(
    "spelling",
    [
        ["max_steps=5,10", "policy=random,heuristic"],
        ["sweep.max_steps=[5,10]", "sweep.policy.type=[random,heuristic]"],
        ["sweep={max_steps: {grid_search: [5, 10]}, policy.type: [random, heuristic]}"],
    ],
)
def test_spellings_of_a_grid(spelling):
    points = load_sweep([*spelling, "seeds=[1,2]", "limits.step_s=${max_steps}"])
    configs = [point.plan.config for point in points]
    assert [(x.max_steps, x.limits.step_s, x.policy.type, x.seeds) for x in configs] == [
        (n, n, policy, [1, 2]) for n in (5, 10) for policy in ("random", "heuristic")
    ]


def test_every_point_has_a_folder_of_its_own():
    points = load_sweep(["browser.locale=a/b,a_b,A_B,../.."])
    names = [point.name for point in points]
    assert len({name.lower() for name in names}) == 4 and not any("/" in name for name in names)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("max_steps=5,0", "at max_steps=0: max_steps: Input should be greater"),
        ("max_step=5,6", "Did you mean 'max_steps'"),
        ("tasks=miniwob.click-test,miniwob.nope", "no task matches"),
        ("browser.actors=1,2", "all points share"),
        ("max_steps=5,5", "listed twice"),
        ("sweep.max_steps=5", "a list of values"),
        ("seeds=3", "nothing to sweep"),
    ],
)
def test_a_bad_point_is_refused_before_any_runs(setting, message):
    with pytest.raises(ConfigError, match=message):
        load_sweep([setting])


def test_points_share_actors_resume_and_are_compared(tmp_path):
    task = {"id": "test.simulated", "kwargs": {"length": 2}}
    config = {**SETTINGS, "tasks": [task], "seeds": 30, "policy": "random"}
    (tmp_path / "a.yaml").write_text(json.dumps(config))
    command = "sweep", tmp_path / "a.yaml", "browser.actors=1", f"output={tmp_path}/out"
    assert "0% to 11%" in cli(*command, "max_steps=1,2").stdout
    actors = {x for path in tmp_path.glob("out/*/episodes") for x in pd.read_parquet(path).actor}
    assert actors == {"browser-1"}
    assert "90 episodes, 60 already stored" in cli(*command, "max_steps=1,2,3").stdout
    table = pd.read_csv(tmp_path / "out/sweep.csv")
    assert table.folder.tolist() == [f"max_steps-{n}" for n in (1, 2, 3)]
    assert table.success[0] == 0 < table.success_low[1] < table.success[1] < table.success_high[1]


def test_a_training_config_sweeps_through_tune(tmp_path):
    rllib = {"train_batch_size_per_learner": 128, "minibatch_size": 32}
    train = {"iterations": 2, "envs": 1, "rllib": rllib}
    (tmp_path / "a.yaml").write_text(json.dumps({**SETTINGS, "seeds": 30, "train": train}))
    grid = "train.rllib.lr=0.0,0.02", "browser.actors=1"
    done = cli("sweep", tmp_path / "a.yaml", *grid, f"output={tmp_path}/out")
    assert done.returncode == 0, done.stdout + done.stderr
    still, learning = pd.read_csv(tmp_path / "out/sweep.csv").success
    assert still < 0.6 and learning > 0.9
