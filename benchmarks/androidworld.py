"""AndroidWorld's own tasks on the real adbd with stand-ins: `androidworld.py CHECKOUT [NAME...]`.

Each task that reads `settings` or files is played untouched, and then with its goal made true.
Those named `...Verify` begin with a true goal, which is made false for the first episode.
"""

import os
import shlex
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
from androidworld_goals import MAPS, goal_of, recordings

import rollout
from rollout.config.choices import SuiteChoice
from rollout.suites.android_world import harness
from rollout.suites.android_world.task import AndroidWorldTask
from rollout.tasks.suite import load_suite
from tests.support.android import install_sdk

FOLDERS = "Documents/Markor Download DCIM Pictures Movies Music".split()


def stand_in_for_apps(device, modules):
    """Each app is a package with an empty snapshot."""
    for app in modules.setup._APPS:
        package = modules.adb_utils.get_adb_activity(app.app_name).partition("/")[0]
        device.install(f"apk {package}".encode())
        device.shell(["mkdir", "-p", f"{modules.device_constants.SNAPSHOT_DATA}/{package}"])
    device.shell(f"cd /sdcard && mkdir -p {shlex.join(FOLDERS)} {recordings()} {MAPS}/tracks")


def main(checkout, *only):
    entries, _ = load_suite(SuiteChoice(suite="android-world", options={"checkout": checkout}))
    limits = [each.max_steps for each in entries]
    print(f"{len(entries)} tasks are listed, with {min(limits)} to {max(limits)} steps")
    modules = harness.harness_of(Path(checkout))
    # Its pauses wait for apps, and there are none.
    for name, module in list(sys.modules.items()):
        if name.startswith("android_world.") and hasattr(module, "time"):
            module.time = SimpleNamespace(**{**vars(module.time), "sleep": lambda seconds: None})

    class Task(AndroidWorldTask):
        def install(self, device):
            stand_in_for_apps(device, modules)
            super().install(device)

        def teardown(self):
            super().teardown()
            torn_down.append(self._task.name)

    kwargs = [x.frozen_kwargs for x in entries if goal_of(x.frozen_kwargs["name"])]
    kwargs = [each for each in kwargs if not only or each["name"] in only]
    rollout.register_task("any", lambda seed: Task(0, **kwargs[seed]), backend="android")
    torn_down, right = [], 0
    with gym.make("rollout/any", observation=["axtree"]).unwrapped as env:
        for seed, name in enumerate(each["name"] for each in kwargs):
            try:
                scores = []
                for is_solved in (False, True):
                    env.reset(seed=seed)
                    if is_solved != name.endswith("Verify"):
                        goal_of(name)(env.device, env.task._task)
                    scores.append(env.step("end_episode('success')")[1])
            except rollout.EpisodeFailure as error:
                scores.append(f"{error!s:.300}")
            right += scores == [0, 1]
            print(name, *scores, flush=True)
    whole = sum(torn_down.count(each["name"]) == 2 for each in kwargs)
    print(f"{right} of {len(kwargs)} score 0 and then 1, and {whole} are torn down both times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(install_sdk(Path(folder)))
        main(*sys.argv[1:])
