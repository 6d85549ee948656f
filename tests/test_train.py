"""`rollout train`, `export` and `policy.type=rllib`, on real Chromium."""

import subprocess
import sys

import pandas as pd
import pytest

import rollout
from rollout.episodes.plan import load_plan
from rollout.rllib.algorithms import algorithm_config
from tests.support import cli

pytestmark = pytest.mark.usefixtures("chromium")


def success(folder):
    return pd.read_parquet(folder / "evaluation/episodes").success.mean()


def test_ppo_learns_and_resumes(tmp_path):
    command = ["train", "conf/train.yaml", f"output={tmp_path}", "seeds=20", "browser.actors=1"]
    command += ["train.envs=3", "train.rllib={train_batch_size_per_learner: 64, lr: 0.01}"]
    first = cli(*command, "train.iterations=1", "train.evaluate=false")
    assert first.returncode == 0, first.stderr
    assert cli(*command, "train.iterations=4").returncode == 0
    progress = pd.read_csv(tmp_path / "checkpoint/progress.csv")
    assert progress.iteration.tolist() == [1, 2, 3, 4] and progress.steps.is_monotonic_increasing
    assert progress.success[0] < 0.7 and success(tmp_path) >= 0.9
    assert (tmp_path / "curve.png").read_bytes()[1:4] == b"PNG"
    with pytest.raises(rollout.ConfigError, match="Set `numeric` as it was"):
        rollout.run({"policy": {"checkpoint": tmp_path}, "numeric": {"max_elements": 5}})


def test_bc_learns_from_an_exported_run(tmp_path):
    task = ["tasks=miniwob.login-user", "observation=axtree", "max_steps=8"]
    assert (
        cli("run", *task, "seeds=[500,501,502,503,504,505]", f"output={tmp_path}/run").returncode
        == 0
    )
    assert "6 episodes written" in cli("export", tmp_path / "run").stdout
    learn = ["train.algorithm=BC", f"train.data={tmp_path}/run/export/rllib", "train.iterations=3"]
    with pytest.raises(rollout.ConfigError, match="holds no exported episodes"):
        algorithm_config(load_plan([*task, *learn, f"train.data={tmp_path}/run"]))
    done = cli("train", *task, *learn, "seeds=10", "browser.actors=1", f"output={tmp_path}/bc")
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert success(tmp_path / "bc") >= 0.9


def test_without_the_extra_one_line_says_what_to_install():
    code = (
        "import sys; sys.modules['torch'] = None; sys.argv[1:] = ['train']; import rollout.__main__"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "[rllib]" in done.stderr


def test_remote_runners_that_cannot_work_are_no_finished_training(tmp_path):
    command = ["train", "train.algorithm=APPO", f"output={tmp_path}"]
    done = cli(*command, "tasks=tasks/android/calculator.textproto", "ray.resources.kvm=0")
    assert done.returncode == 2 and "`kvm` resource" in done.stderr
    assert not (tmp_path / "checkpoint").exists()
