"""The driver's handle on one actor: calls with deadlines, whose ends arrive on a queue."""

import math
import queue
import time
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import ray
from ray.exceptions import ActorUnavailableError, ActorUnschedulableError, RayError

from rollout.cluster.actor import CallResult, EnvActor
from rollout.cluster.shipping import PackedPlan
from rollout.episodes.plan import Plan
from rollout.errors import FailureKind
from rollout.tasks.registry import BackendName
from rollout.types import Failure

Inbox = queue.SimpleQueue["tuple[ActorHandle, Future[Any]] | None"]


@dataclass(eq=False)
class Shipment:
    """A plan, packed once for all the actors."""

    plan: Plan
    parcel: Any = field(init=False)

    def __post_init__(self) -> None:
        self.parcel = ray.put(PackedPlan.pack(self.plan))


@cache
def _actor_class() -> Any:
    # Task events feed Ray's dashboard, at a cost for every call.
    return ray.remote(enable_task_events=False)(EnvActor)  # type: ignore[call-overload]


class ActorHandle:
    def __init__(self, backend: BackendName, name: str, node: str | None, inbox: Inbox) -> None:
        self.backend = backend
        self.name = name
        #: None until an actor that may go to any node has landed.
        self.node = node
        self.pid: int | None = None
        self.ready = False
        #: To be ended once it is free.
        self.leaving = False
        #: A session holds it.
        self.lent = False
        #: Episodes that failed here and succeeded elsewhere, since the last that succeeded here.
        self.strikes = 0
        self.benched_until = 0.0
        #: What the call in flight is for.
        self.errand: Any = None
        self.deadline = math.inf
        self._allowed_s = math.inf
        self._inbox = inbox
        self._plans: set[str] = set()

    def start(self, options: dict[str, Any]) -> None:
        self._actor = _actor_class().options(**options).remote(self.backend)

    def call(self, errand: Any, deadline_s: float, method: str, *arguments: Any) -> None:
        if arguments and isinstance(shipment := arguments[0], Shipment):
            plan_id = shipment.plan.id
            arguments = (
                plan_id,
                None if plan_id in self._plans else shipment.parcel,
                *arguments[1:],
            )
            self._plans.add(plan_id)
        self.errand, self._allowed_s = errand, deadline_s
        self.deadline = time.monotonic() + deadline_s
        future = getattr(self._actor, method).remote(*arguments).future()
        future.add_done_callback(lambda done: self._inbox.put((self, done)))

    def answer_of(self, future: "Future[Any]") -> CallResult:
        try:
            return self._signed(future.result())
        except RayError as error:
            text = " ".join(str(error).split())
            lost_node = isinstance(error, ActorUnavailableError | ActorUnschedulableError)
            if lost_node or "its node has died" in text:
                return self._broken(FailureKind.NODE, f"the actor's node is lost. {text[-300:]}")
            return self._broken(FailureKind.ACTOR, f"the actor died. {text[-600:]}")

    def overdue(self) -> CallResult:
        cause = f"no answer in {self._allowed_s:g} s: the policy hangs, or the actor or node froze"
        return self._broken(FailureKind.TIMEOUT, cause)

    def ask_to_close(self) -> Any:
        return self._actor.close.remote()

    def kill(self) -> None:
        ray.kill(self._actor)

    def _broken(self, kind: FailureKind, message: str) -> CallResult:
        return self._signed(CallResult(failure=Failure(kind, message), tainted=True))

    def _signed(self, answer: CallResult) -> CallResult:
        if answer.failure:
            answer.failure = replace(answer.failure, actor=self.name, node=self.node or "")
        return answer
