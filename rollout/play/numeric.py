"""A runner's episodes, seen and played through a numeric form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rollout.core.types import Episode, EpisodeSpec, StopReason, Transition
from rollout.numeric import make_codec
from rollout.planning.plan import Plan
from rollout.play.runner import Runner


@dataclass
class NumericStep:
    array: NDArray[np.float32]
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]

    def then_broken(self, reward: float) -> "NumericStep":
        """The last step of an episode whose next action broke its environment."""
        info = {**self.info, "success": False, "stop_reason": StopReason.BROKE_ENVIRONMENT}
        return NumericStep(self.array, reward, True, False, info)


class NumericPlay:
    def __init__(self, runner: Runner, plan: Plan, spec: EpisodeSpec) -> None:
        self._runner, self._plan, self._spec = runner, plan, spec
        self._codec = make_codec(plan.config.numeric)
        #: The record, once the episode has ended.
        self.episode: Episode | None = None

    def reset(self, is_repeat: bool = False) -> NumericStep:
        self.episode = None
        return self._view(self._runner.begin(self._plan, self._spec, is_repeat=is_repeat))

    def step(self, index: int) -> NumericStep:
        transition = self._runner.advance(self._encoded.action(index))
        if transition.over:
            self.episode = self._runner.end()
        return self._view(transition)

    def _view(self, seen: Transition) -> NumericStep:
        spec = self._spec
        backend = self._plan.backend_of(spec.task_id).as_played(self._runner.platform)
        self._encoded = self._codec.encode(seen.observation, backend)
        info = {
            "task_id": spec.task_id,
            "seed": spec.seed,
            "success": seen.info.get("success", False),
            "stop_reason": seen.info.get("stop_reason"),
            "action": seen.observation["last_action"],
            "action_error": seen.observation["last_action_error"],
        }
        return NumericStep(self._encoded.array, seen.reward, seen.terminated, seen.truncated, info)
