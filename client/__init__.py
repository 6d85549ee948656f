"""The light client of gui-rollout: a server's pool, conversations, and the trainers' adapters."""

from rollout.client.pool import RemotePool
from rollout.errors import ConfigError, EpisodeFailure
from rollout.models.formats.base import ReplyFormat
from rollout.policies.conversation import Conversation
from rollout.types import Decision, Episode, Group, ModelCall, Step

__all__ = [
    "ConfigError",
    "Conversation",
    "Decision",
    "Episode",
    "EpisodeFailure",
    "Group",
    "ModelCall",
    "RemotePool",
    "ReplyFormat",
    "Step",
]
