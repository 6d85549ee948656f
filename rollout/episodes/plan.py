"""A config with every name resolved and checked: all that an actor needs to play episodes."""

import contextlib
import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rollout.backends.registry import BackendType, find_backend
from rollout.config import imports
from rollout.config.load import ConfigSource, merge
from rollout.config.schema import EnvConfig, RunConfig, TaskChoice
from rollout.config.validation import Key, dotted
from rollout.env.make import with_arguments
from rollout.errors import ConfigError
from rollout.policies.base import PolicyFactory
from rollout.policies.loading import policy_factory
from rollout.rewards.base import AbstractReward, reward_class
from rollout.tasks import registry
from rollout.tasks.entry import TaskEntry
from rollout.types import EpisodeSpec


@dataclass(frozen=True)
class PlannedTask:
    entry: TaskEntry
    config: EnvConfig
    #: From the task's registration; an episode's own arguments go over them.
    kwargs: dict[str, Any]


@dataclass
class Plan:
    """What a config asks for, ready to be played. It is pickled and sent to each actor once."""

    config: RunConfig
    tasks: dict[str, PlannedTask]
    choices: list[TaskChoice]
    reward_classes: dict[str, type[AbstractReward]]
    #: None where a trainer chooses the actions.
    policy: PolicyFactory | None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def backends(self) -> dict[str, BackendType]:
        return {task.entry.backend.name: task.entry.backend for task in self.tasks.values()}

    def backend_of(self, task_id: str) -> BackendType:
        return self.tasks[task_id].entry.backend

    def specs(self, choice: TaskChoice) -> Iterator[EpisodeSpec]:
        for seed in self.config.seed_list:
            for index in range(self.config.group_size):
                yield EpisodeSpec(choice.id, seed, choice.kwargs, index)


def load_plan(sources: Sequence[ConfigSource | None], with_policy: bool = True) -> Plan:
    merged = merge(sources)
    config = merged.resolve(RunConfig)
    if config.sweep:
        raise ConfigError(f"{merged.place(['sweep'])}: only `rollout sweep` runs a sweep.")
    return make_plan(config, merged.place, with_policy)


def make_plan(
    config: RunConfig, place: Callable[[Key], str] = dotted, with_policy: bool = True
) -> Plan:
    """`place` says where a key was written, for error messages."""

    @contextlib.contextmanager
    def at(*key: str | int) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise ConfigError(f"{place(key)}: {error}") from error

    for name in config.imports:
        with at("imports"):
            imports.import_tree(name)

    for name in config.backends:
        with at("backends", name):
            find_backend(name).settings(config)

    env = EnvConfig.model_construct(**{key: getattr(config, key) for key in EnvConfig.model_fields})
    env.reward_function = env.reward_function.model_copy(deep=True)
    reward_classes = {}
    for index, each in enumerate(env.reward_function.reward_components):
        with at("reward_function", "reward_components", index):
            built = AbstractReward.from_config({**each.options, "type": each.type})
        reward_classes[each.type] = reward_class(each.type)
        # The function itself, so that it can travel to actors that cannot import it.
        if callable(target := getattr(built.config, "target", None)):
            each.options["target"] = target

    tasks: dict[str, PlannedTask] = {}
    choices: dict[str, TaskChoice] = {}
    for choice in config.tasks:
        with at("tasks"):
            for entry in registry.find(choice.id):
                task = tasks[entry.id] = _planned(entry, env)
                entry.check_runnable({**task.kwargs, **choice.kwargs}, task.config)
                key = json.dumps([entry.id, choice.kwargs], sort_keys=True)
                choices[key] = TaskChoice(id=entry.id, kwargs=choice.kwargs)

    with at("policy"):
        entries = [task.entry for task in tasks.values()]
        policy = policy_factory(config, entries) if with_policy else None
    return Plan(config, tasks, list(choices.values()), reward_classes, policy)


def _planned(entry: TaskEntry, env: EnvConfig) -> PlannedTask:
    config, kwargs = with_arguments(env, entry.env_kwargs)
    if entry.max_steps:
        limit = min(entry.max_steps, config.max_steps or entry.max_steps)
        config = config.model_copy(update={"max_steps": limit})
    return PlannedTask(entry, config, kwargs)
