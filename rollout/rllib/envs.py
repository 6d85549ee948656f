"""Tasks as numeric environments that RLlib and Tune know by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from ray import tune

from rollout.cluster.retries import RetryPolicy
from rollout.config.load import Merged, merge
from rollout.config.schema import RunConfig, TaskChoice
from rollout.episodes.numeric import NumericPlay, NumericStep
from rollout.episodes.plan import Plan, make_plan
from rollout.episodes.runner import Runner
from rollout.errors import EpisodeFailure
from rollout.numeric import make_codec
from rollout.rewards.base import AbstractReward, adopt
from rollout.rllib import compat
from rollout.tasks import registry
from rollout.tasks.entry import TaskEntry
from rollout.types import EpisodeSpec, Failure

#: Training draws its seeds from here up, so that the seeds of `rollout run` are unseen.
FIRST_TRAINING_SEED = 1_000_000
#: Under this name Tune's registry carries users' tasks and rewards to the other processes.
_DEFINITIONS = "rollout-definitions"


def register_envs() -> None:
    """Make `rollout/<task id>` known to RLlib and Tune, for every task registered so far."""
    entries = registry.entries()
    own_tasks = [each for each in entries if not each.id.startswith("miniwob.")]
    tune.register_env(_DEFINITIONS, partial(_adopt, own_tasks, dict(AbstractReward._registry)))
    for entry in entries:
        tune.register_env(f"rollout/{entry.id}", EnvCreator(entry.id))
    compat.lift_sampling_timeouts()


def _adopt(tasks: list[TaskEntry], rewards: dict[str, type[AbstractReward]]) -> None:
    for entry in tasks:
        registry.add(entry)
    adopt(rewards)


@dataclass
class EnvCreator:
    task_id: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Every algorithm unpickles its creator, also in a trial that never ran `register_envs`.
        vars(self).update(state)
        compat.never_skip_runners()

    def __call__(self, env_config: Mapping[str, Any]) -> "NumericEnv":
        return NumericEnv(self.plan(env_config))

    def plan(self, env_config: Mapping[str, Any], actors: int | None = None) -> Plan:
        """`actors` is the count for each back end, whatever the config says."""
        compat.registered_env(_DEFINITIONS)()
        merged = merge([{"tasks": [self.task_id], "output": None}, dict(env_config)])

        def planned(source: Merged) -> Plan:
            config = source.resolve(RunConfig)
            config.observation = [make_codec(config.numeric).needs]
            return make_plan(config, lambda x: f"env_config: {source.place(x)}", with_policy=False)

        plan = planned(merged)
        counts = {f"{each.config_key}.actors": actors for each in plan.backends.values()}
        return planned(merged.with_values(counts)) if actors else plan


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
        self._runners = {backend: Runner() for backend in plan.backends}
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
        self._play = NumericPlay(self._runners[plan.backend_of(spec.task_id).name], plan, spec)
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

    def _attempt(
        self, first: Callable[[], NumericStep], again: Callable[[], NumericStep | None]
    ) -> NumericStep:
        policy, failures = RetryPolicy(self._plan.config.limits.retries), []
        attempt: Callable[[], NumericStep | None] = first
        while True:
            try:
                if outcome := attempt():
                    return outcome
            except EpisodeFailure as error:
                broken = error
            failures.append(Failure(broken.kind, broken.message))
            if not policy.allows(failures):
                raise broken
            attempt = again

    def _redo(self, index: int) -> NumericStep | None:
        seen = self._play.reset()
        for earlier in self._taken:
            seen = self._play.step(earlier)
            if seen.terminated or seen.truncated:
                return None
        return self._play.step(index) if np.array_equal(seen.array, self._last.array) else None
