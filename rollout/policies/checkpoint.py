"""Plays the RLModule of an RLlib checkpoint."""

import pickle
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from ray import cloudpickle
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModule

from rollout.config.schema import RunConfig
from rollout.core.errors import ConfigError, describe
from rollout.core.types import Step
from rollout.numeric import make_codec
from rollout.numeric.codec import Codec
from rollout.policies.base import Policy, PolicyContext, PolicyFactory

_MODULE = "learner_group/learner/rl_module/default_policy"


def checkpoint_factory(config: RunConfig) -> PolicyFactory:
    """The module is read here and travels in the plan, so other nodes need not see the file."""
    if not config.policy.checkpoint:
        raise ConfigError("'rllib' needs policy.checkpoint: the output of `rollout train`.")
    given = Path(config.policy.checkpoint).expanduser().resolve()
    candidates = (given / "checkpoint" / _MODULE, given / _MODULE, given)
    folder = next((each for each in candidates if any(each.glob("module_state.*"))), None)
    if folder is None:
        raise ConfigError(f"there is no RLlib checkpoint in {config.policy.checkpoint}.")
    try:
        module: Any = RLModule.from_checkpoint(folder)
    except Exception as error:
        raise ConfigError(
            f"the checkpoint in {given} cannot be loaded: {describe(error)}"
        ) from None
    codec = make_codec(config.numeric)
    if (module.observation_space, module.action_space) != (
        codec.observation_space,
        codec.action_space,
    ):
        raise ConfigError(
            f"the checkpoint takes observations of shape {module.observation_space.shape} and has "
            f"{module.action_space}, but `numeric` gives {codec.observation_space.shape} and "
            f"{codec.action_space}. Set `numeric` as it was in training."
        )
    if module.is_stateful():
        raise ConfigError("a module with recurrent state cannot be played by `rollout run`.")
    if codec.needs not in config.observation:
        raise ConfigError(f"the checkpoint reads {codec.needs}. Add it to `observation`.")
    return partial(CheckpointPolicy, cloudpickle.dumps(module), codec, config.policy.explore)


@lru_cache(maxsize=4)
def _module(pickled: bytes) -> Any:
    torch.set_num_threads(1)
    return pickle.loads(pickled)


class CheckpointPolicy(Policy):
    def __init__(self, pickled: bytes, codec: Codec, explore: bool, context: PolicyContext) -> None:
        self._module, self._codec, self._explore = _module(pickled), codec, explore
        self._backend = context.backend.as_played(context.settings.platform)
        self._random = torch.Generator().manual_seed(
            hash((context.spec.seed, context.spec.group_index))
        )

    def act(self, observation: dict[str, Any], record: Step) -> object:
        encoded = self._codec.encode(observation, self._backend)
        outputs = self._module.forward_inference(
            {Columns.OBS: torch.from_numpy(encoded.array)[None]}
        )
        logits = outputs[Columns.ACTION_DIST_INPUTS][0]
        index = (
            torch.multinomial(logits.softmax(-1), 1, generator=self._random)
            if self._explore
            else logits.argmax()
        )
        return encoded.action(int(index))
