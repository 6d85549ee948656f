"""A rollout engine for browser and Android agents. Importing it loads neither Ray nor torch."""

from rollout import miniwob as _miniwob  # noqa: F401
from rollout.api import run
from rollout.episode import Episode, Step
from rollout.errors import ConfigError, EpisodeFailure, RunAborted
from rollout.registry import register_task
from rollout.rewards.base import AbstractReward, AgentHistoryItem
from rollout.rewards.function import RewardFunction
from rollout.task import AbstractBrowserTask

__all__ = [
    "AbstractBrowserTask",
    "AbstractReward",
    "AgentHistoryItem",
    "ConfigError",
    "Episode",
    "EpisodeFailure",
    "RewardFunction",
    "RunAborted",
    "Step",
    "register_task",
    "run",
]
