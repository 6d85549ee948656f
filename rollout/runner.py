"""Plays and records episodes on one browser or device. It knows nothing of Ray."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial

from rollout.config.schema import EnvConfig
from rollout.engine import Engine, locate
from rollout.episode import Episode, EpisodeSpec, Status, Step
from rollout.errors import ConfigError, EpisodeFailure, FailureKind
from rollout.factory import make_backend
from rollout.game import Transition
from rollout.plan import Plan
from rollout.policies.base import Briefing
from rollout.registry import BackendName
from rollout.rewards.base import adopt


class Runner:
    def __init__(self, backend: BackendName) -> None:
        self._backend = backend
        self._engine: Engine | None = None
        self._settings: object = None

    @property
    def leaked_thread(self) -> bool:
        return self._engine is not None and self._engine.leaked_thread

    def warm(self, plan: Plan) -> None:
        """Launch the back end ahead of its first episode."""
        task = next(each for each in plan.tasks.values() if each.entry.backend == self._backend)
        self._engine_for(task.config).launch()

    def play(self, plan: Plan, spec: EpisodeSpec) -> Episode:
        """One whole episode with the plan's policy. Raises EpisodeFailure if anything breaks."""
        assert plan.policy, "the plan has no policy"
        limit_s = plan.config.limits.episode_s
        last = self.begin(plan, spec)
        with self._policy_call():
            policy = plan.policy(Briefing(spec, self._backend, self._running.backend.action_set))
        while not last.over:
            if time.monotonic() - self._started > limit_s:
                self._running.finish()
                raise EpisodeFailure(
                    FailureKind.TIMEOUT, f"the episode took more than {limit_s:g} s"
                )
            with self._policy_call():
                action = policy.act(last.observation, self._row)
            last = self.advance(action)
        return self.end()

    def begin(self, plan: Plan, spec: EpisodeSpec) -> Transition:
        task = plan.tasks[spec.task_id]
        adopt(plan.reward_classes)
        self._episode = Episode.of(spec)
        self._episode.backend = self._backend
        self._episode.started_at, self._started = time.time(), time.monotonic()
        kwargs = {**task.kwargs, **spec.task_kwargs}
        first = self._engine_for(task.config).reset(task.entry, spec.seed, kwargs, task.config)
        self._episode.goal = storable(first.observation["goal"])
        self._episode.reset_s = time.monotonic() - self._started
        self._note(first)
        return first

    def advance(self, action: object) -> Transition:
        started = time.monotonic()
        result = self._running.step(action)
        self._episode.env_s += time.monotonic() - started
        row = self._row
        row.action = storable(str(action))
        row.action_error = storable(result.observation["last_action_error"])
        row.target_box = result.info["target_box"]
        row.reward, row.reward_components = result.reward, result.info["reward_components"]
        self._episode.steps.append(row)
        self._note(result)
        return result

    def end(self) -> Episode:
        """Tear down, and give the episode as far as it went."""
        self._running.finish()
        episode = self._episode
        episode.final = self._row
        episode.status = Status.TERMINATED if self._last.terminated else Status.TRUNCATED
        episode.success = self._last.info.get("success", False)
        episode.total_reward = sum((step.reward or 0.0 for step in episode.steps), 0.0)
        episode.duration_s = time.monotonic() - self._started
        return episode

    def close(self) -> None:
        if self._engine:
            self._engine.close()

    @property
    def _running(self) -> Engine:
        assert self._engine, "no episode has begun"
        return self._engine

    def _engine_for(self, config: EnvConfig) -> Engine:
        settings = (getattr(config, self._backend), config.limits)
        if self._engine is None or settings != self._settings:
            self.close()
            self._engine = Engine(partial(make_backend, self._backend, config))
            self._settings = settings
        return self._engine

    def _note(self, transition: Transition) -> None:
        observation = transition.observation
        picture = observation.get("screenshot")
        self._last = transition
        self._row = Step(
            step=len(self._episode.steps),
            url=observation["url"],
            axtree_txt=observation.get("axtree_txt"),
            screenshot=picture and picture.png(),
        )

    @contextlib.contextmanager
    def _policy_call(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except (Exception, SystemExit) as error:
            self._running.finish()
            if isinstance(error, EpisodeFailure | ConfigError):
                raise
            raise EpisodeFailure(FailureKind.POLICY, locate(error)) from error
        self._episode.policy_s += time.monotonic() - started


def storable(text: str) -> str:
    """Parquet takes only valid UTF-8, which half a surrogate pair is not."""
    return text.encode(errors="backslashreplace").decode()
