"""The suite's options and tasks."""

from pathlib import Path
from typing import Any

from rollout.config.textfile import read_text
from rollout.suites.checkout import checkout_of
from rollout.suites.mobilegym.build import apps_without_data, built_folder
from rollout.suites.mobilegym.harness import harness_of
from rollout.suites.mobilegym.task import MobileGymTask
from rollout.tasks.suite import Suite

_TAGS = ("difficulty", "scope", "objective", "composition")


class MobileGym(Suite, name="mobilegym"):
    """The tasks of `checkout`. Those whose apps' data is missing are left out."""

    def __init__(self, checkout: Any = None) -> None:
        root = checkout_of(checkout, "MobileGym", "bench_env")
        built_folder(root)
        lacking, harness = apps_without_data(root), harness_of(root)
        splits = {path.stem: _ids_in(path) for path in sorted(root.glob("bench_env/splits/*.txt"))}
        registry, limits = harness.registry, harness.RunnerConfig(agent="", model_name="")
        for group in registry.list_suites(include_generated=False):
            for short_name in registry.list_tasks(group):
                task = registry.get_by_id(name := f"{group}.{short_name}")
                tags = {key: getattr(task, key) for key in _TAGS}
                tags |= {key: "+".join(getattr(task, key)) for key in ("apps", "capabilities")}
                missing = ", ".join(sorted(lacking & set(task.apps)))
                self.add_task(
                    f"mobilegym.{name}",
                    MobileGymTask,
                    {"checkout": root, "name": name, "has_all_data": not lacking},
                    splits=[split for split, ids in splits.items() if name in ids],
                    tags=tags | {"suite": group},
                    max_episode_steps=limits.get_max_steps(task),
                    left_out=f"the data of {missing} is missing" if missing else None,
                )


def _ids_in(path: Path) -> set[str]:
    return {line.partition("#")[0].strip() for line in read_text(path).splitlines()}
