"""`rollout train`, `export` and `policy.type=rllib`, on real Chromium."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

import rollout
from rollout.cli.stored.export import export_command
from rollout.cli.train import train_command
from rollout.planning.plan import load_plan
from rollout.rllib.algorithms import algorithm_config
from rollout.rllib.train import train
from tests.support import ROOT, cli
from tests.support.simulated import SETTINGS

pytestmark = pytest.mark.usefixtures("ray_cluster")


def success(folder):
    return pd.read_parquet(folder / "evaluation/episodes").success.mean()


@pytest.mark.long
def test_ppo_learns_and_resumes(tmp_path):
    command = [f"{ROOT}/conf/train.yaml", f"output={tmp_path}", "seeds=20", "browser.actors=1"]
    command += ["train.envs=3", "train.rllib={train_batch_size_per_learner: 64, lr: 0.01}"]
    assert train_command([*command, "train.iterations=1", "train.evaluate=false"]) == 0
    assert train_command([*command, "train.iterations=4"]) == 0
    progress = pd.read_csv(tmp_path / "checkpoint/progress.csv")
    assert progress.iteration.tolist() == [1, 2, 3, 4] and progress.steps.is_monotonic_increasing
    assert progress.success[0] < 0.7 and success(tmp_path) >= 0.9
    assert (tmp_path / "curve.png").read_bytes()[1:4] == b"PNG"
    with pytest.raises(rollout.ConfigError, match="Set `numeric` as it was"):
        rollout.run({"policy": {"checkpoint": tmp_path}, "numeric": {"max_elements": 5}})


@pytest.mark.long
def test_bc_learns_from_an_exported_run(ray_cluster, tmp_path, capsys):
    task = ["tasks=miniwob.login-user", "observation=axtree", "max_steps=8"]
    shown = rollout.run(
        *task, "seeds=[500,501,502,503,504,505]", "browser.actors=1", f"output={tmp_path}/run"
    )
    assert [each.success for each in shown] == [True] * 6
    export_command(f"{tmp_path}/run", "rllib", None, False, [])
    assert "6 episodes written" in capsys.readouterr().out
    learn = ["train.algorithm=BC", f"train.data={tmp_path}/run/export/rllib", "train.iterations=3"]
    with pytest.raises(rollout.ConfigError, match="holds no exported episodes"):
        algorithm_config(load_plan([*task, *learn, f"train.data={tmp_path}/run"]))
    done = cli(
        "train", *task, *learn, "seeds=10", "browser.actors=1", ray_cluster, f"output={tmp_path}/bc"
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert success(tmp_path / "bc") >= 0.9


def test_without_the_extra_one_line_says_what_to_install():
    code = (
        "import sys; sys.modules['torch'] = None; sys.argv[1:] = ['train']; import rollout.__main__"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "[rllib]" in done.stderr


@pytest.mark.long
def test_remote_runners_that_cannot_work_are_no_finished_training(tmp_path):
    command = ["train", "train.algorithm=APPO", f"output={tmp_path}"]
    done = cli(*command, "tasks=tasks/android/calculator.textproto", "ray.resources.kvm=0")
    assert done.returncode == 2 and "`kvm` resource" in done.stderr
    assert not (tmp_path / "checkpoint").exists()


@pytest.mark.parametrize("algorithm", ["PPO", pytest.param("APPO", marks=pytest.mark.long)])
def test_training_in_which_every_episode_fails_stops_with_the_cause(
    ray_cluster, tmp_path, algorithm
):
    tasks = [{"id": "test.simulated", "kwargs": {"breaks": 1}}]
    settings = {"tasks": tasks, "train": {"algorithm": algorithm, "envs": 1}}
    with pytest.raises(rollout.RunAborted, match=r"every episode is failing.*broken on purpose"):
        train(load_plan([SETTINGS, settings], with_policy=False), tmp_path, print)


@pytest.mark.parametrize("name", ["checkpoint-1.zip", "checkpoint-2.zip"])
def test_a_released_checkpoint_resumes_and_plays(ray_cluster, tmp_path, name):
    shutil.unpack_archive(ROOT / "tests/data" / name, folder := tmp_path)
    settings = [str(folder / "train.yaml"), f"output={folder}"]
    played = rollout.run(
        *settings,
        f"policy.checkpoint={folder}",
        "policy.type=rllib",
        "output=null",
        "seeds=6",
        "browser.actors=1",
    )
    assert [each.success for each in played] == [True] * 6
    assert train_command([*settings, "train.iterations=5"]) == 0
    progress = pd.read_csv(folder / "checkpoint/progress.csv")
    assert progress.iteration.tolist() == [1, 2, 3, 4, 5] and progress.success[4] > 0.7
