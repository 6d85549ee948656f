"""A config with every name resolved and checked: all that an actor needs to play episodes."""

import contextlib
import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import urlsplit

from rollout.backends.registry import BackendType, find_backend
from rollout.config import imports
from rollout.config.choices import TaskChoice
from rollout.config.load import ConfigSource, merge
from rollout.config.schema import EnvConfig, RunConfig
from rollout.config.validation import Key, dotted
from rollout.core.errors import ConfigError
from rollout.core.types import EpisodeSpec, Platform
from rollout.planning.chosen import ROWS, ChosenTasks, PlannedTask
from rollout.policies.base import PolicyFactory
from rollout.policies.loading import policy_factory
from rollout.rewards.base import AbstractReward, reward_class
from rollout.tasks.sites import Site, SiteNeeds

if TYPE_CHECKING:
    from rollout.store.staging import Staging
    from rollout.tasks.datasets.dataset import Dataset

logger = logging.getLogger("rollout")
#: Where episodes come from: one task with its arguments, or the rows of a data set.
Source: TypeAlias = "TaskChoice | Dataset"


@dataclass
class Plan:
    """What a config asks for, ready to be played. It is pickled and sent to each actor once,
    less its data sets and its sites' hooks, which stay with the driver."""

    config: RunConfig
    #: The rows of all data sets share one entry.
    tasks: dict[str, PlannedTask]
    choices: list[TaskChoice]
    reward_classes: dict[str, type[AbstractReward]]
    #: None where a trainer chooses the actions.
    policy: PolicyFactory | None
    datasets: list["Dataset"] = field(default_factory=list)
    sites: dict[str, Site] = field(default_factory=dict)
    #: What the rewards add to the deadline of a step.
    allowance_s: float = 0.0
    #: Why each task that a suite has left out cannot be played.
    left_out: dict[str, str] = field(default_factory=dict)
    #: Set by whoever takes its episodes in. With none, they all travel whole.
    staging: "Staging | None" = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"datasets": [], "sites": {}}

    @cached_property
    def backends(self) -> dict[str, BackendType]:
        return {task.entry.backend.name: task.entry.backend for task in self.tasks.values()}

    @property
    def sources(self) -> list[Source]:
        return [*self.choices, *self.datasets]

    @property
    def is_registered(self) -> bool:
        """It has no data set and no suite, so the registry has all its tasks."""
        return all(isinstance(each, TaskChoice) for each in self.config.tasks)

    @property
    def task_ids(self) -> list[str]:
        named = (each for each in self.tasks if each != ROWS)
        return [*named, *(task_id for dataset in self.datasets for task_id in dataset.ids)]

    def has_task(self, task_id: str) -> bool:
        return (task_id in self.tasks and task_id != ROWS) or bool(self.dataset_of(task_id))

    def task(self, task_id: str) -> PlannedTask:
        """Any id that no task has is taken for a row's, since an actor does not know those."""
        return self.tasks.get(task_id) or self.tasks[ROWS]

    def backend_of(self, task_id: str) -> BackendType:
        return self.task(task_id).entry.backend

    def platform_of(self, task_id: str) -> Platform:
        """As far as the task's class tells. An episode's first transition has the last word."""
        task = self.task(task_id)
        return task.entry.backend.platform(task.config, task.entry.task_class)

    def dataset_of(self, task_id: str) -> "Dataset | None":
        return next((each for each in self.datasets if task_id in each), None)

    def needs_of(self, task_id: str) -> SiteNeeds | None:
        if dataset := self.dataset_of(task_id):
            row = dataset[task_id]
            host = urlsplit(row.start_url).hostname or ""
            return None if row.archive else SiteNeeds(host=host.removeprefix("www."))
        return self.task(task_id).entry.needs

    def tags_of(self, task_id: str) -> dict[str, str]:
        dataset = self.dataset_of(task_id)
        return (dataset[task_id] if dataset else self.task(task_id).entry).tags

    def filled_in(self, spec: EpisodeSpec) -> EpisodeSpec:
        """Returns the spec with its row, and with its task's tags under its own."""
        dataset = self.dataset_of(spec.task_id)
        row = dataset[spec.task_id] if dataset else spec.row
        tags = (row or self.task(spec.task_id).entry).tags | (spec.tags or {})
        return replace(spec, row=row, tags=tags or None)

    def specs(self, source: Source) -> Iterator[EpisodeSpec]:
        for task_id, seed in ((x, y) for x in source.ids for y in self.config.seed_list):
            for index in range(self.config.group_size):
                yield EpisodeSpec(task_id, seed, source.kwargs, index)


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
    if config.policy.type == "rllib":
        env.browser = env.browser.for_checkpoints()
    env.reward_function = env.reward_function.model_copy(deep=True)
    reward_classes, rewards = {}, []
    for index, each in enumerate(env.reward_function.reward_components):
        with at("reward_function", "reward_components", index):
            rewards.append(built := AbstractReward.from_config({**each.options, "type": each.type}))
            for kind in set(built.observations) - set(config.observation):
                raise ConfigError(f"'{each.type}' reads the {kind}. Add {kind} to `observation`.")
        reward_classes[each.type] = reward_class(each.type)
        # The function itself, so that it can travel to actors that cannot import it.
        if callable(target := getattr(built.config, "target", None)):
            each.options["target"] = target

    weighted = zip(rewards, env.reward_function.reward_components, strict=True)
    has_judge = any(built.scores_goal and each.weight > 0 for built, each in weighted)
    chosen = ChosenTasks(env, has_judge)
    for choice in config.tasks:
        with at("tasks"):
            chosen.add(choice)

    entries = [task.entry for task in chosen.tasks.values()]
    for warning in filter(None, (entry.never_pays(config) for entry in entries)):
        logger.warning("%s", warning)
    if count := len(chosen.left_out):
        logger.warning("%d of the chosen tasks are left out. `rollout tasks` lists them.", count)
    with at("policy"):
        policy = policy_factory(config, entries) if with_policy else None
    choices, allowance_s = list(chosen.choices.values()), sum(each.allowance_s for each in rewards)
    return Plan(
        config,
        chosen.tasks,
        choices,
        reward_classes,
        policy,
        chosen.datasets,
        chosen.sites,
        allowance_s,
        chosen.left_out,
    )
