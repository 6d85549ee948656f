"""The Ray actor: one runner, whose errors travel back as data."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray

from rollout.backends.watchdog import ProcessGuard
from rollout.cluster.shipping import PackedPlan
from rollout.env.rules import Transition
from rollout.env.supervisor import locate
from rollout.episodes.numeric import NumericPlay, NumericStep
from rollout.episodes.plan import Plan
from rollout.episodes.runner import Runner
from rollout.errors import ConfigError, EpisodeFailure, FailureKind
from rollout.tasks.registry import BackendName
from rollout.text import storable
from rollout.types import Episode, EpisodeSpec, Failure


@dataclass
class CallResult:
    value: Any = None
    failure: Failure | None = None
    #: Set when no retry can help.
    fatal: str | None = None
    #: The process should not be used again.
    tainted: bool = False


class EnvActor:
    """Calls that name a plan bring its parcel the first time."""

    def __init__(self, backend: BackendName) -> None:
        # So that the temporary files of tasks go with the actor too.
        tempfile.tempdir = tempfile.mkdtemp(prefix="rollout-")
        self._process_guard = ProcessGuard()
        self._process_guard.add(folders=[tempfile.tempdir])
        self._runner = Runner(backend)
        self._plans: dict[str, Plan] = {}

    def whereabouts(self) -> CallResult:
        return CallResult((ray.get_runtime_context().get_node_id(), os.getpid()))

    def warm(self, plan_id: str, parcel: PackedPlan | None) -> CallResult:
        return self._answer(lambda: self._runner.warm(self._plan(plan_id, parcel)))

    def play(self, plan_id: str, parcel: PackedPlan | None, spec: EpisodeSpec) -> CallResult:
        return self._answer(lambda: self._runner.play(self._plan(plan_id, parcel), spec))

    def begin(self, plan_id: str, parcel: PackedPlan | None, spec: EpisodeSpec) -> CallResult:
        return self._answer(lambda: self._runner.begin(self._plan(plan_id, parcel), spec))

    def step(self, action: str) -> CallResult:
        def advance() -> tuple[Transition, Episode | None]:
            last = self._runner.advance(action)
            return last, self._runner.end() if last.over else None

        return self._answer(advance)

    def position(self) -> CallResult:
        return self._answer(self._runner.position)

    def abandon(self) -> CallResult:
        return self._answer(self._runner.abandon)

    def reset_numeric(
        self, plan_id: str, parcel: PackedPlan | None, spec: EpisodeSpec
    ) -> CallResult:
        def reset() -> NumericStep:
            self._numeric = NumericPlay(self._runner, self._plan(plan_id, parcel), spec)
            return self._numeric.reset()

        return self._answer(reset)

    def step_numeric(self, index: int) -> CallResult:
        return self._answer(lambda: self._numeric.step(index))

    def close(self) -> None:
        with contextlib.suppress(EpisodeFailure):
            self._runner.close()

    def _plan(self, plan_id: str, parcel: PackedPlan | None) -> Plan:
        if parcel:
            self._plans[plan_id] = parcel.open()
        return self._plans[plan_id]

    def _answer(self, work: Callable[[], Any]) -> CallResult:
        try:
            return CallResult(work())
        except ConfigError as error:
            return CallResult(fatal=str(error), tainted=True)
        except EpisodeFailure as error:
            failure = Failure(error.kind, storable(error.message[:4000]))
            return CallResult(failure=failure, tainted=self._runner.leaked_thread)
        except Exception as error:
            return CallResult(
                failure=Failure(FailureKind.ACTOR, storable(locate(error))), tainted=True
            )
