"""Keeps each task's latest results, for a curriculum and for the server's metrics."""

import statistics
import threading
from collections import OrderedDict, deque

from rollout.core.grouping import is_evaluation
from rollout.core.ranking import Outcome
from rollout.core.types import Episode
from rollout.pool.transport import TaskStats

RECENT_EPISODES, MOST_TASKS = 100, 100_000


class RecentResults:
    """Any thread may call it. The tasks that were played longest ago are forgotten first."""

    def __init__(self) -> None:
        self._outcomes: OrderedDict[str, deque[Outcome]] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, episode: Episode) -> None:
        # What is held out must not steer the training.
        if not (outcome := episode.outcome()).is_judged or is_evaluation(episode.tags):
            return
        with self._lock:
            recent = self._outcomes.setdefault(episode.task_id, deque(maxlen=RECENT_EPISODES))
            recent.append(outcome)
            self._outcomes.move_to_end(episode.task_id)
            if len(self._outcomes) > MOST_TASKS:
                self._outcomes.popitem(last=False)

    def stats(self, most: int = MOST_TASKS) -> dict[str, TaskStats]:
        """Returns those of the tasks that were played last."""
        with self._lock:
            held = {task: [*self._outcomes[task]] for task in [*self._outcomes][-most:]}
        return {task: _stats(outcomes) for task, outcomes in held.items()}


def _stats(outcomes: list[Outcome]) -> TaskStats:
    rewards = [each.reward for each in outcomes if each.reward is not None]
    success = statistics.fmean(each.is_solved for each in outcomes)
    return TaskStats(len(outcomes), success, statistics.fmean(rewards) if rewards else None)
