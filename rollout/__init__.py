"""A rollout engine for browser and Android agents. Importing it loads neither Ray nor torch."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from rollout.api.run import run
from rollout.backends.registry import register_backend
from rollout.core.errors import ActionError, ConfigError, EpisodeFailure, ForkError, RunAborted
from rollout.core.types import ChatMessages, Decision, Episode, Group, ModelCall, Step, Verdict
from rollout.models.conversation import Conversation
from rollout.models.formats.base import ReplyFormat
from rollout.rewards.base import AbstractReward, AgentHistoryItem
from rollout.rewards.facts import Ending
from rollout.rewards.function import RewardFunction
from rollout.suites import browsergym as _browsergym  # noqa: F401
from rollout.suites import miniwob as _miniwob  # noqa: F401
from rollout.suites.lookup import register_android_task
from rollout.tasks.apps.app import App, AppCopy
from rollout.tasks.base import AbstractAndroidTask, AbstractBrowserTask
from rollout.tasks.datasets.answers import first_answer, is_same_answer
from rollout.tasks.registry import register_task
from rollout.tasks.suite import Suite

if _TYPE_CHECKING:
    from rollout.api.pool import Pool
    from rollout.backends.browser.observing.flatten import (
        flatten_axtree_to_str,
        flatten_dom_to_str,
        prune_html,
    )
    from rollout.pool.session import Session
    from rollout.remote.pool import RemotePool


def __getattr__(name: str) -> object:
    # These are slow to load, so they are imported at their first use.
    if name == "Pool":
        return _import_module("rollout.api.pool").Pool
    if name == "Session":
        return _import_module("rollout.pool.session").Session
    if name == "RemotePool":
        return _import_module("rollout.remote.pool").RemotePool
    if name in ("flatten_axtree_to_str", "flatten_dom_to_str", "prune_html"):
        return getattr(_import_module("rollout.backends.browser.observing.flatten"), name)
    if name == "rllib":
        return _import_module("rollout.rllib")
    raise AttributeError(f"module 'rollout' has no attribute '{name}'")


__all__ = [
    "AbstractAndroidTask",
    "AbstractBrowserTask",
    "AbstractReward",
    "ActionError",
    "AgentHistoryItem",
    "App",
    "AppCopy",
    "ChatMessages",
    "ConfigError",
    "Conversation",
    "Decision",
    "Ending",
    "Episode",
    "EpisodeFailure",
    "ForkError",
    "Group",
    "ModelCall",
    "Pool",
    "RemotePool",
    "ReplyFormat",
    "RewardFunction",
    "RunAborted",
    "Session",
    "Step",
    "Suite",
    "Verdict",
    "first_answer",
    "flatten_axtree_to_str",
    "flatten_dom_to_str",
    "is_same_answer",
    "prune_html",
    "register_android_task",
    "register_backend",
    "register_task",
    "run",
]
