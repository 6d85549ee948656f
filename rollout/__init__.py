"""A rollout engine for browser and Android agents. Importing it loads neither Ray nor torch."""

from importlib import import_module as _import_module

from rollout import miniwob as _miniwob  # noqa: F401
from rollout.api import run
from rollout.catalogue import register_android_task
from rollout.episode import Episode, Step
from rollout.errors import ConfigError, EpisodeFailure, RunAborted
from rollout.registry import register_task
from rollout.rewards.base import AbstractReward, AgentHistoryItem
from rollout.rewards.function import RewardFunction
from rollout.task import AbstractAndroidTask, AbstractBrowserTask


def __getattr__(name: str) -> object:
    # So that `rollout.rllib` works after a plain `import rollout`, without its cost until then.
    if name == "rllib":
        return _import_module("rollout.rllib")
    raise AttributeError(f"module 'rollout' has no attribute '{name}'")


__all__ = [
    "AbstractAndroidTask",
    "AbstractBrowserTask",
    "AbstractReward",
    "AgentHistoryItem",
    "ConfigError",
    "Episode",
    "EpisodeFailure",
    "RewardFunction",
    "RunAborted",
    "Step",
    "register_android_task",
    "register_task",
    "run",
]
