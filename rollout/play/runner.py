"""Plays and records episodes on one browser or device. It knows nothing of Ray."""

import contextlib
import math
import random
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rollout.backends.base import Access, Backend
from rollout.backends.registry import BackendType
from rollout.config.schema import EnvConfig
from rollout.core.decisions import pictures_of, plain_decision, with_pictures
from rollout.core.errors import Cause, ConfigError, EpisodeFailure, FailureKind, locate
from rollout.core.messages import OWN_SCREENSHOT, address_of, data_url, map_pictures, pictures_in
from rollout.core.text import as_json, storable
from rollout.core.types import (
    BrokenAttempt,
    Decision,
    Episode,
    EpisodeSpec,
    Failure,
    ModelCall,
    Platform,
    Position,
    Script,
    Step,
    Transition,
)
from rollout.env.supervisor import Supervisor
from rollout.planning.plan import Plan
from rollout.play.compare import with_port_of
from rollout.play.decider import Decider, cause_of
from rollout.play.failures import failure_of
from rollout.play.log import EpisodeLog
from rollout.play.record import note_ending, note_facts, note_score, stored_info
from rollout.play.weights import Weights
from rollout.rewards.base import adopt
from rollout.store.spool import Spool
from rollout.store.staging import StepsFile

_KNOWN_PICTURES = 128
_BID = re.compile(r"^(\t*)\[\w+\] ", re.MULTILINE)


