"""Keeps a set of warm actors: starts them, replaces broken ones, and follows the cluster."""

import contextlib
import itertools
import logging
import math
import queue
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ray

from rollout.cluster.actor import CallResult
from rollout.cluster.handle import ActorHandle, Inbox, Shipment
from rollout.cluster.scaling import Scaler
from rollout.errors import ConfigError, FailureKind, RunAborted
from rollout.tasks.registry import BackendName
from rollout.types import Failure

logger = logging.getLogger("rollout")
_REVIEW_S = 1.0
_WAITING_NOTICE_S = 60.0
_MAX_FAILED_STARTS = 5
_LANDING, _WARMING = object(), object()


@dataclass
class Outcome:
    """The end of a call. After a failure the worker is no longer the caller's."""

    worker: ActorHandle
    errand: Any
    answer: CallResult


class Fleet:
    def __init__(
        self,
        shipments: Sequence[Shipment],
        work: Callable[[BackendName], int],
        reserve_cpus: bool = True,
    ) -> None:
        """`work` tells how many actors of a back end could be kept busy."""
        self._shipments = {
            backend: shipment for shipment in shipments[::-1] for backend in shipment.plan.backends
        }
        self._work = work
        self._staffing = Scaler({k: v.plan for k, v in self._shipments.items()}, reserve_cpus)
        self._inbox: Inbox = queue.SimpleQueue()
        self._numbers = itertools.count(1)
        self._failed_starts: Counter[BackendName] = Counter()
        self._next_review = self._next_hiring = 0.0
        self._last_staffed = time.monotonic()
        self.ready = 0
        self.workers: set[ActorHandle] = set()
        self.idle: defaultdict[BackendName, deque[ActorHandle]] = defaultdict(deque)
        self.on_dismissal: Callable[[ActorHandle], None] = lambda worker: None

    def release(self, worker: ActorHandle) -> None:
        if worker.leaving:
            self.dismiss(worker)
        else:
            self.idle[worker.backend].append(worker)

    def wake(self) -> None:
        """From any thread: make `poll` return."""
        self._inbox.put(None)

    def poll(self, timeout_s: float) -> list[Outcome]:
        """The calls that have ended, waiting at most `timeout_s` for any news."""
        outcomes: list[Outcome] = []
        with contextlib.suppress(queue.Empty):
            item = self._inbox.get(
                timeout=max(0, min(timeout_s, self._next_review - time.monotonic()))
            )
            while True:
                if item and item[0] in self.workers:
                    outcomes += self._conclude(item[0], item[0].answer_of(item[1]))
                item = self._inbox.get_nowait()
        now = time.monotonic()
        if now >= self._next_review:
            self._next_review = now + _REVIEW_S
            for worker in [each for each in self.workers if each.deadline < now]:
                outcomes += self._conclude(worker, worker.overdue())
            self._review(now)
        return outcomes

    def dismiss(self, worker: ActorHandle) -> None:
        """End an actor. Its watchdog ends what it had started."""
        self.workers.discard(worker)
        self.ready -= worker.ready
        worker.ready = False
        with contextlib.suppress(ValueError):
            self.idle[worker.backend].remove(worker)
        worker.kill()
        self.on_dismissal(worker)

    def close(self) -> None:
        if ray.is_initialized():
            resting = [each for each in self.workers if each.ready and each.errand is None]
            if closing := [each.ask_to_close() for each in resting]:
                ray.wait(closing, num_returns=len(closing), timeout=10)
            for worker in list(self.workers):
                self.dismiss(worker)

    def _conclude(self, worker: ActorHandle, answer: CallResult) -> list[Outcome]:
        errand, worker.errand, worker.deadline = worker.errand, None, math.inf
        if errand is _LANDING or errand is _WARMING:
            self._continue_start(worker, errand, answer)
            return []
        if answer.tainted:
            self.dismiss(worker)
            self._next_review = 0.0
        elif answer.failure:
            self._warm(worker)
        return [Outcome(worker, errand, answer)]

    def _continue_start(self, worker: ActorHandle, stage: object, answer: CallResult) -> None:
        if answer.fatal:
            self._leave_node(worker, answer.fatal)
        elif answer.failure:
            self.dismiss(worker)
            self._note_failed_start(worker, answer.failure)
        elif stage is _LANDING:
            worker.node, worker.pid = answer.value
            self._warm(worker)
        else:
            worker.ready = True
            self.ready += 1
            self._failed_starts[worker.backend] = 0
            self.release(worker)

    def _leave_node(self, worker: ActorHandle, cause: str) -> None:
        """A node that lacks something stops the run only if no other has been found to work."""
        node = worker.node or ""
        if not any(
            x.ready and x.backend == worker.backend and x.node != node for x in self.workers
        ):
            raise ConfigError(f"on node {node[:8]}: {cause}")
        logger.warning("node %s gets no %s actors: %s", node[:8], worker.backend, cause)
        self._staffing.unfit_nodes[worker.backend].add(node)
        self.dismiss(worker)

    def _note_failed_start(self, worker: ActorHandle, cause: Failure) -> None:
        logger.warning("%s could not start: %s", worker.name, cause)
        if cause.kind is FailureKind.NODE:
            return
        self._failed_starts[worker.backend] += 1
        count = self._failed_starts[worker.backend]
        peers = [each for each in self.workers if each.backend == worker.backend]
        working = any(each.ready for each in peers)
        self._next_hiring = time.monotonic() + (min(30, count) if working else 0)
        if not working and count >= max(_MAX_FAILED_STARTS, 2 * len(peers)):
            raise RunAborted(f"no {worker.backend} actor can start. {cause}")

    def _warm(self, worker: ActorHandle) -> None:
        self.ready -= worker.ready
        worker.ready = False
        deadline_s = self._staffing.launch_s(worker.backend)
        worker.call(_WARMING, deadline_s, "warm", self._shipments[worker.backend])

    def _review(self, now: float) -> None:
        work = {backend: self._work(backend) for backend in self._shipments}
        resting = {each for idle in self.idle.values() for each in idle}
        vacancies, surplus = self._staffing.review(self.workers, resting, work)
        for worker in surplus:
            self.dismiss(worker)
        for vacancy in vacancies if now >= self._next_hiring else ():
            name = f"{vacancy.backend}-{next(self._numbers)}"
            worker = self.new_worker(vacancy.backend, name, vacancy.node, self._inbox)
            worker.start(vacancy.options)
            self.workers.add(worker)
            # No deadline: it may be waiting for resources, which `_review` reports.
            worker.call(_LANDING, math.inf, "whereabouts")
        staffed = {each.backend for each in self.workers if each.pid}
        lacking = [backend for backend, amount in work.items() if amount and backend not in staffed]
        if not lacking:
            self._last_staffed = now
        elif now - self._last_staffed > _WAITING_NOTICE_S:
            self._last_staffed = now
            logger.warning("waiting for room for a %s actor; see `ray status`", lacking[0])

    new_worker = ActorHandle
