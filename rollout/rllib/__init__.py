"""RLlib support: registered environments, a sampler, and a module for the element form."""

from rollout.config.extras import require

require("rllib")

from rollout.rllib.envs import register_envs  # noqa: E402
from rollout.rllib.module import ElementScorer  # noqa: E402
from rollout.rllib.sampler import Sampler  # noqa: E402

__all__ = ["ElementScorer", "Sampler", "register_envs"]
