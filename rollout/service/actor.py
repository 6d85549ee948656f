"""The Ray actor: one runner, whose errors travel back as data."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray

from rollout.engine import locate
from rollout.episode import Episode, EpisodeSpec, Failure
from rollout.errors import ConfigError, EpisodeFailure, FailureKind
from rollout.game import Transition
from rollout.numeric_play import NumericPlay, NumericStep
from rollout.plan import Plan
from rollout.registry import BackendName
from rollout.runner import Runner
from rollout.service.parcel import Parcel
from rollout.storable import storable
from rollout.watchdog import Remains


@dataclass
class Answer:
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
        self._remains = Remains()
        self._remains.add(folders=[tempfile.tempdir])
        self._runner = Runner(backend)
        self._plans: dict[str, Plan] = {}

    def whereabouts(self) -> Answer:
        return Answer((ray.get_runtime_context().get_node_id(), os.getpid()))

    def warm(self, plan_id: str, parcel: Parcel | None) -> Answer:
        return self._answer(lambda: self._runner.warm(self._plan(plan_id, parcel)))

    def play(self, plan_id: str, parcel: Parcel | None, spec: EpisodeSpec) -> Answer:
        return self._answer(lambda: self._runner.play(self._plan(plan_id, parcel), spec))

    def begin(self, plan_id: str, parcel: Parcel | None, spec: EpisodeSpec) -> Answer:
        return self._answer(lambda: self._runner.begin(self._plan(plan_id, parcel), spec))

    def step(self, action: str) -> Answer:
        def advance() -> tuple[Transition, Episode | None]:
            last = self._runner.advance(action)
            return last, self._runner.end() if last.over else None

        return self._answer(advance)

    def position(self) -> Answer:
        return self._answer(self._runner.position)

    def abandon(self) -> Answer:
        return self._answer(self._runner.abandon)

    def reset_numeric(self, plan_id: str, parcel: Parcel | None, spec: EpisodeSpec) -> Answer:
        def reset() -> NumericStep:
            self._numeric = NumericPlay(self._runner, self._plan(plan_id, parcel), spec)
            return self._numeric.reset()

        return self._answer(reset)

    def step_numeric(self, index: int) -> Answer:
        return self._answer(lambda: self._numeric.step(index))

    def close(self) -> None:
        with contextlib.suppress(EpisodeFailure):
            self._runner.close()

    def _plan(self, plan_id: str, parcel: Parcel | None) -> Plan:
        if parcel:
            self._plans[plan_id] = parcel.open()
        return self._plans[plan_id]

    def _answer(self, work: Callable[[], Any]) -> Answer:
        try:
            return Answer(work())
        except ConfigError as error:
            return Answer(fatal=str(error), tainted=True)
        except EpisodeFailure as error:
            failure = Failure(error.kind, storable(error.message[:4000]))
            return Answer(failure=failure, tainted=self._runner.leaked_thread)
        except Exception as error:
            return Answer(failure=Failure(FailureKind.ACTOR, storable(locate(error))), tainted=True)
