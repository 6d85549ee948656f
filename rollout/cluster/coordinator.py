"""The thread behind a pool: it owns the fleet, and serves groups and sessions from it."""

import contextlib
import pickle
import queue
import threading
from collections import Counter
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from rollout.analysis.report import try_to_write_report
from rollout.cluster import connection
from rollout.cluster.dispatcher import Dispatcher
from rollout.cluster.fleet import Fleet
from rollout.cluster.group_queue import GroupQueue
from rollout.cluster.handle import Shipment
from rollout.cluster.leases import Lease, Leases
from rollout.cluster.scheduler import Scheduler
from rollout.episodes.plan import Plan
from rollout.errors import ConfigError
from rollout.store.outbox import Outbox
from rollout.tasks.registry import BackendName
from rollout.types import Episode, EpisodeSpec

_Result = TypeVar("_Result")
_TICK_S = 0.1
# Short stays with a task, so that groups finish in about the order of their submission.
_STINT = 4


class Desk:
    def __init__(
        self, plan: Plan, max_in_flight: int, max_staleness: int | None, lease_s: float
    ) -> None:
        self.plan = plan
        self._errands: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._scheduler = Scheduler(stint=_STINT)
        self._most_wanted: Counter[str] = Counter()
        self._numbering = threading.Lock()
        self._closing = False
        #: Holds the cause once the pool has stopped.
        self._stopped: Future[BaseException] = Future()
        with contextlib.ExitStack() as resources:
            self.outbox = resources.enter_context(contextlib.closing(Outbox(plan.config, False)))
            self._next_index = self._stored_counts()
            resources.enter_context(connection.connected([plan]))
            self.shipment = Shipment(plan)
            self._fleet = Fleet([self.shipment], self._work)
            resources.callback(self._fleet.close)
            self._dispatcher = Dispatcher(self._fleet, self._scheduler, plan.config.call_limit)
            self._resources = resources.pop_all()
        self.groups = GroupQueue(max_in_flight, max_staleness, self._fleet.wake, self.keep)
        self.leases = Leases(self._fleet, lease_s, plan.config.limits.step_call_s)
        self._thread = threading.Thread(target=self._serve, name="rollout-pool", daemon=True)
        self._thread.start()

    def numbered(self, spec: EpisodeSpec, count: int) -> list[EpisodeSpec]:
        """A problem that is played again counts on, so that no two episodes share an id."""
        with self._numbering:
            first = self._next_index[spec.group_id]
            self._next_index[spec.group_id] += count
        return [replace(spec, group_index=first + index) for index in range(count)]

    def post(self, errand: Callable[..., object], *arguments: Any) -> None:
        """From any thread: have `errand` run on the pool's."""
        self._errands.put(partial(errand, *arguments))
        self._fleet.wake()

    def keep(self, episode: Episode) -> None:
        """From any thread. A copy is stored, since the trainer may change the episode."""
        if self.outbox.writer:
            self.post(self.outbox.add, pickle.loads(pickle.dumps(episode)))

    def wait_for(self, future: "Future[_Result]", timeout_s: float | None = None) -> _Result:
        """Its result, or the cause if the pool stops first."""
        either: list[Future[Any]] = [future, self._stopped]
        futures.wait(either, timeout_s, futures.FIRST_COMPLETED)
        if self._stopped.done() and not future.done():
            raise self._stopped.result()
        return future.result(0)

    def close(self) -> None:
        if self._closing:
            return
        self._closing = True
        self._fleet.wake()
        self._thread.join()
        with self._resources:
            self.outbox.take_stored(flush=True)
            try_to_write_report(self.outbox.writer)

    def _stored_counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        writer = self.outbox.writer
        for row in writer.reader.episodes(["group_id", "group_index"]) if writer else ():
            counts[row["group_id"]] = max(counts[row["group_id"]], row["group_index"] + 1)
        return counts

    def _work(self, backend: BackendName) -> int:
        """The most that was ever asked for at once, so that actors stay warm between batches."""
        stated = getattr(self.plan.config, backend).actors
        jobs = self._scheduler.waiting[backend] + self._scheduler.running[backend]
        wanted = min(jobs, self.plan.config.call_limit) + self.leases.demand()[backend]
        self._most_wanted[backend] = max(1, wanted, self._most_wanted[backend])
        return self._most_wanted[backend] if stated == "auto" else int(stated)

    def _serve(self) -> None:
        cause: BaseException = RuntimeError("the pool is closed")
        try:
            while not self._closing:
                self._turn()
            self._run_errands()
        except BaseException as error:
            cause = error
        self.groups.fail(cause)
        self._stopped.set_result(cause)

    def _turn(self) -> None:
        for outcome in self._fleet.poll(_TICK_S):
            if isinstance(outcome.errand, Lease):
                self.leases.conclude(outcome)
                continue
            try:
                self.groups.record(outcome.errand.owner, self._dispatcher.conclude(outcome))
            except ConfigError as error:  # it may lie in this group's own arguments
                self.groups.refuse(outcome.errand.owner, error)
        self._run_errands()
        self.outbox.take_stored()
        self.leases.tend()
        self.groups.tend(self._scheduler)
        if not self.outbox.full:
            self._dispatcher.assign()

    def _run_errands(self) -> None:
        while not self._errands.empty():
            self._errands.get()()
