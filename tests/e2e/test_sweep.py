import json

import pandas as pd
import pytest

from tests.support import cli
from tests.support.simulated import SETTINGS, actors


def test_points_share_actors_resume_and_are_compared(ray_cluster, tmp_path):
    task = {"id": "test.simulated", "kwargs": {"length": 2}}
    config = {**SETTINGS, "tasks": [task], "seeds": 30, "policy": "random"}
    (tmp_path / "a.yaml").write_text(json.dumps(config))
    command = "sweep", tmp_path / "a.yaml", actors(1), ray_cluster, f"output={tmp_path}/out"
    assert "0% to 11%" in cli(*command, "max_steps=1,2").stdout
    used = {x for path in tmp_path.glob("out/*/episodes") for x in pd.read_parquet(path).actor}
    assert used == {"simulated-1"}
    assert "90 episodes, 60 already stored" in cli(*command, "max_steps=1,2,3").stdout
    table = pd.read_csv(tmp_path / "out/sweep.csv")
    assert table.folder.tolist() == [f"max_steps-{n}" for n in (1, 2, 3)]
    assert table.success[0] == 0 < table.success_low[1] < table.success[1] < table.success_high[1]


@pytest.mark.long
def test_a_training_config_sweeps_through_tune(ray_cluster, tmp_path):
    rllib = {"train_batch_size_per_learner": 128, "minibatch_size": 32}
    train = {"iterations": 2, "envs": 1, "rllib": rllib}
    (tmp_path / "a.yaml").write_text(json.dumps({**SETTINGS, "seeds": 30, "train": train}))
    grid = "train.rllib.lr=0.0,0.02", actors(1), ray_cluster
    done = cli("sweep", tmp_path / "a.yaml", *grid, f"output={tmp_path}/out")
    assert done.returncode == 0, done.stdout + done.stderr
    still, learning = pd.read_csv(tmp_path / "out/sweep.csv").success
    assert still < 0.6 and learning > 0.9
