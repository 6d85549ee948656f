"""Gives each actor its next episode the moment that it is free."""

import logging
from functools import partial
from typing import Protocol

from rollout.cluster.fleet import Fleet, Outcome
from rollout.cluster.handle import Shipment
from rollout.cluster.metrics import Metrics
from rollout.cluster.retries import Alternatives, is_benched, note_success
from rollout.cluster.scheduler import Job, Scheduler
from rollout.errors import ConfigError
from rollout.types import Episode

logger = logging.getLogger("rollout")
_LOGGED_FAILURES = 20


class JobOwner(Protocol):
    shipment: Shipment


class Dispatcher:
    def __init__(self, fleet: Fleet, scheduler: Scheduler, limit: int) -> None:
        """At most `limit` episodes are under way at once."""
        self._limit = limit
        self.fleet = fleet
        self.scheduler = scheduler
        self._metrics = Metrics()
        self._failures = 0
        fleet.on_dismissal = scheduler.forget

    def assign(self) -> None:
        for backend, idle in self.fleet.idle.items():
            alternatives = Alternatives(self.fleet.workers, backend)
            for worker in [each for each in idle if not is_benched(each)]:
                if not self.scheduler.waiting[backend] or not self._has_room():
                    break
                accepts = partial(alternatives.is_among_best, worker)
                if job := self.scheduler.take(worker, backend, accepts):
                    idle.remove(worker)
                    owner: JobOwner = job.owner
                    deadline_s = owner.shipment.plan.config.limits.episode_call_s
                    worker.call(job, deadline_s, "play", owner.shipment, job.spec)
        self._metrics.load(self.scheduler.waiting.total(), self.scheduler.running.total())

    def conclude(self, outcome: Outcome) -> Episode | None:
        """The job's episode, unless the job has been queued for another attempt."""
        job: Job = outcome.errand
        worker, answer = outcome.worker, outcome.answer
        if answer.fatal:
            self.scheduler.abandon(job)
            raise ConfigError(answer.fatal)
        if answer.failure:
            self._metrics.failure(answer.failure)
            self._failures += 1
            if self._failures <= _LOGGED_FAILURES or self._failures % 100 == 0:
                spec, cause = job.spec, answer.failure.__str__().partition("\n")[0]
                attempt = len(job.failures) + 1
                logger.warning(
                    "%s seed %d, attempt %d: %s", spec.task_id, spec.seed, attempt, cause
                )
            episode = self.scheduler.failed(job, worker, answer.failure)
            if episode is None:
                return None
        else:
            note_success(worker, job)
            self.fleet.release(worker)
            episode = self.scheduler.succeeded(job, answer.value)
            episode.actor, episode.node = worker.name, worker.node or ""
        self._metrics.episode(episode)
        return episode

    def _has_room(self) -> bool:
        return self.scheduler.running.total() < self._limit
