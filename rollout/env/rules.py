"""One episode's rules: what a reset and a step do, on any back end."""

import contextlib
import copy
import math
import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from rollout.actions.sets import Chat, Cheat
from rollout.backends.base import Backend
from rollout.config.schema import EnvConfig
from rollout.core.errors import ActionError, ConfigError, EpisodeFailure, FailureKind
from rollout.core.types import Observation, StopReason, Transition
from rollout.rewards.facts import Ending, EndVerdict, Facts, StepFacts
from rollout.rewards.function import finite_reward
from rollout.rewards.scorer import Score, Scorer
from rollout.tasks.apps.episode import TaskApps

COMMON_KEYS = (
    "goal",
    "goal_object",
    "chat_messages",
    "last_action",
    "last_action_error",
    "elapsed_time",
)
# BrowserGym's chat opens with an assistant message, and its tasks count messages from there.
_GREETING = "Hello! What shall I do for you?"
_LONGEST_ERROR = 2000
_VERDICT = ("reward", "done", "message", "info")
_Calls = list[tuple[str, dict[str, Any]]]


class Rules:
    """Applies one episode's rules. It runs on the back end's thread, from `setup` to `teardown`.

    A step has two halves. `_act` and `_assess` do the action and gather its `StepFacts`, and the
    `Scorer` then turns those into a reward.
    """

    def __init__(self, task_id: str, task: Any, backend: Backend, config: EnvConfig) -> None:
        self.task_id, self.task, self.backend, self.config = task_id, task, backend, config
        self.chat, self.apps = Chat(), TaskApps(task)
        self.actions = backend.actions(self.chat)
        self._scorer = Scorer(config.reward_function)
        components = (each for each, _ in self._scorer.function.reward_components)
        self.step_s = config.limits.step_s + sum(each.allowance_s for each in components)
        self.steps = 0
        #: The episode is cut short after this many steps, or where a replay's record ends.
        self.max_steps: int | None = config.max_steps
        self.recorded_steps: int | None = None
        #: The step that ends after this monotonic time is the last.
        self.deadline = math.inf
        #: Once set, the next step is the last: for this reason, and with these words.
        self.cut_short: tuple[StopReason, str] | None = None
        #: Whether the steps are stored, so that facts are fetched that no reward reads today.
        self.is_stored = False
        #: The facts and the score of the last step.
        self.last: tuple[StepFacts, Score]
        self._timings: dict[str, float] = {}
        self._goal: list[dict[str, Any]] = []
        self._started = 0.0
        self._needs_teardown = False

    def begin(self) -> Transition:
        self.apps.start()
        self._needs_teardown = True
        goal, task_info = _unpack(self.backend.setup(self.task), "setup", ("goal", "info"))
        self._goal = _goal_parts(goal)
        self.chat.add_message("assistant", _GREETING)
        for part in self._goal:
            if part["type"] == "text":
                self.chat.add_message("user", part["text"])
            else:
                image = part["image_url"]
                self.chat.add_message(
                    "user_image", image if isinstance(image, str) else image["url"]
                )
        self._started = self.backend.now()
        info = {"task_info": task_info, "cold_start": self.backend.cold_start()}
        return Transition(self._observe("", ""), info)

    def step(self, action: object) -> Transition:
        with self.apps.watched():
            return self._step(action)

    def _step(self, action: object) -> Transition:
        self._timings, said = {}, len(self.chat.messages)
        self.steps += 1
        with self._timed("act"):
            calls, error = self._act(action)
        with self._timed("settle"):
            error = (self.backend.settle() or error)[:_LONGEST_ERROR]
            is_late = time.monotonic() > self.deadline
            # A task may end at any message. An oracle does its own waiting.
            has_spoken = self.actions.ending or len(self.chat.messages) > said
            may_end = has_spoken or is_late or self.cut_short or self.steps == self.max_steps
            if may_end and not isinstance(action, Cheat):
                self._await_pending()
        facts, backend_facts, truncation = self._assess(action, calls, error, is_late)
        with self._timed("reward"):
            score = self._scorer.score(facts)
        self.last = facts, score
        is_terminal = bool(score.stop_reason and score.stop_reason.is_terminal)
        info = {
            "task_info": score.task_info,
            "success": score.success,
            "reward_components": score.components,
            "reward_info": score.notes,
            "target_box": self.actions.target_box,
            "targets": self.actions.targets,
            "truncation": None if is_terminal else truncation,
            "stop_reason": score.stop_reason,
            "timings": self._timings,
            **backend_facts,
        }
        observation = facts.state["observation"]
        return Transition(observation, info, score.reward, is_terminal, bool(info["truncation"]))

    def discount(self, seconds: float) -> None:
        """Takes time during which the episode was held off its clocks."""
        self.deadline += seconds
        if self.backend.virtual_time()[0] is None:
            self._started += seconds

    def end(self) -> None:
        with contextlib.closing(self.apps):
            if self._needs_teardown:
                self._needs_teardown = False
                self.backend.before_teardown()
                if teardown := getattr(self.task, "teardown", None):
                    teardown()

    def _act(self, action: object) -> tuple[_Calls, str]:
        """Returns the action's calls, and its error if it has one."""
        self.actions.targets, self.actions.call = [], 0
        # The other half of the step's time is for settling and observing.
        self.actions.deadline = time.monotonic() + self.config.limits.step_s / 2
        if isinstance(action, Cheat):
            self.backend.cheat(self.task, self.chat.messages)
            return [("cheat", {})], ""
        calls = []
        try:
            calls = self.backend.action_set.parse(action)
            for index, (name, arguments) in enumerate(calls):
                self.actions.call = index
                if index:
                    self.actions.check_time_left(0)
                self.backend.perform(self.actions, name, arguments)
                if self.actions.ending:
                    break
        except ActionError as error:
            self.actions.break_off()
            return calls, str(error)
        return calls, ""

    def _assess(
        self, action: object, calls: _Calls, error: str, is_late: bool
    ) -> tuple[StepFacts, dict[str, Any], str | None]:
        """Returns the step's facts, the back end's own among them, and any limit in words."""
        with self._timed("validate"):
            verdict = self.backend.validate(self.task, self.chat.messages)
        reward, done, message, task_info = _unpack(verdict, "validate", _VERDICT)
        reward = finite_reward(reward, "the task's validate()")
        if message:
            self.chat.add_message("user", message)
        has_end_hook = hasattr(self.task, "validate_end")
        with self._timed("observe"):
            observation, backend_facts = (
                self._observe(str(action), error),
                self.backend.step_facts(),
            )
            values = {
                "backend": self.backend.name,
                "task_id": self.task_id,
                "goal": observation["goal"],
                "elapsed_time": float(observation["elapsed_time"][0]),
                "url": observation["url"],
                "judging": getattr(self.task, "judging", {}),
                "chat_messages": self.chat.messages,
                "observation": observation,
            }
            state = Facts(values | backend_facts, self.backend.costly_facts())
            if self.is_stored or has_end_hook:  # that hook may leave the page
                for name in self.backend.stored_facts(self.config.observation):
                    state.get(name)
        limit, truncation = self._limit_reached(action, is_late)
        facts = StepFacts(
            action=str(action),
            error=error,
            calls=calls,
            attempted=self.actions.call + 1,
            ending=self._own_ending(bool(done)) or limit,
            task_reward=reward,
            task_info=task_info,
            state=state,
            end_verdict=self._validate_end if has_end_hook else None,
        )
        return facts, backend_facts, truncation

    def _validate_end(self, stop_reason: StopReason) -> EndVerdict:
        self._await_pending()
        ending = Ending.of(stop_reason, self.chat.messages)
        hook = SimpleNamespace(validate=lambda *given: self.task.validate_end(*given, ending))
        # Through `validate`, so that the back end readies its handle as it does for that hook.
        verdict = self.backend.validate(hook, self.chat.messages)
        reward, info = _unpack(verdict, "validate_end", ("reward", "info"))
        return finite_reward(reward, "the task's validate_end()"), info

    def _await_pending(self) -> None:
        before = self.backend.now()
        self.backend.await_pending()
        self._started += self.backend.now() - before  # no reward charges for that wait

    def _own_ending(self, is_done: bool) -> StopReason | None:
        """Returns the ending that the task or the agent has chosen, if either has."""
        if is_done:
            return StopReason.TASK_DONE
        has_given_up = any(each["role"] == "infeasible" for each in self.chat.messages)
        if has_given_up and self.config.terminate_on_infeasible:
            return StopReason.INFEASIBLE
        return StopReason.AGENT_DONE if self.actions.ending == "success" else None

    def _limit_reached(self, action: object, is_late: bool) -> tuple[StopReason | None, str | None]:
        if self.cut_short:
            return self.cut_short
        if truncation := self.backend.truncation():
            return StopReason.TASK_LIMIT, truncation
        if self.actions.ending == "context_full":
            return StopReason.CONTEXT_FULL, "the model's context is full"
        if isinstance(action, Cheat):
            return StopReason.MAX_STEPS, "the oracle has only one step"
        if self.max_steps and self.steps >= self.max_steps and not self.recorded_steps:
            return StopReason.MAX_STEPS, f"reached max_steps={self.max_steps}"
        if is_late:
            return StopReason.TIME_LIMIT, f"reached episode_s={self.config.limits.episode_s:g}"
        if self.steps == self.recorded_steps:
            return StopReason.MAX_STEPS, "its record ends here"
        return None, None

    def _observe(self, action: str, error: str) -> Observation:
        seen = self.backend.observe(self.config.observation)
        for kind in ("always", *self.config.observation):
            if missing := set(self.backend.observation_keys.get(kind, ())) - seen.keys():
                raise ConfigError(
                    f"the back end '{self.backend.name}' gave no '{min(missing)}'. Return it from "
                    "observe(), or take it out of the class's observation_keys."
                )
        return {
            "goal": "\n".join(part["text"] for part in self._goal if part["type"] == "text"),
            "goal_object": tuple(copy.deepcopy(self._goal)),
            "chat_messages": tuple(dict(message) for message in self.chat.messages),
            "last_action": action,
            "last_action_error": error,
            **seen,
            "elapsed_time": np.array([self.backend.now() - self._started]),
        }

    @contextlib.contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._timings[phase] = time.monotonic() - started


def _unpack(result: Any, hook: str, fields: tuple[str, ...]) -> Any:
    if not isinstance(result, tuple | list) or len(result) != len(fields):
        cause = f"the task's {hook}() must return ({', '.join(fields)}), not {result!r:.80}"
        raise EpisodeFailure(FailureKind.TASK, cause)
    return result


def _goal_parts(goal: Any) -> list[dict[str, Any]]:
    parts = [{"type": "text", "text": goal}] if isinstance(goal, str) else goal or []
    if not isinstance(parts, list | tuple) or not all(
        isinstance(part, dict) and part.get("type") in {"text", "image_url"} & part.keys()
        for part in parts
    ):
        cause = f"a goal is text, None, or a list of text and image_url parts, not {goal!r:.80}"
        raise EpisodeFailure(FailureKind.TASK, cause)
    return list(parts)
