"""`rollout.Pool`."""

import asyncio
import atexit
import copy
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from typing import Any, Self

from pydantic import JsonValue

from rollout.api.session import Session
from rollout.cluster.coordinator import Desk
from rollout.cluster.group_queue import PendingGroup
from rollout.config.load import ConfigSource, merge
from rollout.config.schema import Count, Seconds, Seed, Version
from rollout.config.validation import StrictModel, validate
from rollout.episodes.groups import Group
from rollout.episodes.plan import load_plan
from rollout.errors import ConfigError, suggest
from rollout.types import EpisodeSpec


class _Arguments(StrictModel):
    max_in_flight: Count = 1
    max_staleness: Version | None = None
    lease_s: Seconds = 1
    wait_s: Seconds = 1
    seed: Seed = 0
    size: Count = 1
    policy_version: Version = 0
    task_kwargs: dict[str, JsonValue] = {}


class GroupFuture(Future[Group]):
    """It can be awaited too. A group that is waited for here is left out of `Pool.groups`."""

    _claim: Callable[[], None]

    def result(self, timeout: float | None = None) -> Group:
        self._claim()
        try:
            return super().result(timeout)
        except CancelledError:
            raise CancelledError("the group was cancelled, or fell behind max_staleness") from None

    def __await__(self) -> Generator[Any, None, Group]:
        self._claim()
        return asyncio.wrap_future(self).__await__()


class Pool:
    """Actors that stay warm, for groups of episodes and for step-by-step sessions.

    It takes the config of `rollout.run`, and stores episodes only if that names an `output`.
    """

    def __init__(
        self,
        config: ConfigSource | None = None,
        *overrides: ConfigSource,
        max_in_flight: int = 256,
        max_staleness: int | None = None,
        lease_s: float = 600.0,
    ) -> None:
        given = _check(max_in_flight=max_in_flight, max_staleness=max_staleness, lease_s=lease_s)
        sources = [{"output": None}, config, *overrides]
        # Sessions need no policy, so the default one must not restrict their observations.
        has_policy = "policy" in merge(sources).tree
        self._plan = load_plan(sources, with_policy=has_policy)
        self._desk = Desk(self._plan, given.max_in_flight, given.max_staleness, given.lease_s)
        atexit.register(self.close)

    @property
    def tasks(self) -> list[str]:
        return list(self._plan.tasks)

    @property
    def policy_version(self) -> int:
        """The newest that was set or submitted. Groups too far behind it are cancelled."""
        return self._desk.groups.version

    @policy_version.setter
    def policy_version(self, version: int) -> None:
        self._desk.groups.advance(_check(policy_version=version).policy_version)

    @property
    def stale_groups(self) -> int:
        """How many `max_staleness` has cancelled."""
        return self._desk.groups.stale

    def submit(
        self,
        task: str,
        seed: int,
        size: int | None = None,
        policy_version: int | None = None,
        *,
        task_kwargs: Mapping[str, Any] | None = None,
        policy_options: Mapping[str, Any] | None = None,
    ) -> GroupFuture:
        """Queue `size` episodes of one problem. It returns at once."""
        given = _check(
            seed=seed,
            size=self._plan.config.group_size if size is None else size,
            policy_version=self.policy_version if policy_version is None else policy_version,
        )
        if self._plan.policy is None:
            raise ConfigError("groups are played by the config's `policy`, and it has none.")
        if policy_options and self._plan.config.policy.type not in ("python", "openai"):
            raise ConfigError("policy_options are for the policy types 'python' and 'openai'.")
        spec = EpisodeSpec(
            task,
            given.seed,
            self._task_kwargs(task, task_kwargs),
            policy_version=given.policy_version,
            policy_options=copy.deepcopy(dict(policy_options or {})),
        )
        desk, future = self._desk, GroupFuture()
        order = PendingGroup(
            desk.shipment, desk.numbered(spec, given.size), given.policy_version, future
        )
        future._claim = lambda: desk.groups.claim(order)
        desk.groups.add(order)
        return future

    def groups(self) -> Iterator[Group]:
        """Whole groups as they finish, until none is left. More may be submitted meanwhile."""
        while (taken := self._desk.groups.take()) is not None:
            if isinstance(taken, Group):
                yield taken
            else:
                taken.result()

    async def agroups(self) -> AsyncIterator[Group]:
        while (taken := self._desk.groups.take()) is not None:
            if isinstance(taken, Group):
                yield taken
            else:
                await asyncio.wrap_future(taken)

    def cancel(self) -> None:
        """Drop every group that has not been taken."""
        self._desk.groups.cancel_all()

    def session(
        self, task: str, *, task_kwargs: Mapping[str, Any] | None = None, wait_s: float = 300.0
    ) -> Session:
        """An environment to step. Its `reset` waits up to `wait_s` for a free actor."""
        kwargs = self._task_kwargs(task, task_kwargs)
        return Session(self._desk, task, kwargs, _check(wait_s=wait_s).wait_s)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._desk.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await asyncio.to_thread(self.close)

    def _task_kwargs(self, task_id: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
        """Over those that the config gives the task."""
        task = self._plan.tasks.get(task_id)
        if task is None:
            hint = suggest(str(task_id), self._plan.tasks)
            raise ConfigError(f"'{task_id}' is not among the pool's `tasks`. {hint}")
        listed = next(each.kwargs for each in self._plan.choices if each.id == task_id)
        kwargs = listed | _check(task_kwargs=dict(given or {})).task_kwargs
        task.entry.check(task.kwargs | kwargs)
        return kwargs


def _check(**arguments: Any) -> _Arguments:
    return validate(_Arguments, arguments)
