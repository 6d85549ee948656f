"""What `/metrics` shows."""

from prometheus_client import CollectorRegistry, Counter, Gauge

from rollout.core.types import Episode
from rollout.results.recent import RecentResults

#: Each is a time series of its own, and a data set may have a million tasks.
_MOST_TASKS = 1000


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"rollout_{name}", meaning, registry=registry)

        self.connections = gauge("connections", "Open WebSockets")
        self.resetting = gauge("resetting_sessions", "Sessions that wait for an actor or a reset")
        self.groups = gauge("open_groups", "Groups that are submitted and not yet acknowledged")
        self.actors = gauge("ready_actors", "Actors whose browser or device is up")
        self.version = gauge("policy_version", "The pool's policy version")
        self.paused = gauge("paused", "1 while the pool is paused")
        self._episodes = Counter(
            "rollout_episodes", "Episodes served", ["stop_reason"], registry=registry
        )
        self._steps = Counter("rollout_steps", "Steps of those episodes", registry=registry)
        self._success = Gauge(
            "rollout_task_success", "Of a task's latest episodes", ["task"], registry=registry
        )

    def show_tasks(self, recent: RecentResults) -> None:
        self._success.clear()
        for task, stats in recent.stats(_MOST_TASKS).items():
            self._success.labels(task).set(stats.success)

    def episode(self, episode: Episode) -> None:
        self._episodes.labels(episode.stop_reason or "").inc()
        self._steps.inc(len(episode.steps))
