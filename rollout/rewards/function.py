"""The weighted sum of reward components."""

import math
from collections.abc import Mapping
from typing import Any, SupportsFloat

from rollout.config.schema import RewardConfig
from rollout.config.validation import validate
from rollout.core.errors import ConfigError, EpisodeFailure, FailureKind, locate
from rollout.rewards.base import AbstractReward, AgentHistoryItem
from rollout.rewards.facts import MissingFact


class RewardFunction:
    """The weighted sum of an episode's reward components."""

    def __init__(self) -> None:
        self.reward_components: list[tuple[AbstractReward, float]] = []
        self.current_reward = 0.0
        self.total_reward = 0.0
        #: What each component added to `current_reward`, weight included.
        self.current_components: dict[str, float] = {}
        self._names: list[str] = []

    @classmethod
    def from_config(cls, config: Mapping[str, Any] | RewardConfig) -> "RewardFunction":
        if not isinstance(config, RewardConfig):
            config = validate(RewardConfig, dict(config))
        function = cls()
        for each in config.model_copy(deep=True).reward_components:
            component = AbstractReward.from_config({**each.options, "type": each.type})
            function.register_component(component, each.weight, each.name)
        return function

    def register_component(
        self, component: AbstractReward, weight: float = 1.0, name: str | None = None
    ) -> None:
        """Add a component. It is recorded under `name`, or its type: `x`, then `x#2`, and so on.

        Its value counts `weight` times.
        """
        stem = unique = name or component.config.type or type(component).__name__
        count = 1
        while unique in self._names:
            count += 1
            unique = f"{stem}#{count}"
        self._names.append(unique)
        self.reward_components.append((component, weight))

    def update(self, state: dict[str, Any], last_action_response: AgentHistoryItem) -> float:
        """Score one step. A component that raises, or gives no finite number, fails the episode.

        `state` and `last_action_response` go to each component's `calculate`.
        """
        parts, missing = {}, []
        for name, (component, weight) in zip(self._names, self.reward_components, strict=True):
            try:
                value = component.calculate(state, last_action_response)
            except MissingFact as fact:
                missing.append(f"'{name}' reads `{fact}`")
                continue
            except (EpisodeFailure, ConfigError):
                raise
            except (Exception, SystemExit) as error:
                cause = f"reward '{name}' raised {locate(error)}"
                raise EpisodeFailure(FailureKind.REWARD, cause) from error
            parts[name] = weight * finite_reward(value, f"reward '{name}'")
        if missing:
            raise MissingFact("; ".join(missing))
        self.current_components = parts
        self.current_reward = finite_reward(sum(parts.values()), "the weighted sum")
        self.total_reward += self.current_reward
        last_action_response.reward = self.current_reward
        return self.current_reward


def finite_reward(value: object, source: str) -> float:
    if not isinstance(value, SupportsFloat) or not math.isfinite(value):
        raise EpisodeFailure(
            FailureKind.REWARD, f"{source} gave {value!r:.80}, not a finite number"
        )
    return float(value)
