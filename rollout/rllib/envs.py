"""Tasks as numeric environments that RLlib and Tune know by name."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from ray import tune

from rollout.cluster.scheduling.retries import RetryPolicy
from rollout.config.load import Merged, merge
from rollout.config.schema import RunConfig
from rollout.core.errors import Cause, EpisodeFailure
from rollout.core.types import BrokenAttempt, EpisodeSpec, Failure
from rollout.numeric import make_codec
from rollout.planning.plan import Plan, Source, make_plan
from rollout.play.failures import WorstReturn, as_broken, failure_of
from rollout.play.numeric import NumericPlay, NumericStep
from rollout.play.runner import Runner
from rollout.rewards.base import AbstractReward, adopt
from rollout.rllib import compat
from rollout.tasks import registry
from rollout.tasks.entry import TaskEntry

#: Training draws its seeds from here up, so that the seeds of `rollout run` are unseen.
FIRST_TRAINING_SEED = 1_000_000
#: Under this name Tune's registry carries users' tasks and rewards to the other processes.
_DEFINITIONS = "rollout-definitions"
_IMPORTING_PROCESS = os.getpid()
#: What `episodes_per_actor: auto` means here. With no model to wait for, CPU is the limit.
_AUTO_SLOTS = 4


def register_envs() -> None:
    """Make `rollout/<task id>` known to RLlib and Tune, for every task registered so far.

    RLlib's own runner steps these in lockstep. After a fault of the machine it plays the episode
    again up to that step, and raises if that leads elsewhere. Under Tune, its browsers run in the
    trial's workers.

    It also changes two things in RLlib, for `rollout/` environments alone:

    - RLlib throws away a batch that outlasts `sample_timeout_s`, as one of the default size does on
      real browsers. `AlgorithmConfig.environment` is wrapped to lift the default timeouts.
    - When RLlib sends weights, it skips a runner that is still busy with its last message, as
      happens after a restore. `EnvRunnerGroup` is patched to wait for that runner, for up to
      `env_runner_health_probe_timeout_s`, and then to warn.
    """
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

    def plan(self, env_config: Mapping[str, Any], envs: int | None = None) -> Plan:
        """`envs` is how many episodes each back end needs room for, whatever the config says."""
        # RLlib's async vector mode forks. Its children inherit the definitions, and a call to
        # Ray would hang them.
        if os.getpid() == _IMPORTING_PROCESS:
            compat.registered_env(_DEFINITIONS)()
        merged = merge([{"tasks": [self.task_id], "output": None}, dict(env_config)])

        def planned(source: Merged) -> Plan:
            config = source.resolve(RunConfig)
            config.observation = [make_codec(config.numeric).needs]
            config.browser = config.browser.for_checkpoints()
            return make_plan(config, lambda x: f"env_config: {source.place(x)}", with_policy=False)

        plan = planned(merged)
        if not envs:
            return plan
        is_auto = plan.config.browser.episodes_per_actor == "auto"
        counts = {"browser.episodes_per_actor": _AUTO_SLOTS} if is_auto else {}
        for backend in plan.backends.values():
            slots = backend.needs(plan.config).slots or _AUTO_SLOTS
            counts[f"{backend.config_key}.actors"] = math.ceil(envs / slots)
        return planned(merged.with_values(counts))


def draw_spec(plan: Plan, source: Source, random: np.random.Generator) -> EpisodeSpec:
    if "seeds" in plan.config.model_fields_set:
        seed = plan.config.seed_list[int(random.integers(len(plan.config.seed_list)))]
    else:
        seed = int(random.integers(FIRST_TRAINING_SEED, 2**31))
    task_id = source.ids[int(random.integers(len(source.ids))) if len(source.ids) > 1 else 0]
    return EpisodeSpec(task_id, seed, source.kwargs)


class NumericEnv(gym.Env[NDArray[np.float32], np.int64]):
    """For RLlib's own runner, which cannot drop one broken episode. So after a broken step the
    same actions are taken again. If they break it again, the episode ends as one that broke its
    environment; if they lead elsewhere, the step raises."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._runners = {backend: Runner() for backend in plan.backends}
        self._retries = RetryPolicy(plan.config.limits.retries)
        self._worst = WorstReturn()
        codec = make_codec(plan.config.numeric)
        self.observation_space, self.action_space = codec.observation_space, codec.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        super().reset(seed=seed)
        plan = self._plan
        spec = draw_spec(
            plan, plan.sources[self.np_random.integers(len(plan.sources))], self.np_random
        )
        self._runner = self._runners[plan.backend_of(spec.task_id).name]
        self._play = NumericPlay(self._runner, plan, spec)
        self._taken: list[int] = []
        failures = []
        while True:
            try:
                self._last = self._play.reset()
                return self._last.array, self._last.info
            except EpisodeFailure as error:
                failures.append(Failure(error.kind, error.message))
                if not self._retries.allows(failures):
                    raise

    def step(
        self, action: np.int64
    ) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        try:
            last = self._play.step(int(action))
        except EpisodeFailure as error:
            last = self._step_again(int(action), error)
        self._last = last
        self._taken.append(int(action))
        if self._play.episode:
            self._worst.note(self._play.episode)
        return last.array, last.reward, last.terminated, last.truncated, last.info

    def close(self) -> None:
        for runner in self._runners.values():
            runner.close()

    def _step_again(self, index: int, first: EpisodeFailure) -> NumericStep:
        tries, broken = 0, self._runner.take_broken()
        assert broken
        while self._retries.allows_diagnosis(tries):
            tries, again = tries + 1, None
            try:
                again = self._play.step(index) if self._return_to_last() else None
            except EpisodeFailure as error:
                if Cause.MACHINE not in (first.cause, error.cause):
                    return self._end_as_broken(broken, error)
                first = error
            if self._runner.access.has_withheld:
                if first.cause is Cause.MACHINE:
                    break
                return self._end_as_broken(broken, first)
            if again:
                self._runner.access.is_repeat = False  # the actions to come are new
                return again
        raise first

    def _return_to_last(self) -> bool:
        try:
            seen = self._play.reset(is_repeat=True)
            for earlier in self._taken:
                seen = self._play.step(earlier)
                if seen.terminated or seen.truncated:
                    return False
        except EpisodeFailure:
            return False
        return np.array_equal(seen.array, self._last.array)

    def _end_as_broken(self, broken: BrokenAttempt, error: EpisodeFailure) -> NumericStep:
        paid = self._plan.config.limits.broken_reward
        reward = self._worst.last_reward(as_broken(broken.episode, failure_of(error), paid))
        if reward is None:
            raise error
        return self._last.then_broken(reward)
