"""A registered task."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from rollout.backends.registry import BackendType
from rollout.config.imports import check_arguments
from rollout.config.schema import EnvConfig
from rollout.core.errors import ConfigError
from rollout.tasks.base import AbstractAndroidTask
from rollout.tasks.node_files import on_this_node
from rollout.tasks.sites import SiteNeeds

#: Rewards that cannot tell whether a goal is reached, unless the task does.
_NO_GOAL = {"task", "action-penalty", "invalid-action-penalty", "elapsed-time"}


class DefiningFile(Protocol):
    """A file that defines a task, as android_env's do."""

    @property
    def path(self) -> Path: ...

    @property
    def can_pay(self) -> bool: ...

    def missing_files(self) -> list[str]: ...


@dataclass(frozen=True, eq=False)
class TaskEntry:
    """How to build a task. It travels to the actors by pickle."""

    id: str
    task_class: Callable[..., Any]
    backend: BackendType
    frozen_kwargs: dict[str, Any] = field(default_factory=dict)
    default_kwargs: dict[str, Any] = field(default_factory=dict)
    nondeterministic: bool = True
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    max_steps: int | None = None
    #: The file that defines it, if one does.
    file: DefiningFile | None = None
    needs: SiteNeeds | None = None
    tags: dict[str, str] = field(default_factory=dict)
    #: Why its suite lists it but does not play it.
    left_out: str | None = None

    def __post_init__(self) -> None:
        if not (self.max_steps is None or (type(self.max_steps) is int and self.max_steps > 0)):
            raise ConfigError(f"task '{self.id}': max_episode_steps is a whole number from 1.")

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

    def check_runnable(self, task_kwargs: Mapping[str, Any], config: EnvConfig) -> None:
        """Refuse now what would otherwise fail every episode."""
        self.check(task_kwargs)
        self.backend.check_task(self.id, config)
        if missing := self.missing_files():
            raise ConfigError("\n".join(missing))

    def limited(self, config: EnvConfig) -> EnvConfig:
        """Returns the config with the task's own step limit, if that is the lower."""
        limit = min(filter(None, (self.max_steps, config.max_steps)), default=None)
        return config.model_copy(update={"max_steps": limit})

    def missing_files(self) -> list[str]:
        return self.file.missing_files() if self.file else []

    def never_pays(self, config: EnvConfig) -> str | None:
        """A warning, if neither its file nor the config has a rule that can pay."""
        kinds = {each.type for each in config.reward_function.reward_components if each.weight}
        if self.file is None or self.file.can_pay or kinds - _NO_GOAL:
            return None
        return (
            f"{self.file.path}: no rule in log_parsing_config pays, so no episode can succeed. "
            "Add one, or add a reward such as screen-text to reward_function."
        )

    def build(
        self, seed: int | None, task_kwargs: Mapping[str, Any], sites: Mapping[str, str] | None
    ) -> Any:
        if self.needs and sites is None:
            raise ConfigError(
                f"task '{self.id}' needs a lease on its sites. Play it in a run, a pool or "
                "the sampler of `rollout train`."
            )
        task = self.task_class(seed=seed, **self.arguments(task_kwargs))
        if self.needs:
            task.sites = dict(sites or {})
        archive = None if isinstance(task, AbstractAndroidTask) else getattr(task, "archive", None)
        if archive and isinstance(archive, str | os.PathLike):
            task.archive = on_this_node(archive)
        return task

    @property
    def can_cheat(self) -> bool:
        cheat = getattr(self.task_class, "cheat", None)
        # By name, since BrowserGym's own base class counts too.
        inherited = ("AbstractBrowserTask.cheat", "AbstractAndroidTask.cheat")
        return cheat is not None and cheat.__qualname__ not in inherited
