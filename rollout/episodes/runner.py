"""Plays and records episodes on one browser or device. It knows nothing of Ray."""

import contextlib
import random
import time
from collections.abc import Iterator
from functools import partial

from rollout.backends.registry import BackendType
from rollout.config.schema import EnvConfig
from rollout.env.supervisor import Supervisor
from rollout.episodes.compare import with_port_of
from rollout.episodes.plan import Plan
from rollout.errors import ConfigError, EpisodeFailure, FailureKind, locate
from rollout.policies.base import PolicyContext
from rollout.rewards.base import adopt
from rollout.text import as_json, storable
from rollout.types import Episode, EpisodeSpec, Position, Script, Status, Step, Transition


class Runner:
    """Plays one episode at a time, and records its steps. Each actor has one.

    `play` takes a whole episode with the plan's policy. For a caller that chooses the actions
    itself there are `begin`, `advance` and `end`.
    """

    def __init__(self) -> None:
        self._supervisor: Supervisor | None = None
        self._settings: object = None

    @property
    def leaked_thread(self) -> bool:
        return self._supervisor is not None and self._supervisor.leaked_thread

    def warm(self, plan: Plan, backend: str) -> None:
        """Launch the back end ahead of its first episode."""
        task = next(each for each in plan.tasks.values() if each.entry.backend.name == backend)
        self._supervisor_for(task.entry.backend, task.config).launch()

    def play(self, plan: Plan, spec: EpisodeSpec) -> Episode:
        """One whole episode with the plan's policy. Raises EpisodeFailure if anything breaks."""
        if spec.script:
            self.begin(plan, spec, max_steps=len(spec.script.actions))
            return self.end()
        assert plan.policy, "the plan has no policy"
        limit_s = plan.config.limits.episode_s
        last = self.begin(plan, spec)
        with self._policy_call():
            policy = plan.policy(
                PolicyContext(spec, plan.backend_of(spec.task_id), self._running.backend.action_set)
            )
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

    def begin(self, plan: Plan, spec: EpisodeSpec, max_steps: int | None = None) -> Transition:
        """Reset, and follow the episode's script if it has one."""
        task = plan.tasks[spec.task_id]
        adopt(plan.reward_classes)
        self._episode = Episode.of(spec)
        self._episode.backend = task.entry.backend.name
        kwargs = {**task.kwargs, **spec.task_kwargs}
        config = (
            task.config.model_copy(update={"max_steps": max_steps}) if max_steps else task.config
        )
        supervisor = self._supervisor_for(task.entry.backend, config)
        supervisor.finish()
        supervisor.launch()  # a boot is not the episode's time
        self._episode.started_at, self._started = time.time(), time.monotonic()
        first = supervisor.reset(task.entry, spec.seed, kwargs, config)
        self._episode.goal = storable(first.observation["goal"])
        self._episode.reset_s = time.monotonic() - self._started
        self._note(first)
        self._first_url = first.observation["url"]
        if spec.script:
            self._follow(spec.script)
        return self._last

    def advance(self, action: object) -> Transition:
        started = time.monotonic()
        result = self._running.step(action)
        self._episode.env_s += time.monotonic() - started
        row = self._row
        row.action = storable(str(action))
        row.action_error = storable(result.observation["last_action_error"])
        row.target_box = result.info["target_box"]
        row.reward, row.reward_components = result.reward, result.info["reward_components"]
        row.reward_info = as_json(info) if (info := result.info["reward_info"]) else None
        row.unrecorded = result.info.get("unrecorded")
        row.policy_version = self._episode.policy_version
        self._episode.steps.append(row)
        self._note(result)
        return result

    def position(self) -> Position:
        rules, steps = self._running.rules, self._episode.steps
        assert rules, "no episode"
        # Afresh, since the page may have moved on, and with the tree even if nobody asked for it.
        seen = self._running.look({"axtree", *rules.config.observation} - {"dom"})
        page_time, slipped = rules.backend.virtual_time()
        state = {
            "page time": page_time,
            "history": "".join(
                f"{'failed' if x.action_error else 'worked'}, reward {x.reward}: {x.action!r}\n"
                for x in steps
            ),
            "end": self._last.over,
            "goal": self._episode.goal,
            "url": seen["url"],
            "tabs": as_json(seen.get("open_pages_urls")),
            "tree": seen["axtree_txt"],
            "chat": as_json([(x["role"], x["message"]) for x in rules.chat.messages]),
            "task_info": as_json(self._last.info["task_info"]),
            "screenshot": (picture := seen.get("screenshot")) and picture.png(),
        }
        script = Script(tuple(step.action or "" for step in steps), self._first_url)
        return Position(script, state, getattr(rules.task, "forkable", False), slipped)

    def abandon(self) -> None:
        if self._supervisor:
            self._supervisor.finish()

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
        if self._supervisor:
            self._supervisor.close()

    @property
    def _running(self) -> Supervisor:
        assert self._supervisor, "no episode has begun"
        return self._supervisor

    def _supervisor_for(self, backend: BackendType, config: EnvConfig) -> Supervisor:
        settings = (backend.name, backend.settings(config), config.limits)
        if self._supervisor is None or settings != self._settings:
            self.close()
            self._supervisor = Supervisor(partial(backend.build, config))
            self._settings = settings
        return self._supervisor

    def _follow(self, script: Script) -> None:
        for action in script.actions:
            if self._last.over:
                return
            if script.pause_s:
                time.sleep(random.uniform(0, script.pause_s))
            moved = with_port_of(self._first_url, script.first_url, action)
            self.advance(action if moved == action else moved)  # a `Cheat` has to stay one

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
