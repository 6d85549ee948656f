"""Decides which episode runs next, which is retried, and when a run is hopeless. No Ray here."""

import itertools
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from rollout.errors import FailureKind
from rollout.types import Episode, EpisodeSpec, Failure

#: An actor stays with a task for this many episodes, then gives the others their turn.
STINT = 64
#: Failed episodes in a row that stop a run: before any success, and after one.
HOPELESS_FROM_START = 10
HOPELESS_LATER = 50


@dataclass(eq=False)
class Lane:
    """The queue of one task. It draws on its source lazily, so a long run takes no memory."""

    backend: str
    retries: int
    waiting: int = 0
    sources: deque[Iterator["Job"]] = field(default_factory=deque)
    again: deque["Job"] = field(default_factory=deque)
    has_succeeded: bool = False

    def draw(self, accepts: Callable[["Job"], bool]) -> "Job | None":
        for job in self.again:
            if not job.failures or accepts(job):
                self.again.remove(job)
                return job
        while self.sources:
            if fresh := next(self.sources[0], None):
                return fresh
            self.sources.popleft()
        return None


@dataclass(eq=False)
class Job:
    spec: EpisodeSpec
    #: Whatever the caller needs in order to run the job and hand its result on.
    owner: Any
    lane: Lane
    failures: list[Failure] = field(default_factory=list)
    #: The worker of each of those.
    failed_on: list[Any] = field(default_factory=list)


class Scheduler:
    def __init__(self, has_succeeded: bool = False, stint: int = STINT) -> None:
        self._stint = stint
        self._lanes: dict[Hashable, Lane] = {}
        #: For each back end, the lanes that have work, next in turn first.
        self._turns: dict[str, dict[Lane, None]] = {}
        self._stints: dict[Hashable, tuple[Lane, int]] = {}
        self._failed_in_a_row: Counter[Lane] = Counter()
        self._has_succeeded = has_succeeded
        self.waiting: Counter[str] = Counter()
        self.running: Counter[str] = Counter()

    @property
    def unfinished(self) -> int:
        return self.waiting.total() + self.running.total()

    def add(
        self,
        lane_key: Hashable,
        backend: str,
        specs: Iterable[EpisodeSpec],
        count: int,
        owner: Any,
        retries: int,
        has_succeeded: bool = False,
    ) -> None:
        """Queue `count` episodes. `specs` must yield exactly that many."""
        lane = self._lanes.setdefault(lane_key, Lane(backend, retries, has_succeeded=has_succeeded))
        if count:
            lane.sources.append(Job(spec, owner, lane) for spec in specs)
            self._change_waiting(lane, count)

    def take(
        self, worker: Hashable, backend: str, accepts: Callable[[Job], bool] = lambda job: True
    ) -> Job | None:
        """`accepts` tells whether the worker should have a job that has failed before."""
        turns = self._turns.get(backend, {})
        lane, stint = self._stints.get(worker, (None, 0))
        job = lane.draw(accepts) if lane and stint < self._stint else None
        if job is None:
            job, stint = next(filter(None, (each.draw(accepts) for each in turns)), None), 0
            if job is None:
                return None
            turns[job.lane] = turns.pop(job.lane)
        self._stints[worker] = job.lane, stint + 1
        self._change_waiting(job.lane, -1)
        self.running[backend] += 1
        return job

    def succeeded(self, job: Job, episode: Episode) -> Episode:
        self.running[job.lane.backend] -= 1
        self._has_succeeded = job.lane.has_succeeded = True
        self._failed_in_a_row.clear()
        episode.failures, episode.attempts = job.failures, len(job.failures) + 1
        return episode

    def failed(self, job: Job, worker: Hashable, failure: Failure) -> Episode | None:
        """The episode to record if that was its last attempt; otherwise it is queued again."""
        self.running[job.lane.backend] -= 1
        self.forget(worker)  # so that a task that always fails cannot hold on to actors
        job.failures.append(replace(failure, attempt=len(job.failures) + 1))
        job.failed_on.append(worker)
        if len(job.failures) <= job.lane.retries:
            job.lane.again.append(job)
            self._change_waiting(job.lane, 1)
            return None
        if (
            failure.kind is not FailureKind.NODE
        ):  # one loss breaks many, and says nothing of the rest
            self._failed_in_a_row[job.lane] += 1
        episode = Episode.of(job.spec)
        episode.failures, episode.attempts = job.failures, len(job.failures)
        episode.backend = job.lane.backend
        episode.actor, episode.node = failure.actor, failure.node
        return episode

    def abandon(self, job: Job) -> None:
        """A running job's result is no longer wanted."""
        self.running[job.lane.backend] -= 1

    def cancel(self, owner: Any) -> None:
        """Drop the waiting jobs of `owner`."""
        for lane in [lane for turns in self._turns.values() for lane in turns]:
            jobs = itertools.chain(lane.again, *lane.sources)
            lane.again = deque([job for job in jobs if job.owner is not owner])
            lane.sources.clear()
            self._change_waiting(lane, len(lane.again) - lane.waiting)

    def forget(self, worker: Hashable) -> None:
        self._stints.pop(worker, None)

    @property
    def hopeless(self) -> bool:
        """Everything that is left keeps failing. One broken task among sound ones is not that."""
        streak = self._failed_in_a_row
        limit = HOPELESS_LATER if self._has_succeeded else HOPELESS_FROM_START
        if streak.total() < limit or not self.waiting.total():
            return False
        if self._has_succeeded and not any(lane.has_succeeded for lane in streak):
            return False
        return all(lane in streak for turns in self._turns.values() for lane in turns)

    def _change_waiting(self, lane: Lane, change: int) -> None:
        lane.waiting += change
        self.waiting[lane.backend] += change
        turns = self._turns.setdefault(lane.backend, {})
        if lane.waiting:
            turns.setdefault(lane)
        else:
            turns.pop(lane, None)
