"""2,000 real episodes on three nodes while everything breaks, then 2,000 on one actor."""

import collections
import os
import tempfile
from pathlib import Path

import measure
import psutil
from sides import TASKS

import rollout
from tests.support.android import install_sdk
from tests.support.chaos import BROWSER_FAULTS, DEVICE_FAULTS, run_chaos

EPISODES = 2000


def chaos(folder):
    os.environ.update(install_sdk(folder / "android"))
    stored, struck, left = run_chaos(folder, EPISODES, BROWSER_FAULTS * 4, DEVICE_FAULTS * 4, 2)
    kinds = collections.Counter(x["kind"] for failures in stored.failures for x in failures)
    print(f"{struck.total()} faults and 2 kills of the driver: {dict(struck)}")
    print(f"{len(stored)} episodes stored, {stored.episode_id.nunique()} distinct")
    print(f"rewards: {stored.total_reward.value_counts(dropna=False).to_dict()}")
    print(f"broken attempts on record: {dict(kinds)}; processes left: {left}")


def one_actor():
    config = {"tasks": TASKS, "seeds": EPISODES // len(TASKS), "output": None}
    for count, _ in enumerate(rollout.run(config, "browser.actors=1"), 1):
        if count % 250 == 240:
            children = psutil.Process().children(recursive=True)
            (actor,) = [each for each in children if "EnvActor" in " ".join(each.cmdline())]
            print(f"after {count} episodes: {measure.pss_megabytes(actor):.0f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        chaos(Path(scratch))
    one_actor()
