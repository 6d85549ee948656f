"""The suite's options and tasks."""

import json
from dataclasses import replace
from typing import Any

from rollout.config.textfile import read_text
from rollout.suites.android_world.harness import harness_of, instance_of
from rollout.suites.android_world.task import AndroidWorldTask
from rollout.suites.checkout import checkout_of
from rollout.tasks.entry import TaskEntry
from rollout.tasks.suite import Suite


class AndroidWorld(Suite, name="android-world"):
    """The tasks of `checkout`."""

    def __init__(self, checkout: Any = None) -> None:
        root = checkout_of(checkout, "AndroidWorld", "android_world/task_evals")
        listed = json.loads(read_text(root / "android_world/task_metadata.json"))
        metadata = {each["task_name"]: each for each in listed}
        for name in sorted(harness_of(root).tasks):
            task, about = instance_of(root, name, 0)[0], metadata.get(name, {})
            apps = [app for app in task.app_names if app]
            self.add_task(
                f"android-world.{name}",
                AndroidWorldTask,
                {"checkout": root, "name": name, "apps": apps},
                tags={
                    "apps": "+".join(apps),
                    "difficulty": about.get("difficulty", ""),
                    "skills": "+".join(filter(None, about.get("tags", ()))),
                },
                max_episode_steps=int(10 * task.complexity),
            )

    def _as_chosen(self, entries: list[TaskEntry]) -> list[TaskEntry]:
        """Each task checks the apps of all, so that a missing one stops the run at its start."""
        apps = sorted({app for entry in entries for app in entry.frozen_kwargs["apps"]})
        return [replace(x, frozen_kwargs={**x.frozen_kwargs, "apps": apps}) for x in entries]
