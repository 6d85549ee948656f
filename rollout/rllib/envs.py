"""Tasks as numeric environments that RLlib and Tune know by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from ray import tune

from rollout.config.load import merge
from rollout.config.schema import RunConfig, TaskChoice
from rollout.episodes.numeric import NumericPlay, NumericStep
from rollout.episodes.plan import Plan, make_plan
from rollout.episodes.runner import Runner
from rollout.errors import EpisodeFailure
from rollout.numeric import make_codec
from rollout.rewards.base import AbstractReward, adopt
from rollout.rllib import patches
from rollout.tasks import registry
from rollout.types import EpisodeSpec

#: Training draws its seeds from here up, so that the seeds of `rollout run` are unseen.
FIRST_TRAINING_SEED = 1_000_000


def register_envs() -> None:
    """Make `rollout/<task id>` known to RLlib and Tune, for every task registered so far."""
    entries = registry.entries()
    # What users have defined travels with each name, since other processes have not seen it.
    own_tasks = [each for each in entries if not each.id.startswith("miniwob.")]
    for entry in entries:
        creator = EnvCreator(entry.id, own_tasks, dict(AbstractReward._registry))
        tune.register_env(f"rollout/{entry.id}", creator)
    patches.lift_sampling_timeouts()


@dataclass
class EnvCreator:
    task_id: str
    own_tasks: list[registry.TaskEntry]
    rewards: dict[str, type[AbstractReward]]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Every algorithm unpickles its creator, also in a trial that never ran `register_envs`.
        vars(self).update(state)
        patches.never_skip_runners()

    def __call__(self, env_config: Mapping[str, Any]) -> "NumericEnv":
        return NumericEnv(self.plan(env_config))

    def plan(self, env_config: Mapping[str, Any], **fixed: Any) -> Plan:
        for entry in self.own_tasks:
            registry.add(entry)
        adopt(self.rewards)
        merged = merge([{"tasks": [self.task_id]}, dict(env_config), fixed])
        config = merged.resolve(RunConfig)
        config.observation = [make_codec(config.numeric).needs]
        return make_plan(config, lambda key: f"env_config: {merged.place(key)}", with_policy=False)


def draw_spec(plan: Plan, choice: TaskChoice, random: np.random.Generator) -> EpisodeSpec:
    if "seeds" in plan.config.model_fields_set:
        seed = plan.config.seed_list[int(random.integers(len(plan.config.seed_list)))]
    else:
        seed = int(random.integers(FIRST_TRAINING_SEED, 2**31))
    return EpisodeSpec(choice.id, seed, choice.kwargs)


class NumericEnv(gym.Env[NDArray[np.float32], np.int64]):
    """For RLlib's own runner, which cannot drop one broken episode. So a broken step is retried,
    by playing the episode again up to there; if that fails or leads elsewhere, it raises."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._runners = {backend: Runner(backend) for backend in plan.backends}
        codec = make_codec(plan.config.numeric)
        self.observation_space, self.action_space = codec.observation_space, codec.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        super().reset(seed=seed)
        plan = self._plan
        spec = draw_spec(
            plan, plan.choices[self.np_random.integers(len(plan.choices))], self.np_random
        )
        self._play = NumericPlay(self._runners[plan.tasks[spec.task_id].entry.backend], plan, spec)
        self._taken: list[int] = []
        self._last = self._attempt(self._play.reset, self._play.reset)
        return self._last.array, self._last.info

    def step(
        self, action: np.int64
    ) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        index = int(action)
        last = self._last = self._attempt(lambda: self._play.step(index), lambda: self._redo(index))
        self._taken.append(index)
        return last.array, last.reward, last.terminated, last.truncated, last.info

    def close(self) -> None:
        for runner in self._runners.values():
            runner.close()

    def _attempt(self, first: Any, again: Any) -> NumericStep:
        for attempt in [first] + [again] * self._plan.config.limits.retries:
            try:
                if outcome := attempt():
                    return outcome  # type: ignore[no-any-return]
            except EpisodeFailure as error:
                failure = error
        raise failure

    def _redo(self, index: int) -> NumericStep | None:
        seen = self._play.reset()
        for earlier in self._taken:
            seen = self._play.step(earlier)
            if seen.terminated or seen.truncated:
                return None
        return self._play.step(index) if np.array_equal(seen.array, self._last.array) else None
