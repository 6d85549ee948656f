"""What the runner needs of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rollout.actions.sets import ActionSet
from rollout.backends.registry import BackendType
from rollout.types import EpisodeSpec, Step


@dataclass(frozen=True)
class PolicyContext:
    """What a policy is told as its episode starts."""

    spec: EpisodeSpec
    backend: BackendType
    action_set: ActionSet


class Policy(ABC):
    """Built for each episode."""

    @abstractmethod
    def act(self, observation: dict[str, Any], record: Step) -> object:
        """The next action. The screenshot is still encoded; `record` is the row to be stored."""


PolicyFactory = Callable[[PolicyContext], Policy]
