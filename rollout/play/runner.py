"""Plays episodes on one browser or device. It knows nothing of Ray."""

import math
import random
import re
import time
from dataclasses import replace

from rollout.backends.base import Access, Backend
from rollout.backends.registry import BackendType
from rollout.config.schema import EnvConfig
from rollout.core.errors import Cause, EpisodeFailure, FailureKind
from rollout.core.text import as_json
from rollout.core.types import (
    BrokenAttempt,
    Decision,
    Episode,
    EpisodeSpec,
    Failure,
    Platform,
    Position,
    Script,
    Step,
    StopReason,
    Transition,
)
from rollout.env.supervisor import Supervisor
from rollout.planning.plan import Plan
from rollout.play.compare import with_port_of
from rollout.play.failures import failure_of
from rollout.play.log import EpisodeLog
from rollout.play.recorder import EpisodeRecorder
from rollout.rewards.base import adopt
from rollout.store.spool import Spool
from rollout.store.staging import StepsFile

_BID = re.compile(r"^(\t*)\[\w+\] ", re.MULTILINE)


class Runner:
    """Plays one episode at a time. Each slot of an actor has one.

    Whoever chooses the actions calls `begin`, then `advance` or `take` for each, and `end`.
    """

    def __init__(self) -> None:
        self._supervisor: Supervisor | None = None
        self._settings: object = None
        self.log = EpisodeLog()
        self.access = Access()
        self._under_way = False
        self._spool = Spool("", None)
        self.recorder: EpisodeRecorder
        #: The monotonic time at which the episode's time is up.
        self.deadline = math.inf
        #: That of the attempt that has just ended, if it was large.
        self.steps_file: StepsFile | None = None

    @property
    def leaked_thread(self) -> bool:
        return self._supervisor is not None and self._supervisor.leaked_thread

    @property
    def is_warm(self) -> bool:
        return self._supervisor is not None and self._supervisor.has_backend

    @property
    def backend(self) -> Backend:
        return self._running.backend

    def warm(self, plan: Plan, backend: str) -> None:
        """Launch the back end ahead of its first episode."""
        task = next(each for each in plan.tasks.values() if each.entry.backend.name == backend)
        self._supervisor_for(task.entry.backend, task.config).launch()

    def begin(
        self,
        plan: Plan,
        spec: EpisodeSpec,
        recorded_steps: int | None = None,
        is_repeat: bool = False,
    ) -> Transition:
        """Reset, and follow the episode's script if it has one.

        A replay ends after its `recorded_steps`. See `Access` for `is_repeat`.
        """
        task, spec = plan.task(spec.task_id), plan.filled_in(spec)
        adopt(plan.reward_classes)
        self._spool.discard()
        self._spool, episode = Spool(spec.episode_id, plan.staging), Episode.of(spec)
        self.recorder, self._under_way = EpisodeRecorder(episode, self._spool), True
        self.deadline, self._broke_in_policy = math.inf, False
        episode.backend = task.entry.backend.name
        kwargs = {**task.kwargs, **spec.task_kwargs, **({"row": spec.row} if spec.row else {})}
        config = task.config
        supervisor = self._supervisor_for(task.entry.backend, config)
        supervisor.finish()
        if spec.site_fault:
            raise EpisodeFailure(FailureKind.SITE, spec.site_fault, Cause.MACHINE)
        supervisor.launch()  # a boot is not the episode's time
        read_only = spec.read_only or {}
        leased = set((spec.sites or {}).values()) - read_only.keys()
        # Whoever asks for a replay means the task's own server to be used again, but no live site.
        is_replay = recorded_steps is not None
        self.access = Access(read_only, leased, is_repeat or is_replay, is_replay and not spec.row)
        supervisor.backend.access = self.access
        episode.started_at, self._started = time.time(), time.monotonic()
        first = supervisor.reset(task.entry, spec.seed, kwargs, config, spec.sites)
        self._platform = supervisor.backend.episode_settings.platform
        self._started += supervisor.waited_s
        episode.reset_s = time.monotonic() - self._started
        self.recorder.note_first(first)
        assert supervisor.rules
        supervisor.rules.max_steps = spec.max_steps or config.max_steps
        supervisor.rules.recorded_steps = recorded_steps
        supervisor.rules.is_stored = plan.config.output is not None
        if spec.script:
            self.follow(spec.script)
        started = time.monotonic() if spec.script else self._started
        self.deadline = supervisor.rules.deadline = started + config.limits.episode_s
        return self.recorder.last

    def advance(self, answer: object, policy_version: int | None = None) -> Transition:
        """`answer` is an action, or anything else that a policy may return."""
        recorder = self.recorder
        version = recorder.episode.policy_version if policy_version is None else policy_version
        recorder.row.policy_version = version
        return self.take(recorder.decision_sent(answer))

    def discount(self, seconds: float) -> None:
        """Take a pause off the episode's clocks, as far as it came after the last observation."""
        seconds = min(seconds, time.monotonic() - self.recorder.observed_at)
        if seconds and (rules := self._running.rules):
            rules.discount(seconds)
            self.deadline = rules.deadline

    def take(self, decision: Decision) -> Transition:
        """`decision` has been through the recorder's `decision_of`."""
        recorder, started = self.recorder, time.monotonic()
        recorder.note_decision(decision)
        result = self._running.step(decision.action)
        rules, waited_s = self._running.rules, self._running.waited_s
        assert rules
        self.deadline += waited_s
        recorder.episode.env_s += time.monotonic() - started - waited_s
        recorder.note_step(
            result, rules, {"queue": waited_s, "model": started - recorder.observed_at}
        )
        return result

    def look_again(self) -> None:
        """Renews the observation with no step, since an agent has changed the page by itself."""
        assert self._running.rules, "no episode"
        try:
            self.recorder.note_look(self._running.look(self._running.rules.config.observation))
        except EpisodeFailure:
            self.recorder.note_decision(Decision("noop(0)"))  # a break with no action is retried
            raise

    def cut_short(self, reason: StopReason, words: str) -> None:
        """Makes the next step the last."""
        assert self._running.rules, "no episode"
        self._running.rules.cut_short = self.recorder.cut_short = reason, words

    def break_in_policy(self) -> None:
        self._broke_in_policy = True
        self._tear_down()

    def position(self) -> Position:
        rules, steps = self._running.rules, self.recorder.episode.steps
        assert rules, "no episode"
        # Afresh, since the page may have moved on, and with the tree even if nobody asked for it.
        seen = self._running.look({"axtree", *rules.config.observation} - {"dom"})
        tree = seen["axtree_txt"]
        if "axtree" not in rules.config.observation:  # its bids then depend on when it was read
            tree = _BID.sub(r"\1", tree)
        page_time, slipped = rules.backend.virtual_time()
        state = {
            "page time": page_time,
            "history": "".join(
                f"{'failed' if x.action_error else 'worked'}, reward {x.reward}: {x.action!r}\n"
                for x in steps
            ),
            "end": self.recorder.last.over,
            "goal": self.recorder.episode.goal,
            "url": seen["url"],
            "tabs": as_json(seen.get("open_pages_urls")),
            "tree": tree,
            "chat": as_json([(x["role"], x["message"]) for x in rules.chat.messages]),
            "task_info": as_json(self.recorder.last.info["task_info"]),
            "screenshot": (picture := seen.get("screenshot")) and picture.encoded(),
        }
        script = self.recorder.script()
        return Position(script, state, getattr(rules.task, "forkable", False), slipped)

    def follow(self, script: Script) -> None:
        """Take recorded actions. How long they take this time does not end the episode."""
        rules = self._running.rules
        assert rules
        for number, action in enumerate(script.actions, 1):
            if self.recorder.last.over:
                return
            is_late = script.runs_out_of_time and number == len(script.actions)
            rules.deadline = -math.inf if is_late else math.inf
            if script.cut_short and number == len(script.actions):
                self.cut_short(*script.cut_short)
            if script.pause_s:
                time.sleep(random.uniform(0, script.pause_s))
            moved = with_port_of(self.recorder.first_url, script.first_url, action)
            self.advance(action if moved == action else moved)  # a `Cheat` has to stay one

    @property
    def platform(self) -> Platform:
        """That of the latest episode."""
        return self._platform

    def steps_so_far(self) -> list[Step]:
        return self.recorder.steps_so_far()

    def take_broken(self) -> BrokenAttempt | None:
        """After an error: what there is of the attempt under way."""
        if not self._under_way:
            return None
        self._under_way = False
        episode = replace(self.recorder.episode, steps=self.steps_so_far(), log=self.log.take())
        episode.duration_s = time.time() - episode.started_at if episode.started_at else 0.0
        is_late = time.monotonic() > self.deadline
        try:
            self.steps_file = self._spool.finish(episode.steps, is_whole=False)
        except EpisodeFailure:
            return None
        return BrokenAttempt(episode, self.recorder.script(is_late), self._broke_in_policy)

    def abandon(self) -> None:
        self._under_way = False
        self._spool.discard()
        self._tear_down()
        self.log.take()

    def end(self) -> Episode:
        """Tear down, and give the episode as far as it went."""
        episode, self._under_way = self.recorder.episode, False
        if failure := self._tear_down():  # the score stands, or this would be a way to void it
            episode.failures.append(failure)
        self.steps_file = self.recorder.finish()
        episode.duration_s = time.monotonic() - self._started
        episode.log = self.log.take()
        return episode

    def abort(self) -> None:
        """From any thread."""
        if self._supervisor:
            self._supervisor.abort()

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
            self._supervisor = Supervisor(lambda: self._build(backend, config))
            self._settings = settings
        return self._supervisor

    def _build(self, backend: BackendType, config: EnvConfig) -> Backend:
        built = backend.build(config)
        built.log = self.log.add
        return built

    def _tear_down(self) -> Failure | None:
        try:
            if self._supervisor:
                self._supervisor.finish()
        except EpisodeFailure as error:
            return failure_of(error)
        return None
