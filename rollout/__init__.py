"""A rollout engine for browser and Android agents. Importing it loads neither Ray nor torch."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from rollout import miniwob as _miniwob  # noqa: F401
from rollout.api import run
from rollout.catalogue import register_android_task
from rollout.episode import Episode, Step
from rollout.errors import ConfigError, EpisodeFailure, ForkError, RunAborted
from rollout.groups import Group
from rollout.registry import register_task
from rollout.rewards.base import AbstractReward, AgentHistoryItem
from rollout.rewards.function import RewardFunction
from rollout.task import AbstractAndroidTask, AbstractBrowserTask

if _TYPE_CHECKING:
    from rollout.pool import Pool
    from rollout.session import Session


def __getattr__(name: str) -> object:
    # These load Ray, so they are imported at their first use.
    if name in ("Pool", "Session"):
        return getattr(_import_module("rollout.pool"), name)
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
    "ForkError",
    "Group",
    "Pool",
    "RewardFunction",
    "RunAborted",
    "Session",
    "Step",
    "register_android_task",
    "register_task",
    "run",
]
