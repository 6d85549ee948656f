"""Keeps a set of warm actors: starts them, calls them, and replaces the broken ones."""

import contextlib
import itertools
import logging
import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rollout.cluster.base import Cluster, Reply, Vacancy
from rollout.cluster.calls import Call, CallResult, Value, Warm
from rollout.cluster.handle import ActorHandle, PendingCall
from rollout.cluster.scaling import Scaler
from rollout.episodes.plan import Plan
from rollout.errors import FailureKind
from rollout.types import Failure

logger = logging.getLogger("rollout")
_REVIEW_S = 1.0
_WAITING_NOTICE_S = 60.0


class Fleet:
    """The actors that there are. It knows nothing of episodes.

    A caller takes an actor from `idle`, makes calls, and gives it back with `release`. After a
    call that fails or loses the back end, the fleet takes the actor back by itself, and warms
    or replaces it.
    """

    def __init__(
        self, cluster: Cluster, scaler: Scaler, on_dismissal: Callable[[ActorHandle], None]
    ) -> None:
        self._cluster, self._scaler, self._on_dismissal = cluster, scaler, on_dismissal
        self._numbers = itertools.count(1)
        self._next_review = 0.0
        self._last_with_actors = cluster.now()
        self.ready = 0
        self.actors: set[ActorHandle] = set()
        self.idle: defaultdict[str, deque[ActorHandle]] = defaultdict(deque)

    def call(self, actor: ActorHandle, plan: Plan, call: Call[Value], reply: Reply[Value]) -> None:
        """`reply` is called once, on the coordinator's thread, by the call's deadline."""

        def recover_and_reply(result: CallResult[Value]) -> None:
            if result.tainted:
                self._dismiss(actor)
                self._next_review = 0.0
            elif result.cold or not result.ok:
                self._warm(actor)
            reply(result)

        allowed_s = call.deadline_s(plan) + plan.allowance_s
        actor.remote.send(call, plan, self._expect(actor, allowed_s, recover_and_reply))

    def release(self, actor: ActorHandle) -> None:
        if not actor.ready:
            return  # it is being warmed or replaced
        if actor.leaving:
            self._dismiss(actor)
        else:
            self.idle[actor.backend].append(actor)

    def review(self, work: Callable[[], Mapping[str, int]]) -> None:
        """Once a second: give up overdue calls, and fit the actors to the work and the nodes."""
        now = self._cluster.now()
        if now < self._next_review:
            return
        self._next_review = now + _REVIEW_S
        for actor, late in [(x, y) for x in self.actors for y in x.pending if y.deadline < now]:
            cause = (
                f"no answer in {late.allowed_s:g} s: the policy hangs, or the actor or node froze"
            )
            failure = Failure(FailureKind.TIMEOUT, cause)
            self._answer(actor, late, CallResult(failure=failure, tainted=True))
        wanted = work()
        idle = {each for actors in self.idle.values() for each in actors}
        vacancies, surplus = self._scaler.review(self.actors, idle, wanted)
        for actor in surplus:
            self._dismiss(actor)
        for vacancy in vacancies:
            self._start(vacancy)
        self._report_waiting(wanted, now)

    def postpone(self, seconds: float) -> None:
        """Move the deadlines of all calls in flight."""
        for call in (call for actor in self.actors for call in actor.pending):
            call.deadline += seconds

    def close(self) -> None:
        self._cluster.close_actors([x.remote for x in self.actors if x.ready and not x.pending])
        for actor in list(self.actors):
            self._dismiss(actor)

    def _expect(self, actor: ActorHandle, allowed_s: float, reply: Reply[Value]) -> Reply[Value]:
        pending = PendingCall(reply, allowed_s, self._cluster.now() + allowed_s)
        actor.pending.add(pending)
        return lambda result: self._cluster.post(partial(self._answer, actor, pending, result))

    def _answer(self, actor: ActorHandle, call: PendingCall[Any], result: CallResult[Any]) -> None:
        if actor in self.actors and call in actor.pending:
            actor.pending.remove(call)
            call.reply(result)

    def _start(self, vacancy: Vacancy) -> None:
        name = f"{vacancy.backend}-{next(self._numbers)}"
        actor = ActorHandle(name, vacancy.backend, vacancy.node)

        def landed(result: CallResult[str]) -> None:
            if self._has_started(actor, result):
                actor.node, actor.landed = result.get(), True
                self._warm(actor)

        # No deadline: it may be waiting for resources, which `_report_waiting` tells.
        actor.remote = self._cluster.start_actor(vacancy, self._expect(actor, math.inf, landed))
        self.actors.add(actor)

    def _warm(self, actor: ActorHandle) -> None:
        def warmed(result: CallResult[None]) -> None:
            if self._has_started(actor, result):
                self._set_ready(actor, True)
                self._scaler.note_start(actor)
                self.release(actor)

        self._set_ready(actor, False)
        plan, call = self._scaler.plans[actor.backend], Warm(actor.backend)
        actor.remote.send(call, plan, self._expect(actor, call.deadline_s(plan), warmed))

    def _has_started(self, actor: ActorHandle, result: CallResult[Any]) -> bool:
        if not result.ok:
            self._dismiss(actor)
            self._scaler.note_failed_start(actor, result, self.actors)
        return result.ok

    def _set_ready(self, actor: ActorHandle, ready: bool) -> None:
        self.ready += ready - actor.ready
        actor.ready = ready

    def _dismiss(self, actor: ActorHandle) -> None:
        """End an actor. Its watchdog ends what it had started."""
        self.actors.discard(actor)
        self._set_ready(actor, False)
        with contextlib.suppress(ValueError):
            self.idle[actor.backend].remove(actor)
        actor.remote.kill()
        self._on_dismissal(actor)

    def _report_waiting(self, wanted: Mapping[str, int], now: float) -> None:
        present = {each.backend for each in self.actors if each.landed}
        lacking = [backend for backend, count in wanted.items() if count and backend not in present]
        if not lacking:
            self._last_with_actors = now
        elif now - self._last_with_actors > _WAITING_NOTICE_S:
            self._last_with_actors = now
            logger.warning("waiting for room for a %s actor; see `ray status`", lacking[0])
