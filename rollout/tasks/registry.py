"""The task registry, mirrored into Gymnasium's."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

import gymnasium as gym

from rollout.errors import ConfigError, suggest

BackendName = Literal["browser", "android"]
_ENTRY_POINT = "rollout.env.make:make_env"
_TASK_ID = re.compile(r"[\w.-]+")


@dataclass(frozen=True, eq=False)
class TaskEntry:
    """How to build a task. It travels to the actors by pickle."""

    id: str
    task_class: Callable[..., Any]
    backend: BackendName = "browser"
    frozen_kwargs: dict[str, Any] = field(default_factory=dict)
    default_kwargs: dict[str, Any] = field(default_factory=dict)
    nondeterministic: bool = True
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    max_steps: int | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "TaskEntry":
        # Gymnasium copies a spec's arguments; a task must get the objects it was registered with.
        return self

    def arguments(self, task_kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if clash := sorted(self.frozen_kwargs.keys() & task_kwargs.keys()):
            raise ConfigError(
                f"task '{self.id}': {', '.join(clash)} is frozen by its registration. "
                "Register it under default_task_kwargs to let it be overridden."
            )
        return {**self.default_kwargs, **task_kwargs, **self.frozen_kwargs}

    def check(self, task_kwargs: Mapping[str, Any]) -> None:
        """Refuse arguments that the task's constructor would."""
        if inspect.isabstract(self.task_class):
            missing = ", ".join(sorted(self.task_class.__abstractmethods__))  # type: ignore[attr-defined]
            raise ConfigError(f"task '{self.id}' must define {missing}.")
        arguments = {"seed": 0, **self.arguments(task_kwargs)}
        if "seed" in task_kwargs:
            raise ConfigError(f"task '{self.id}': set the seed with `seeds`, not as an argument.")
        check_arguments(self.task_class, arguments, f"task '{self.id}'")

    def build(self, seed: int | None, task_kwargs: Mapping[str, Any]) -> Any:
        return self.task_class(seed=seed, **self.arguments(task_kwargs))

    @property
    def can_cheat(self) -> bool:
        cheat = getattr(self.task_class, "cheat", None)
        # By name, since BrowserGym's own base class counts too.
        inherited = ("AbstractBrowserTask.cheat", "AbstractAndroidTask.cheat")
        return cheat is not None and cheat.__qualname__ not in inherited


def check_arguments(function: Callable[..., Any], named: Mapping[str, Any], owner: str) -> None:
    """Raise ConfigError unless `function(**named)` fits its signature."""
    signature = inspect.signature(function)
    if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
        for name in sorted(named.keys() - signature.parameters.keys()):
            hint = suggest(name, signature.parameters.keys() - {"seed"})
            raise ConfigError(f"{owner} has no argument '{name}'. {hint}")
    try:
        signature.bind(**named)
    except TypeError as error:
        raise ConfigError(f"{owner}: {error}") from None


_entries: dict[str, TaskEntry] = {}


def register_task(
    id: str,
    task_class: Callable[..., Any],
    task_kwargs: Mapping[str, Any] | None = None,
    default_task_kwargs: Mapping[str, Any] | None = None,
    nondeterministic: bool = True,
    **gym_arguments: Any,
) -> None:
    """Make a task known to runs and to `gym.make("rollout/<id>")`.

    `task_kwargs` are frozen and `default_task_kwargs` can be overridden. Other arguments go to
    `gymnasium.register`. Registering an id again replaces it, as re-running a notebook cell does.
    """
    if inspect.isclass(task_class):
        for hook in ("setup", "validate"):
            if not callable(getattr(task_class, hook, None)):
                raise ConfigError(f"task '{id}': {task_class.__name__} has no {hook}() method.")
    entry = TaskEntry(
        id=id,
        task_class=task_class,
        backend=getattr(task_class, "_backend", "browser"),
        frozen_kwargs=dict(task_kwargs or {}),
        default_kwargs=dict(default_task_kwargs or {}),
        nondeterministic=nondeterministic,
        env_kwargs=dict(gym_arguments.pop("kwargs", None) or {}),
        max_steps=gym_arguments.get("max_episode_steps"),
    )
    entry.arguments(entry.default_kwargs)
    add(entry, **gym_arguments)


def add(entry: TaskEntry, **gym_arguments: Any) -> None:
    if not isinstance(entry.id, str) or not _TASK_ID.fullmatch(entry.id):
        raise ConfigError(f"task id {entry.id!r} may hold only letters, digits, '.', '_' and '-'.")
    _entries[entry.id] = entry
    for namespace in ("rollout", "browsergym") if entry.backend == "browser" else ("rollout",):
        gym_id = f"{namespace}/{entry.id}"
        taken = gym.registry.get(gym_id)
        if taken is not None and taken.entry_point != _ENTRY_POINT:
            continue
        gym.registry.pop(gym_id, None)
        gym.register(
            gym_id,
            _ENTRY_POINT,
            nondeterministic=True,  # observations hold timestamps, whatever the task does
            kwargs={"entry": entry},
            **gym_arguments,
        )


def entries() -> list[TaskEntry]:
    return [_entries[task_id] for task_id in sorted(_entries)]


def find(pattern: str) -> list[TaskEntry]:
    """The tasks that an id or a shell-style pattern names: at least one."""
    pattern = re.sub(r"^(rollout|browsergym)/", "", pattern)
    if pattern in _entries:
        return [_entries[pattern]]
    if matches := [entry for entry in entries() if fnmatchcase(entry.id, pattern)]:
        return matches
    raise ConfigError(
        f"no task matches '{pattern}'. {suggest(pattern, _entries)} "
        "Tasks of your own are loaded through `imports`."
    )
