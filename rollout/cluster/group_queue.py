"""A pool's groups, from their submission until the trainer has taken them."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from functools import partial

from rollout.cluster.handle import Shipment
from rollout.cluster.scheduler import Scheduler
from rollout.episodes.groups import Group
from rollout.types import Episode, EpisodeSpec


@dataclass(eq=False)
class PendingGroup:
    shipment: Shipment
    specs: list[EpisodeSpec]
    version: int
    future: "Future[Group]"
    episodes: list[Episode] = field(default_factory=list)
    #: Someone waits for this very group, so it is not held back and goes to nobody else.
    claimed: bool = False


class GroupQueue:
    """The trainer's threads and the pool's both call it; only the pool's calls `tend`."""

    def __init__(
        self,
        max_in_flight: int,
        max_staleness: int | None,
        wake: Callable[[], None],
        keep: Callable[[Episode], None],
    ) -> None:
        self._max_in_flight, self._max_staleness, self._wake = max_in_flight, max_staleness, wake
        self._keep = keep
        self._lock = threading.RLock()
        # Dicts as ordered sets.
        self._waiting: dict[PendingGroup, None] = {}
        self._running: dict[PendingGroup, None] = {}
        self._finished: dict[PendingGroup, None] = {}
        self._claimed: list[PendingGroup] = []
        self._withdrawn: list[PendingGroup] = []
        self._news: Future[None] | None = None
        self._error: BaseException | None = None
        self.version = 0
        self.stale = 0

    def add(self, order: PendingGroup) -> None:
        with self._lock:
            if self._error:
                raise self._error
            self._waiting[order] = None
            order.future.add_done_callback(lambda _: self._on_done(order))
            if order.version > self.version:
                self.advance(order.version)
            else:
                self._drop_if_stale(order)
        self._wake()

    def advance(self, version: int) -> None:
        with self._lock:
            self.version = version
            for order in self._orders():
                self._drop_if_stale(order)

    def claim(self, order: PendingGroup) -> None:
        with self._lock:
            order.claimed = True
            self._finished.pop(order, None)
            self._claimed.append(order)
            self._announce()
        self._wake()

    def cancel_all(self) -> None:
        with self._lock:
            for order in self._orders():
                self._drop(order)

    def take(self) -> "Group | Future[None] | None":
        """A finished group, or what to wait on before asking again; None if none is to come."""
        with self._lock:
            if order := next(iter(self._finished), None):
                del self._finished[order]
                self._wake()
                return Future.result(order.future)
            if self._error:
                raise self._error
            if all(each.claimed for orders in (self._running, self._waiting) for each in orders):
                return None
            if self._news is None:
                self._news = Future()
                self._news.set_running_or_notify_cancel()  # so that no one waiter can cancel it
            return self._news

    def tend(self, scheduler: Scheduler) -> None:
        with self._lock:
            while self._withdrawn:
                scheduler.cancel(self._withdrawn.pop())
            while self._claimed:
                if (order := self._claimed.pop(0)) in self._waiting:
                    self._start(order, scheduler)
            while self._waiting and len(self._running) + len(self._finished) < self._max_in_flight:
                self._start(next(iter(self._waiting)), scheduler)

    def record(self, order: PendingGroup, episode: Episode | None) -> None:
        """One attempt has ended."""
        with self._lock:
            if order not in self._running:
                self._withdrawn.append(order)  # a retry may have been queued
                return
            order.episodes += [episode] if episode else []
            if len(order.episodes) == len(order.specs):
                first = order.specs[0]
                episodes = sorted(order.episodes, key=lambda each: each.group_index)
                for each in episodes:
                    self._keep(each)
                group = Group(first.task_id, first.task_kwargs, first.seed, order.version, episodes)
                self._finish(order, partial(order.future.set_result, group))

    def refuse(self, order: PendingGroup, error: Exception) -> None:
        """The group ends in `error`, which is raised to whoever takes it."""
        with self._lock:
            if order in self._running:
                self._withdrawn.append(order)
                self._finish(order, partial(order.future.set_exception, error))

    def fail(self, error: BaseException) -> None:
        with self._lock:
            self._error = error
            for order in self._orders():
                with contextlib.suppress(InvalidStateError):
                    order.future.set_exception(error)
            self._announce()

    def _finish(self, order: PendingGroup, resolve: Callable[[], None]) -> None:
        del self._running[order]
        with contextlib.suppress(InvalidStateError):  # cancelled this instant
            resolve()
            if not order.claimed:
                self._finished[order] = None
        self._announce()

    def _start(self, order: PendingGroup, scheduler: Scheduler) -> None:
        del self._waiting[order]
        self._running[order] = None
        plan, task_id = order.shipment.plan, order.specs[0].task_id
        backend, retries = plan.tasks[task_id].entry.backend, plan.config.limits.retries
        scheduler.add(task_id, backend, order.specs, len(order.specs), order, retries)

    def _on_done(self, order: PendingGroup) -> None:
        if order.future.cancelled():
            order.future.set_running_or_notify_cancel()  # which wakes `concurrent.futures.wait`
            self._drop(order)

    def _orders(self) -> list[PendingGroup]:
        return [*self._waiting, *self._running, *self._finished]

    def _drop_if_stale(self, order: PendingGroup) -> None:
        if self._max_staleness is not None and self.version - order.version > self._max_staleness:
            self.stale += 1
            self._drop(order)

    def _drop(self, order: PendingGroup) -> None:
        with self._lock:
            if order in self._running:
                self._withdrawn.append(order)
            for orders in (self._waiting, self._running, self._finished):
                orders.pop(order, None)
            order.future.cancel()
            self._announce()
        self._wake()

    def _announce(self) -> None:
        news, self._news = self._news, None
        if news:
            news.set_result(None)
