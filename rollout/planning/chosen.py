"""Resolves the entries of a config's `tasks`."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rollout.config.choices import AnyChoice, DatasetChoice, SuiteChoice, TaskChoice
from rollout.config.schema import EnvConfig
from rollout.core.errors import ConfigError
from rollout.env.make import with_arguments
from rollout.suites.lookup import find_tasks
from rollout.tasks import registry
from rollout.tasks.datasets.row import RowTask
from rollout.tasks.entry import TaskEntry
from rollout.tasks.sites import Site, gather
from rollout.tasks.suite import load_suite

if TYPE_CHECKING:
    from rollout.tasks.datasets.dataset import Dataset

#: The id of the entry that plays the rows of data sets.
ROWS = "dataset-row"


@dataclass(frozen=True)
class PlannedTask:
    entry: TaskEntry
    config: EnvConfig
    #: From the task's registration; an episode's own arguments go over them.
    kwargs: dict[str, Any]


class ChosenTasks:
    """Gathers tasks, data sets and sites, and sees to it that each name means one thing."""

    def __init__(self, env: EnvConfig, has_judge: bool) -> None:
        self._env, self._has_judge = env, has_judge
        self.tasks: dict[str, PlannedTask] = {}
        self.choices: dict[str, TaskChoice] = {}
        self.datasets: list[Dataset] = []
        self.sites: dict[str, Site] = {}
        self.left_out: dict[str, str] = {}

    def add(self, choice: AnyChoice) -> None:
        if isinstance(choice, DatasetChoice):
            self._add_dataset(choice)
        elif isinstance(choice, SuiteChoice):
            try:
                self._add_suite(choice)
            except ConfigError as error:
                raise ConfigError(f"suite '{choice.suite}': {error}") from error
        else:
            for entry in find_tasks(choice.id):
                self._add_task(entry, choice.kwargs)

    def _add_task(self, entry: TaskEntry, kwargs: dict[str, Any]) -> None:
        known = self.tasks.get(entry.id)
        if known is None or _recipe(known.entry) != _recipe(entry):
            self._check_unused(entry.id)
        self._plan(entry, kwargs)
        key = json.dumps([entry.id, kwargs], sort_keys=True)
        self.choices[key] = TaskChoice(id=entry.id, kwargs=kwargs)

    def _add_suite(self, choice: SuiteChoice) -> None:
        entries, sites = load_suite(choice)
        gather(self.sites, sites)
        for entry in entries:
            if entry.left_out:
                self.left_out[entry.id] = entry.left_out
            else:
                self._add_task(entry, {})

    def _add_dataset(self, choice: DatasetChoice) -> None:
        from rollout.tasks.datasets.dataset import Dataset  # which loads pyarrow

        dataset = Dataset(choice, self._has_judge)
        if self.tasks:
            for task_id in dataset.ids:
                self._check_unused(task_id)
        self.datasets.append(dataset)
        self._plan(registry.make_entry(ROWS, RowTask), {})

    def _plan(self, entry: TaskEntry, kwargs: dict[str, Any]) -> None:
        config, registered = with_arguments(self._env, entry.env_kwargs)
        config = entry.limited(config)
        entry.check_runnable({**registered, **kwargs}, config)
        self.tasks[entry.id] = PlannedTask(entry, config, registered)

    def _check_unused(self, task_id: str) -> None:
        if task_id in self.tasks or any(task_id in each for each in self.datasets):
            raise ConfigError(
                f"two entries have a task with the id '{task_id}'. Give a data set a `prefix`, "
                "or leave one of them out with `where` or `only`."
            )


def _recipe(entry: TaskEntry) -> object:
    # A task file is read anew each time that it is named.
    return entry.file.path if entry.file else (entry.task_class, entry.frozen_kwargs, entry.needs)
