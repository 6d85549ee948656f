"""What a numeric form provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rollout.backends.registry import BackendType
from rollout.config.schema import ObservationKind


@dataclass
class Encoded:
    array: NDArray[np.float32]
    #: The action text for each index; None where the index is masked.
    actions: Sequence[str | None]

    def action(self, index: int) -> str:
        # Text with no call in it, so that it shows as the agent's mistake.
        return self.actions[index] or f"masked action {index}"


class Codec(ABC):
    #: It reads only this kind of observation, beside `goal` and `last_action`.
    needs: ObservationKind
    observation_space: gym.spaces.Box
    action_space: "gym.spaces.Discrete[np.int64]"

    @abstractmethod
    def encode(self, observation: Mapping[str, Any], backend: BackendType) -> Encoded: ...

    @abstractmethod
    def index_of(self, encoded: Encoded, step: Mapping[str, Any]) -> int | None:
        """The index that stands for a stored step's action, if any does."""

    def allowed(self, array: NDArray[np.float32]) -> NDArray[np.intp]:
        return np.arange(int(self.action_space.n))
