"""What follows when an attempt ends: a retry or a record, and the metrics."""

import logging
from dataclasses import replace
from typing import Any

from rollout.cluster.base import Cluster
from rollout.cluster.calls import CallResult
from rollout.cluster.handle import ActorHandle
from rollout.cluster.retries import RetryPolicy, note_success
from rollout.cluster.scheduler import Job, Scheduler
from rollout.errors import ConfigError
from rollout.types import Episode, Failure, Status

logger = logging.getLogger("rollout")
_LOGGED_FAILURES = 20


class Attempts:
    """Every attempt ends here, whether the actor's policy chose its actions or a client did."""

    def __init__(self, cluster: Cluster, scheduler: Scheduler) -> None:
        self._cluster, self._scheduler = cluster, scheduler
        self._failures = 0
        self.last_failure: Failure | None = None

    def scored(self, job: Job, actor: ActorHandle, episode: Episode) -> None:
        note_success(actor, job.failed_on, self._cluster.now())
        self._record(job, actor, episode)

    def broke(
        self, job: Job, actor: ActorHandle, result: CallResult[Any], was_shown: bool = False
    ) -> bool:
        """True if the job has been queued for another attempt."""
        if result.failure is None:
            self._scheduler.abandon(job)
            job.request.on_error(ConfigError(result.fatal))
            return False
        attempt, node = len(job.failures) + 1, actor.node or ""
        job.failures.append(replace(result.failure, attempt=attempt, actor=actor.name, node=node))
        job.failed_on.append(actor)
        self._report(job)
        self._scheduler.forget(actor)  # so that a task that always fails cannot hold on to actors
        policy = RetryPolicy(job.request.plan.config.limits.retries)
        if policy.allows(job.failures, was_shown) and not job.request.cancelled:
            self._scheduler.retry(job)
            return True
        self._record(job, actor, Episode.of(job.spec))
        return False

    def _record(self, job: Job, actor: ActorHandle, episode: Episode) -> None:
        scored = episode.status is not Status.FAILED
        self._scheduler.finish(job, scored)
        episode.failures, episode.attempts = job.failures, len(job.failures) + scored
        episode.backend, episode.actor, episode.node = actor.backend, actor.name, actor.node or ""
        self._cluster.metrics.episode(episode)
        job.request.on_episode(episode)

    def _report(self, job: Job) -> None:
        self.last_failure = failure = job.failures[-1]
        self._cluster.metrics.failure(failure)
        self._failures += 1
        if self._failures <= _LOGGED_FAILURES or self._failures % 100 == 0:
            spec, cause = job.spec, str(failure).partition("\n")[0]
            message = "%s seed %d, attempt %d: %s"
            logger.warning(message, spec.task_id, spec.seed, failure.attempt, cause)
