"""An RLModule for the element form: it scores each element alike, and applies the mask."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from rollout.core.errors import ConfigError
from rollout.numeric.elements import SCREEN_ACTIONS, ElementCodec
from rollout.numeric.features import ELEMENT_FEATURES, PAIR_FEATURES

# Its probability is exactly 0. Minus infinity would make the entropy NaN.
_MASKED_LOGIT = -1e9


def _head(inputs: int, hidden: int, outputs: int) -> nn.Module:
    last = nn.Linear(hidden, outputs)
    nn.init.zeros_(last.weight)  # so that it starts out choosing evenly
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), last)


class _Network(nn.Module):
    def __init__(self, codec: ElementCodec, hidden: int) -> None:
        super().__init__()
        self.part_sizes, self.slots = list(codec.part_sizes), (codec.max_elements, codec.max_texts)
        self.embed = nn.Sequential(nn.Linear(ELEMENT_FEATURES + PAIR_FEATURES, hidden), nn.ReLU())
        self.activate = _head(2 * hidden, hidden, 1)
        self.type_text = _head(hidden + PAIR_FEATURES, hidden, 1)
        self.whole_screen = _head(hidden, hidden, len(SCREEN_ACTIONS))
        self.value = _head(hidden, hidden, 1)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The masked logits, and a summary of the screen."""
        count, texts = self.slots
        singles, pairs, mask = torch.split(observations.float(), self.part_sizes, dim=-1)
        singles = torch.unflatten(singles, -1, (count, ELEMENT_FEATURES))
        pairs = torch.unflatten(pairs, -1, (count, texts, PAIR_FEATURES))
        # Slots fill from the front, and most screens leave most of them empty.
        used = max(1, int(singles[..., 0].sum(-1).max()))
        singles, pairs = singles[..., :used, :], pairs[..., :used, :, :]
        elements = self.embed(torch.cat([singles, pairs.amax(-2)], -1)) * singles[..., :1]
        screen = elements.amax(-2)
        activating = self.activate(
            torch.cat([elements, screen.unsqueeze(-2).expand_as(elements)], -1)
        )
        repeated = elements.unsqueeze(-2).expand(*pairs.shape[:-1], -1)
        typing = self.type_text(torch.cat([repeated, pairs], -1)).squeeze(-1)
        scores = nn.functional.pad(torch.cat([activating, typing], -1), (0, 0, 0, count - used))
        logits = torch.cat([scores.flatten(-2), self.whole_screen(screen)], -1)
        return logits.masked_fill(mask == 0, _MASKED_LOGIT), screen


class ElementScorer(TorchRLModule, ValueFunctionAPI, TargetNetworkAPI):
    """For PPO, APPO, BC and MARWIL. `model_config` may set `hidden`, the width of its layers.

    It scores every element with one network, and applies the action mask. RLlib's default module
    ignores masks, so with that a masked action is an action error.
    """

    def setup(self) -> None:
        spaces: Any = self
        codec = ElementCodec.of_spaces(spaces.observation_space.shape, int(spaces.action_space.n))
        if codec is None:
            raise ConfigError("ElementScorer works on numeric.form=elements alone.")
        self.network = _Network(codec, spaces.model_config.get("hidden", 64))

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return {Columns.ACTION_DIST_INPUTS: self.network(batch[Columns.OBS])[0]}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        logits, screen = self.network(batch[Columns.OBS])
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.EMBEDDINGS: screen}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Any:
        screen = self.network(batch[Columns.OBS])[1] if embeddings is None else embeddings
        return self.network.value(screen).squeeze(-1)

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.network)

    def get_target_network_pairs(self) -> list[tuple[Any, Any]]:
        return [(self.network, self.target)]

    def forward_target(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self.target(batch[Columns.OBS])[0]}
