"""The registry of tasks: classes and task files, by id. It is mirrored into Gymnasium's."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rollout.backends.registry import adopt_backend, find_backend
from rollout.core.errors import ConfigError, suggest
from rollout.tasks.entry import TaskEntry

_ENTRY_POINT = "rollout.env.make:make_env"
_TASK_ID = re.compile(r"[\w.-]+")
ENTRIES: dict[str, TaskEntry] = {}


def register_task(
    id: str,
    task_class: Callable[..., Any],
    task_kwargs: Mapping[str, Any] | None = None,
    default_task_kwargs: Mapping[str, Any] | None = None,
    nondeterministic: bool = True,
    *,
    backend: str | None = None,
    **gym_arguments: Any,
) -> None:
    """Make a task known to runs and to `gym.make("rollout/<id>")`.

    `task_kwargs` are frozen and `default_task_kwargs` can be overridden. `backend` names a
    registered back end; by default the task's base class decides. Other arguments are those of
    `gymnasium.register`. Registering an id again replaces it, as re-running a notebook cell does.

    `task_class` is called with the seed and those arguments. `nondeterministic` and the
    `gym_arguments` go to Gymnasium. With `max_episode_steps`, episodes end at that many
    steps, or at `max_steps` if that is lower.

        rollout.register_task("notes.add", AddNote, {"title": "Milk"}, max_episode_steps=10)
    """
    entry = replace(
        make_entry(id, task_class, task_kwargs, backend),
        default_kwargs=dict(default_task_kwargs or {}),
        nondeterministic=nondeterministic,
        env_kwargs=dict(gym_arguments.pop("kwargs", None) or {}),
        max_steps=gym_arguments.get("max_episode_steps"),
    )
    entry.arguments(entry.default_kwargs)
    entry.backend.check_gym_arguments(id, entry.env_kwargs)
    add(entry, **gym_arguments)


def make_entry(
    id: str,
    task_class: Callable[..., Any],
    task_kwargs: Mapping[str, Any] | None = None,
    backend: str | None = None,
) -> TaskEntry:
    _check_id(id)
    if inspect.isclass(task_class):
        for hook in ("setup", "validate"):
            if not callable(getattr(task_class, hook, None)):
                raise ConfigError(f"task '{id}': {task_class.__name__} has no {hook}() method.")
    backend_type = find_backend(backend or getattr(task_class, "_backend", "browser"))
    return TaskEntry(id, task_class, backend_type, dict(task_kwargs or {}))


def _check_id(task_id: object) -> None:
    if not isinstance(task_id, str) or not _TASK_ID.fullmatch(task_id):
        raise ConfigError(f"task id {task_id!r} may hold only letters, digits, '.', '_' and '-'.")


def add(entry: TaskEntry, **gym_arguments: Any) -> None:
    _check_id(entry.id)
    ENTRIES[entry.id] = entry
    adopt_backend(entry.backend)
    for namespace in entry.backend.gym_namespaces:
        gym_id = f"{namespace}/{entry.id}"
        taken = gym.registry.get(gym_id)
        if taken is not None and taken.entry_point != _ENTRY_POINT:
            continue
        # Not through `gym.register`, which searches the whole registry at each call.
        gym.registry[gym_id] = EnvSpec(
            gym_id,
            _ENTRY_POINT,
            nondeterministic=True,  # observations hold timestamps, whatever the task does
            kwargs={"entry": entry},
            **gym_arguments,
        )


def entries() -> list[TaskEntry]:
    return [ENTRIES[task_id] for task_id in sorted(ENTRIES)]


def find(pattern: str) -> list[TaskEntry]:
    """Returns the tasks that an id or a shell-style pattern names: at least one."""
    pattern = re.sub(r"^(rollout|browsergym)/", "", pattern)
    if pattern in ENTRIES:
        return [ENTRIES[pattern]]
    if matches := [entry for entry in entries() if fnmatchcase(entry.id, pattern)]:
        return matches
    raise ConfigError(
        f"no task matches '{pattern}'. {suggest(pattern, ENTRIES)} "
        "A suite's tasks are chosen by {suite: NAME, only: ID}. "
        "Tasks of your own are loaded through `imports`."
    )
