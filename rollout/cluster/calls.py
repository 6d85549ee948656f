"""What the driver can ask of an actor. Each call has a result type and a deadline."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from rollout.core.errors import Cause, ConfigError, EpisodeFailure, FailureKind, RequestRefused
from rollout.core.secrets import hide_in_text
from rollout.core.types import (
    BrokenAttempt,
    Decision,
    Episode,
    EpisodeSpec,
    Failure,
    Position,
    StopReason,
    Transition,
)
from rollout.planning.plan import Plan
from rollout.play.diagnosis import diagnose
from rollout.play.failures import failure_of
from rollout.play.numeric import NumericPlay, NumericStep
from rollout.play.runner import Runner
from rollout.play.weights import Weights
from rollout.programs.playing import play
from rollout.store.staging import StepsFile

Value = TypeVar("Value")
Seen = TypeVar("Seen")
#: For importing the user's modules, on top of the back end's own launch.
_START_S = 30.0


@dataclass
class CallResult(Generic[Value]):
    """How a call ended: with a value, a failure, or a fatal error."""

    value: Value | None = None
    failure: Failure | None = None
    #: The message of a ConfigError: no retry can help.
    fatal: str | None = None
    #: The actor's process should not be used again.
    tainted: bool = False
    #: Its back end has to be launched again.
    cold: bool = False
    broken: BrokenAttempt | None = None
    #: The failure is a model server's refusal of a request.
    refused: bool = False
    #: It holds the steps of the value's episode, or of the broken attempt.
    steps_file: StepsFile | None = None

    @property
    def ok(self) -> bool:
        return not (self.failure or self.fatal)

    def get(self) -> Value:
        assert self.ok
        return self.value  # type: ignore[return-value]


@dataclass
class SlotState:
    """What a slot keeps from one call to the next."""

    runner: Runner = field(default_factory=Runner)
    numeric: NumericPlay = field(init=False)

    def attempt(self, work: Callable[[], Value]) -> CallResult[Value]:
        """Errors travel back to the driver as data."""
        result = self._outcome(work)
        result.steps_file, self.runner.steps_file = self.runner.steps_file, None
        return result

    def _outcome(self, work: Callable[[], Value]) -> CallResult[Value]:
        runner = self.runner
        try:
            return CallResult(work(), tainted=runner.leaked_thread, cold=not runner.is_warm)
        except ConfigError as error:
            runner.take_broken()
            return CallResult(fatal=hide_in_text(str(error)), tainted=runner.leaked_thread)
        except Exception as error:
            failure, broken = failure_of(error), runner.take_broken()
            refused = isinstance(error, RequestRefused)
            if not (refused or (broken and broken.script.actions)):
                failure = replace(failure, cause=Cause.MACHINE)
            tainted = runner.leaked_thread or not isinstance(error, EpisodeFailure)
            return CallResult(failure=failure, tainted=tainted, broken=broken, refused=refused)


@dataclass
class Stepped(Generic[Seen]):
    """What a reset or a step shows to a caller that chooses the actions."""

    seen: Seen
    #: The record of the episode, if this ended it.
    episode: Episode | None = None


class Call(ABC, Generic[Value]):
    """It is pickled, and `run` is called in the actor."""

    @abstractmethod
    def run(self, state: SlotState, plan: Plan) -> Value: ...

    def deadline_s(self, plan: Plan) -> float:
        """The actor keeps the config's deadlines. This one catches an actor that no longer can."""
        return plan.config.limits.step_call_s


@dataclass
class Warm(Call[None]):
    backend: str

    def run(self, state: SlotState, plan: Plan) -> None:
        state.runner.warm(plan, self.backend)

    def deadline_s(self, plan: Plan) -> float:
        return _START_S + plan.backends[self.backend].needs(plan.config).launch_s


@dataclass
class Play(Call[Episode]):
    """A whole episode, with the plan's policy or the spec's script."""

    spec: EpisodeSpec
    #: Fetches the policy's options, which are sent once for a whole group.
    options: Callable[[], dict[str, Any]] = dict
    weights: Weights | None = None

    def run(self, state: SlotState, plan: Plan) -> Episode:
        spec = replace(self.spec, policy_options=self.options())
        return play(state.runner, plan, spec, self.weights)

    def deadline_s(self, plan: Plan) -> float:
        if script := self.spec.script:
            return plan.config.limits.script_call_s(len(script.actions), script.pause_s)
        return plan.config.episode_call_s


@dataclass
class Diagnose(Call[Cause]):
    spec: EpisodeSpec
    broken: BrokenAttempt
    kind: FailureKind

    def run(self, state: SlotState, plan: Plan) -> Cause:
        cause = diagnose(state.runner, plan, self.spec, self.broken, self.kind)
        state.runner.abandon()
        return cause

    def deadline_s(self, plan: Plan) -> float:
        return plan.config.limits.script_call_s(len(self.broken.script.actions))


@dataclass
class _Start(Call[Stepped[Seen]]):
    spec: EpisodeSpec

    def deadline_s(self, plan: Plan) -> float:
        script = self.spec.script
        return plan.config.limits.script_call_s(len(script.actions) if script else 0)


class Reset(_Start[Transition]):
    def run(self, state: SlotState, plan: Plan) -> Stepped[Transition]:
        return Stepped(state.runner.begin(plan, self.spec))


@dataclass
class Act(Call[Stepped[Transition]]):
    decision: Decision
    policy_version: int | None = None
    #: How long the pool has been paused since the last call.
    paused_s: float = 0.0
    #: The caller has gone quiet, so this step ends the episode.
    is_overdue: bool = False

    def run(self, state: SlotState, plan: Plan) -> Stepped[Transition]:
        if self.is_overdue:
            state.runner.cut_short(StopReason.TIME_LIMIT, "the agent has gone quiet")
        state.runner.discount(self.paused_s)
        last = state.runner.advance(self.decision, self.policy_version)
        return Stepped(last, state.runner.end() if last.over else None)


class ResetNumeric(_Start[NumericStep]):
    def run(self, state: SlotState, plan: Plan) -> Stepped[NumericStep]:
        state.numeric = NumericPlay(state.runner, plan, self.spec)
        return Stepped(state.numeric.reset())


@dataclass
class ActNumeric(Call[Stepped[NumericStep]]):
    index: int

    def run(self, state: SlotState, plan: Plan) -> Stepped[NumericStep]:
        return Stepped(state.numeric.step(self.index), state.numeric.episode)


@dataclass
class ReadSteps(Call[bytes]):
    """A piece of a file of steps. The file goes with its last piece."""

    path: str
    size: int
    offset: int

    def run(self, state: SlotState, plan: Plan) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            piece = file.read(self.size)
        if len(piece) < self.size:
            os.unlink(self.path)
        return piece


class Locate(Call[Position]):
    def run(self, state: SlotState, plan: Plan) -> Position:
        return state.runner.position()


class Abandon(Call[None]):
    def run(self, state: SlotState, plan: Plan) -> None:
        state.runner.abandon()
