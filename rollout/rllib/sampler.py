"""An env runner that steps whichever environments are ready, and batches inference over them."""

import logging
import math
import time
from typing import Any

import numpy as np
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core.columns import Columns
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.metrics import RLMODULE_INFERENCE_TIMER, WEIGHTS_SEQ_NO

from rollout.core.errors import ConfigError
from rollout.core.types import Failure, StopReason
from rollout.play.numeric import NumericStep
from rollout.rllib import compat
from rollout.rllib.actors import ActorEnvs, SubEnv
from rollout.rllib.envs import EnvCreator

logger = logging.getLogger("rollout")
_TICK_S = 0.2


class Sampler(compat.EnvRunner):
    """Give it as `env_runner_cls`. It runs `num_envs_per_env_runner` episodes at once.

    It steps whichever environments are ready, and batches inference over them. It retries a broken
    reset, and discards the rest of an episode after a broken step, although steps in earlier
    batches stay. It adds the metrics `success_rate`, `success_rate_of_all`, `num_episodes_failed`,
    `num_episodes_broke_environment` and `failures_by_kind`. Under a `sample_timeout_s` of your own,
    it hands in what it has.

    With `browser.episodes_per_actor=2` in `env_config`, it needs half as many browsers. If that
    config names an `output`, each sampler stores its episodes in a run folder of its own there,
    `sampler-<id>`. Each keeps its actors, also for evaluation, so Android needs `kvm` slots for all
    of them. Under Tune its actors reserve no CPU, and run outside the trial's placement group so
    that they can ask for `kvm`.
    """

    def make_env(self) -> None:
        config = self.config
        creator = compat.registered_env(config.env)
        if not isinstance(creator, EnvCreator):
            raise ConfigError(
                f"{config.env!r} is not one of our environments. Register the task, call "
                "rollout.rllib.register_envs(), and name it as 'rollout/<task id>'."
            )
        if self.env is not None:
            self.env.close()
        self.num_envs = count = config.num_envs_per_env_runner
        plan = creator.plan(config.env_config, envs=count)
        self.env = ActorEnvs(plan, count, self.runner_seed)
        self._connector_data: dict[str, Any] = {}
        self._random = np.random.default_rng(self.runner_seed)
        context = EnvContext(dict(config.env_config), self.worker_index or 0)
        self._notify("on_environment_created", env=self.env, env_context=context)

    def collect(
        self,
        explore: bool,
        num_timesteps: int | None = None,
        num_episodes: int | None = None,
        random_actions: bool = False,
        force_reset: bool = False,
    ) -> list[SingleAgentEpisode]:
        envs: ActorEnvs = self.env
        # Before anything else, since the first batch also pays for starting the coordinator.
        hand_in = self._hand_in_time() if num_episodes is None else math.inf
        afresh = force_reset or num_episodes is not None
        # Exactly as many as are asked for, or the quick episodes would be over-represented.
        envs.begin_batch(num_episodes, afresh)
        if afresh:
            self.earlier_chunks.clear()
        done: list[SingleAgentEpisode] = []
        steps = 0
        while (
            len(done) < num_episodes if num_episodes is not None else steps < (num_timesteps or 0)
        ):
            if time.monotonic() > hand_in:
                logger.warning("slow environments: %d of %d steps in time", steps, num_timesteps)
                break
            ready = []
            for sub_env, result in envs.collect(_TICK_S):
                if isinstance(result, Failure):
                    steps -= self._drop(sub_env, result)
                else:
                    steps += self._record(sub_env, result)
                    ready.append(sub_env)
            done += self._advance(ready, explore, random_actions) if ready else []
        chunks = [*done, *self._cut_unfinished()]
        self.count_sampled(steps, done)
        self._count_failed(0)
        return [chunk.to_numpy() if self.episodes_to_numpy else chunk for chunk in chunks]

    def _hand_in_time(self) -> float:
        """RLlib would throw a late batch away whole. Given a short one, it asks for more."""
        timeout_s = self.config.sample_timeout_s if self.worker_index else None
        return time.monotonic() + 0.7 * timeout_s if timeout_s else math.inf

    def _record(self, sub_env: SubEnv, result: NumericStep) -> int:
        """Returns the number of steps that this adds."""
        if sub_env.episode is None:
            spaces = {
                "observation_space": self.env.single_observation_space,
                "action_space": self.env.single_action_space,
            }
            sub_env.episode = SingleAgentEpisode(**spaces)
            self._notify_of("on_episode_created", sub_env)
            sub_env.episode.add_env_reset(result.array, result.info)
            return 0
        action, extras = sub_env.decision
        sub_env.episode.add_env_step(
            result.array,
            action,
            result.reward,
            result.info,
            terminated=result.terminated,
            truncated=result.truncated,
            extra_model_outputs=extras,
        )
        return 1

    def _drop(self, sub_env: SubEnv, failure: Failure) -> int:
        """Forget a broken episode. Returns the number of steps that go with it."""
        self._count_failed(1)
        self.metrics.log_value(("failures_by_kind", failure.kind.value), 1, reduce="lifetime_sum")
        if sub_env.episode is None:
            return 0
        self._log_rate("success_rate_of_all", False)
        self.earlier_chunks.pop(sub_env.episode.id_, None)
        return len(sub_env.episode)

    def _advance(
        self, sub_envs: list[SubEnv], explore: bool, at_random: bool
    ) -> list[SingleAgentEpisode]:
        """Send each sub_env its next action. Returns the episodes that have ended instead."""
        decisions = self._decide([sub_env.episode for sub_env in sub_envs], explore, at_random)
        done = []
        for sub_env, (for_env, *decision) in zip(sub_envs, decisions, strict=True):
            episode = sub_env.episode
            self._notify_of("on_episode_step" if episode.t else "on_episode_start", sub_env)
            if episode.is_done:
                earlier = self.earlier_chunks.get(episode.id_, [])
                self._notify_of("on_episode_end", sub_env, prev_episode_chunks=earlier)
                info = episode.get_infos(-1)
                self._log_rate("success_rate", info["success"])
                self._log_rate("success_rate_of_all", info["success"])
                broke = info["stop_reason"] is StopReason.BROKE_ENVIRONMENT
                self.metrics.log_value("num_episodes_broke_environment", int(broke), reduce="sum")
                done.append(episode)
            else:
                sub_env.decision = decision
                self.env.act(sub_env, int(for_env))
        return done

    def _decide(
        self, episodes: list[SingleAgentEpisode], explore: bool, at_random: bool
    ) -> list[tuple[Any, Any, dict[str, Any]]]:
        """For each episode: the action for the environment, the one to record, and extras."""
        version = {WEIGHTS_SEQ_NO: self.weights_version}
        if at_random or self.module is None:
            allowed = (self.env.codec.allowed(each.get_observations(-1)) for each in episodes)
            return [(action, action, dict(version)) for action in map(self._random.choice, allowed)]
        # Ended episodes go through too, since a connector may rewrite their last observation.
        shared: dict[str, Any] = {
            "rl_module": self.module,
            "episodes": episodes,
            "explore": explore,
            "shared_data": self._connector_data,
        }
        batch = self.to_module(batch={}, **shared)
        with self.metrics.log_time(RLMODULE_INFERENCE_TIMER):
            if explore:
                outputs = self.module.forward_exploration(
                    batch, t=self.num_env_steps_sampled_lifetime
                )
            else:
                outputs = self.module.forward_inference(batch)
        outputs = self.to_env(batch=outputs, **shared)
        actions = outputs.pop(Columns.ACTIONS)
        for_env = outputs.pop(Columns.ACTIONS_FOR_ENV, actions)
        return [
            (
                for_env[row],
                actions[row],
                {**{key: value[row] for key, value in outputs.items()}, **version},
            )
            for row in range(len(episodes))
        ]

    def _cut_unfinished(self) -> list[SingleAgentEpisode]:
        """Their actions stay in flight, so the environments work while the learner does."""
        chunks = []
        for sub_env in self.env.sub_envs.values():
            if (chunk := sub_env.episode) is not None and len(chunk):
                sub_env.episode = chunk.cut(
                    len_lookback_buffer=self.config.episode_lookback_horizon
                )
                self.earlier_chunks[chunk.id_].append(chunk)
                chunks.append(chunk)
        return chunks

    def _log_rate(self, name: str, holds: bool) -> None:
        window = self.config.metrics_num_episodes_for_smoothing
        self.metrics.log_value(name, float(holds), window=window)

    def _count_failed(self, count: int) -> None:
        self.metrics.log_value("num_episodes_failed", count, reduce="sum")
        self.metrics.log_value("num_episodes_failed_lifetime", count, reduce="lifetime_sum")

    def _notify_of(self, event: str, sub_env: SubEnv, **more: Any) -> None:
        self._notify(
            event,
            episode=sub_env.episode,
            env=self.env,
            rl_module=self.module,
            env_index=sub_env.index,
            **more,
        )

    def _notify(self, event: str, **details: Any) -> None:
        make_callback(
            event,
            callbacks_objects=self.callback_objects,
            callbacks_functions=getattr(self.config, f"callbacks_{event}"),
            kwargs={"env_runner": self, "metrics_logger": self.metrics, **details},
        )
