"""Keeps one bad actor or node from using up the attempts of sound episodes."""

import time
from collections.abc import Collection
from functools import cached_property

from rollout.cluster.handle import ActorHandle
from rollout.cluster.scheduler import Job

_FREE_STRIKES = 2
_LONGEST_BENCH_S = 60.0


class Alternatives:
    """Where a retry could go at this moment."""

    def __init__(self, workers: Collection[ActorHandle], backend: str) -> None:
        self._all, self._backend = workers, backend

    def is_among_best(self, worker: ActorHandle, job: Job) -> bool:
        """A node on which the job has not failed, if there is one; else such an actor."""
        tried_nodes = {each.node for each in job.failed_on}
        if worker.node not in tried_nodes:
            return True
        if not self._nodes <= tried_nodes:
            return False
        return worker not in job.failed_on or self._workers <= set(job.failed_on)

    @cached_property
    def _workers(self) -> set[ActorHandle]:
        # Not those lent to sessions, which may never come back.
        return {
            each
            for each in self._all
            if each.backend == self._backend
            and each.ready
            and not is_benched(each)
            and not each.lent
        }

    @cached_property
    def _nodes(self) -> set[str | None]:
        return {each.node for each in self._workers}


def note_success(worker: ActorHandle, job: Job) -> None:
    """Since the job can be done, those that failed at it are suspects, and sit out for longer."""
    worker.strikes, worker.benched_until = 0, 0.0
    for other in set(job.failed_on) - {worker}:
        other.strikes += 1
        if (excess := other.strikes - _FREE_STRIKES) > 0:
            other.benched_until = time.monotonic() + min(_LONGEST_BENCH_S, excess**2)


def is_benched(worker: ActorHandle) -> bool:
    return time.monotonic() < worker.benched_until