class Runner:
    """Plays one episode at a time, and records its steps. Each slot of an actor has one.

    `play` takes a whole episode with the plan's policy. For a caller that chooses the actions
    itself there are `begin`, `advance` and `end`.
    """

    def __init__(self) -> None:
        self._supervisor: Supervisor | None = None
        self._settings: object = None
        self.log = EpisodeLog()
        self.access = Access()
        self._under_way = False
        #: As they were given. The steps hold them in a form that can be stored.
        self._actions: list[str] = []
        self._spool = Spool("", None)
        #: That of the attempt that has just ended, if it was large.
        self.steps_file: StepsFile | None = None

    @property
    def leaked_thread(self) -> bool:
        return self._supervisor is not None and self._supervisor.leaked_thread

    @property
    def is_warm(self) -> bool:
        return self._supervisor is not None and self._supervisor.has_backend

    def warm(self, plan: Plan, backend: str) -> None:
        """Launch the back end ahead of its first episode."""
        task = next(each for each in plan.tasks.values() if each.entry.backend.name == backend)
        self._supervisor_for(task.entry.backend, task.config).launch()

    def play(self, plan: Plan, spec: EpisodeSpec, weights: Weights | None = None) -> Episode:
        """One whole episode with the plan's policy. Raises EpisodeFailure if anything breaks."""
        if spec.script:
            self.begin(plan, spec, recorded_steps=len(spec.script.actions))
            return self.end()
        with contextlib.closing(Decider(plan, spec, weights or Weights())) as decider:
            last = self.begin(plan, spec)
            with self._policy_call():
                decider.start(self._running.backend.episode_settings)
            while not last.over:
                with self._policy_call():
                    answer = decider.decide(last.observation, self._row)
                    screenshot = last.observation.get("screenshot")
                    decision = plain_decision(answer, self._pictures, screenshot)
                self.discount(paused_s := decider.take_paused_s())
                self._episode.policy_s = max(0.0, self._episode.policy_s - paused_s)
                last = self._take(decision)
            return self.end()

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
        self._episode, self._actions, self._first_url = Episode.of(spec), [], ""
        self._row, self._under_way = Step(0), True
        self._spool.discard()
        self._spool = Spool(spec.episode_id, plan.staging)
        self._deadline, self._broke_in_policy = math.inf, False
        self._pictures: dict[str, str] = {}
        #: Those of a session's last step, which its next one gives by their addresses.
        self._sent: set[str] = set()
        self._known_messages = 0
        self._episode.backend = task.entry.backend.name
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
        self._episode.started_at, self._started = time.time(), time.monotonic()
        first = supervisor.reset(task.entry, spec.seed, kwargs, config, spec.sites)
        self._platform = supervisor.backend.episode_settings.platform
        self._episode.goal = storable(first.observation["goal"])
        self._started += supervisor.waited_s
        self._episode.reset_s = time.monotonic() - self._started
        self._episode.cold_start = first.info["cold_start"]
        self._note(first)
        self._first_url = first.observation["url"]
        self._first_info = first.info["task_info"]
        assert supervisor.rules
        supervisor.rules.max_steps = spec.max_steps or config.max_steps
        supervisor.rules.recorded_steps = recorded_steps
        supervisor.rules.is_stored = plan.config.output is not None
        if spec.script:
            self.follow(spec.script)
        started = time.monotonic() if spec.script else self._started
        self._deadline = supervisor.rules.deadline = started + config.limits.episode_s
        return self._last

    def advance(self, answer: object, policy_version: int | None = None) -> Transition:
        """`answer` is an action, or anything else that a policy may return."""
        version = self._episode.policy_version if policy_version is None else policy_version
        self._row.policy_version = version
        sent = {address_of(url): url for url in self._sent}
        decision = with_pictures(plain_decision(answer, {}), lambda url: sent.get(url, url))
        self._sent = set(pictures_of(decision))
        return self._take(plain_decision(decision, self._pictures))

    def discount(self, seconds: float) -> None:
        """Take a pause off the episode's clocks, as far as it came after the last observation."""
        seconds = min(seconds, time.monotonic() - self._observed_at)
        if seconds and (rules := self._running.rules):
            rules.discount(seconds)
            self._deadline = rules.deadline

    def _take(self, decision: Decision) -> Transition:
        row, action, started = self._row, decision.action, time.monotonic()
        row.action, row.policy_info = storable(str(action)), stored_info(decision.info)
        if decision.calls:
            self._note_calls(decision.calls)
        self._actions.append(action if isinstance(action, str) else "")  # an error either way
        result = self._running.step(action)
        rules, waited_s = self._running.rules, self._running.waited_s
        assert rules
        self._deadline += waited_s
        self._episode.env_s += time.monotonic() - started - waited_s
        facts, score = rules.last
        note_facts(row, facts, self._known_messages)
        note_score(row, score)
        self._known_messages = len(rules.chat.messages)
        waits = {"queue": waited_s, "model": started - self._observed_at}
        row.timings = waits | result.info["timings"]
        row.target_box, row.targets = result.info["target_box"], result.info["targets"]
        self._episode.steps.append(row)
        self._note(result)
        self._spool.take(self._episode.steps)
        shown = len(pictures_of(decision))
        for url in list(self._pictures)[: -(_KNOWN_PICTURES + 2 * shown)]:
            del self._pictures[url]
        return result

    def position(self) -> Position:
        rules, steps = self._running.rules, self._episode.steps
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
            "end": self._last.over,
            "goal": self._episode.goal,
            "url": seen["url"],
            "tabs": as_json(seen.get("open_pages_urls")),
            "tree": tree,
            "chat": as_json([(x["role"], x["message"]) for x in rules.chat.messages]),
            "task_info": as_json(self._last.info["task_info"]),
            "screenshot": (picture := seen.get("screenshot")) and picture.encoded(),
        }
        script = Script(tuple(self._actions), self._first_url)
        return Position(script, state, getattr(rules.task, "forkable", False), slipped)

    def follow(self, script: Script) -> None:
        """Take recorded actions. How long they take this time does not end the episode."""
        rules = self._running.rules
        assert rules
        for number, action in enumerate(script.actions, 1):
            if self._last.over:
                return
            is_late = script.runs_out_of_time and number == len(script.actions)
            rules.deadline = -math.inf if is_late else math.inf
            if script.pause_s:
                time.sleep(random.uniform(0, script.pause_s))
            moved = with_port_of(self._first_url, script.first_url, action)
            self.advance(action if moved == action else moved)  # a `Cheat` has to stay one

    @property
    def platform(self) -> Platform:
        """That of the latest episode."""
        return self._platform

    def steps_so_far(self) -> list[Step]:
        """The last has the newest observation, and an action only if that broke."""
        return [*self._episode.steps, self._row] if self._row.url is not None else []

    def take_broken(self) -> BrokenAttempt | None:
        """After an error: what there is of the attempt under way."""
        if not self._under_way:
            return None
        self._under_way = False
        episode = replace(self._episode, steps=self.steps_so_far(), log=self.log.take())
        episode.duration_s = time.time() - episode.started_at if episode.started_at else 0.0
        is_late = time.monotonic() > self._deadline
        try:
            self.steps_file = self._spool.finish(episode.steps, is_whole=False)
        except EpisodeFailure:
            return None
        script = Script(tuple(self._actions), self._first_url, runs_out_of_time=is_late)
        return BrokenAttempt(episode, script, self._broke_in_policy)

    def abandon(self) -> None:
        self._under_way = False
        self._spool.discard()
        self._tear_down()
        self.log.take()

    def end(self) -> Episode:
        """Tear down, and give the episode as far as it went."""
        episode, self._under_way = self._episode, False
        if failure := self._tear_down():  # the score stands, or this would be a way to void it
            episode.failures.append(failure)
        rows = [*episode.steps, self._row]
        self.steps_file = self._spool.finish(rows, is_whole=True)
        *episode.steps, episode.final = rows
        note_ending(
            episode, self._last.info.get("stop_reason"), self._last.info.get("success", False)
        )
        episode.duration_s = time.monotonic() - self._started
        episode.log = self.log.take()
        first, last = self._first_info, self._last.info["task_info"]
        both = isinstance(first, dict) and isinstance(last, dict)
        episode.task_info = stored_info(first | last if both else last)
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

    def _note(self, transition: Transition) -> None:
        observation = transition.observation
        picture, episode = observation.get("screenshot"), self._episode
        place = {"episode_id": episode.episode_id, "task_id": episode.task_id, "seed": episode.seed}
        observation.update(place, step=len(episode.steps))
        self._last, self._observed_at = transition, time.monotonic()
        self._row = Step(
            step=len(self._episode.steps),
            url=observation["url"],
            axtree_txt=observation.get("axtree_txt"),
            screenshot=picture and picture.encoded(),
        )

    def _note_calls(self, calls: Sequence[ModelCall]) -> None:
        """The step's own columns describe the last one."""
        row, last = self._row, calls[-1]
        goal = pictures_in(list(self._last.observation["goal_object"]))
        own = row.screenshot and data_url(row.screenshot)

        def name(url: str) -> str:
            return OWN_SCREENSHOT if url == own else url if url in goal else address_of(url)

        row.model_calls, row.response, row.logprobs = calls, last.response, last.logprobs
        row.messages = as_json(map_pictures(last.messages, name)) if last.messages else None
        row.prompt_token_ids, row.response_token_ids = (
            last.prompt_token_ids,
            last.response_token_ids,
        )

    @contextlib.contextmanager
    def _policy_call(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except (Exception, SystemExit) as error:
            self._broke_in_policy = True
            self._tear_down()
            if isinstance(error, EpisodeFailure | ConfigError):
                raise
            raise EpisodeFailure(FailureKind.POLICY, locate(error), cause_of(error)) from error
        self._episode.policy_s += time.monotonic() - started
