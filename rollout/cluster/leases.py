"""Lends actors to sessions. All of it runs on the pool's thread."""

import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from rollout.cluster.actor import CallResult
from rollout.cluster.fleet import Fleet, Outcome
from rollout.cluster.handle import ActorHandle
from rollout.errors import FailureKind
from rollout.tasks.registry import BackendName
from rollout.types import Failure


@dataclass(eq=False)
class Lease:
    backend: BackendName
    granted: "Future[None]" = field(default_factory=Future)
    worker: ActorHandle | None = None
    reply: "Future[CallResult] | None" = None
    last_used: float = 0.0
    #: Its actor is tearing the episode down, and is then free.
    returned: bool = False


class Leases:
    def __init__(self, fleet: Fleet, lease_s: float, teardown_s: float) -> None:
        self._fleet, self._lease_s, self._teardown_s = fleet, lease_s, teardown_s
        self._waiting: list[Lease] = []
        self._held: set[Lease] = set()

    def demand(self) -> Counter[str]:
        return Counter(lease.backend for lease in (*self._waiting, *self._held))

    def request(self, lease: Lease) -> None:
        self._waiting.append(lease)

    def call(
        self,
        lease: Lease,
        reply: "Future[CallResult]",
        deadline_s: float,
        *method_and_arguments: Any,
    ) -> None:
        if lease.worker is None or lease.returned:
            cause = f"the session was left alone for {self._lease_s:g} s, and its lease expired"
            reply.set_result(CallResult(failure=Failure(FailureKind.TIMEOUT, cause)))
        else:
            lease.reply = reply
            lease.worker.call(lease, deadline_s, *method_and_arguments)

    def release(self, lease: Lease) -> None:
        if lease in self._waiting:
            self._waiting.remove(lease)
            lease.granted.set_result(None)  # so that its session stops waiting
        elif lease.worker and not lease.returned:
            lease.returned = True
            if lease.reply is None:
                lease.worker.call(lease, self._teardown_s, "abandon")

    def conclude(self, outcome: Outcome) -> None:
        lease, answer = outcome.errand, outcome.answer
        reply, lease.reply, lease.last_used = lease.reply, None, time.monotonic()
        if answer.failure or answer.fatal or reply is None:
            self._held.remove(lease)
            lease.worker, outcome.worker.lent = None, False
            if not (answer.failure or answer.fatal):
                self._fleet.release(outcome.worker)
        elif lease.returned:
            outcome.worker.call(lease, self._teardown_s, "abandon")
        if reply:
            reply.set_result(answer)

    def tend(self) -> None:
        now = time.monotonic()
        for lease in self._held:
            if lease.reply is None and now - lease.last_used > self._lease_s:
                self.release(lease)
        for lease in list(self._waiting) if any(self._fleet.idle.values()) else ():
            if idle := self._fleet.idle[lease.backend]:
                self._waiting.remove(lease)
                self._held.add(lease)
                lease.worker, lease.last_used = idle.popleft(), now
                lease.worker.lent = True
                lease.granted.set_result(None)
