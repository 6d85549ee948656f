"""Trains PPO on three MiniWoB++ tasks and BC on one, and draws docs/training.png."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

TASKS = ("click-button", "click-checkboxes", "login-user")


def rollout(*arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "rollout", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def success(run):
    return pd.read_parquet(run / "episodes").success.mean()


def main(folder):
    figure = Figure(figsize=(9, 2.7), layout="constrained")
    for task, axes in zip(TASKS, figure.subplots(1, len(TASKS), sharey=True), strict=True):
        settings, trained = ["conf/train.yaml", f"tasks=miniwob.{task}"], folder / task
        rollout("run", *settings, "policy=random", f"output={trained}-random")
        seconds = rollout("train", *settings, f"output={trained}")
        chance, learned = success(Path(f"{trained}-random")), success(trained / "evaluation")
        print(f"{task}: random {chance:.0%}, PPO {learned:.0%}, in {seconds:.0f} s", flush=True)
        progress = pd.read_csv(trained / "checkpoint/progress.csv")
        axes.plot(progress.steps, progress.success, "o-", markersize=4, label="PPO, while training")
        axes.axhline(chance, color="grey", linestyle="--", label="random policy")
        axes.set(title=task, xlabel="steps", ylim=(-0.03, 1.03), xlim=(0, None))
    figure.axes[0].set_ylabel("success")
    figure.axes[0].legend(loc="lower right")
    figure.savefig("docs/training.png", dpi=100)

    rollout("run", *settings, f"seeds={list(range(1000, 1050))}", f"output={folder}/heuristic")
    rollout("export", folder / "heuristic")
    data = f"train.data={folder}/heuristic/export/rllib"
    rollout(
        "train", *settings, "train.algorithm=BC", data, "train.iterations=5", f"output={folder}/bc"
    )
    print(f"{task}: BC on 50 heuristic episodes {success(folder / 'bc/evaluation'):.0%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
