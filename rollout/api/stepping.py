"""Carries a session's calls to the coordinator's thread, and their answers back as futures."""

import contextlib
import random
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import Any

from rollout.api.pausing import WeightsSwitch
from rollout.cluster.calls import Act, Locate, Reset, Stepped
from rollout.cluster.coordinator import Coordinator
from rollout.cluster.scheduling.requests import Lease, SteppedRequest
from rollout.core.errors import EpisodeFailure
from rollout.core.types import (
    Decision,
    Episode,
    EpisodeSpec,
    Failure,
    Position,
    Script,
    Status,
    Transition,
)
from rollout.planning.plan import Plan
from rollout.results.recorder import Recorder


@dataclass(frozen=True)
class SessionSource:
    """What a pool's sessions share."""

    coordinator: Coordinator
    plan: Plan
    recorder: Recorder
    switch: WeightsSwitch
    lease_s: float
    #: The answers that sessions are waiting for.
    replies: set[Future[Any]] = field(default_factory=set)

    def why_stopped(self) -> BaseException:
        return self.coordinator.stopped.result() or RuntimeError("the pool is closed")

    def fail_replies(self) -> None:
        """Ends every wait, once the coordinator has stopped."""
        for reply in self.replies.copy():
            with contextlib.suppress(InvalidStateError):
                reply.set_exception(self.why_stopped())


class SessionRequest(SteppedRequest[Transition]):
    """One session as the coordinator's request. It takes one call at a time, and no thread waits
    for the answer. The future of a call raises EpisodeFailure if the episode has broken."""

    keeps_slot = True

    def __init__(
        self, source: SessionSource, task: str, task_kwargs: dict[str, Any], wait_s: float
    ) -> None:
        self.source, self.task, self.task_kwargs, self.seed = source, task, task_kwargs, 0
        self.plan, self.lease_s, self.wait_s = source.plan, source.lease_s, wait_s
        self.backend, self._coordinator = source.plan.backend_of(task), source.coordinator
        self._lease: Lease[Transition] | None = None
        #: The caller waits for this.
        self._reply: Future[Any] | None = None
        self._last: Transition | None = None
        self._is_stepping = False
        #: The pool's count at the last call.
        self._paused_s = 0.0
        #: The pool's version at the last observation. The caller samples after that.
        self._version_shown = 0
        #: The record of the last episode, once it has ended in any way.
        self.episode: Episode | None = None
        self._ended_by: Exception = RuntimeError("there is no episode under way")

    def begin(self, seed: int | None, script: Script | None = None) -> Future[Transition]:
        """Starts an episode, and takes the actions of `script` if there is one."""
        self.seed = random.randrange(2**31) if seed is None else seed
        self.episode, self._paused_s = None, self.source.switch.paused_s
        version = self.source.switch.state.version
        spec = EpisodeSpec(
            self.task, self.seed, self.task_kwargs, policy_version=version, script=script
        )
        (spec,) = self.source.recorder.numbered(spec, 1)
        return self._ask(lambda: self._coordinator.leases.ask(self, spec, self._lease))

    def act(self, decision: Decision, is_overdue: bool = False) -> Future[Transition]:
        before, self._paused_s = self._paused_s, self.source.switch.paused_s
        call = Act(decision, self._version_shown, self._paused_s - before, is_overdue)
        leases, self._is_stepping = self._coordinator.leases, True
        return self._ask(lambda: self._on_lease(lambda held: leases.step(held, call)))

    def locate(self) -> Future[Position]:
        leases, self._is_stepping = self._coordinator.leases, False
        return self._ask(
            lambda: self._on_lease(lambda held: leases.call(held, Locate(), self._answer))
        )

    def keep_lease(self) -> None:
        if lease := self._lease:
            self._coordinator.post(lambda: self._coordinator.leases.renew(lease))

    def close(self) -> None:
        def cancel() -> None:
            if self._lease is None or self._lease.returned:  # else the call in flight will answer
                self.on_error(RuntimeError("the session is closed"))
            self._coordinator.cancel(self)

        self._coordinator.post(cancel)

    def reset(self, spec: EpisodeSpec) -> Reset:
        return Reset(spec)

    def on_lease(self, lease: Lease[Transition]) -> None:
        self._lease = lease

    def on_step(self, lease: Lease[Transition], stepped: Stepped[Transition]) -> None:
        self._last, self._version_shown = stepped.seen, self.source.switch.state.version
        self._answer(stepped.seen)

    def on_episode(self, episode: Episode) -> None:
        self.source.recorder.add(episode)
        self.episode = episode

    def on_broken(
        self, lease: Lease[Transition], failure: Failure, episode: Episode | None
    ) -> None:
        if episode is None:
            return
        if episode.status is not Status.FAILED and lease.shown and self._is_stepping:
            assert self._last
            self._answer(_paid(self._last, episode))
        self.on_error(EpisodeFailure(failure.kind, failure.message, failure.cause))

    def on_error(self, error: Exception) -> None:
        if isinstance(error, TimeoutError):
            key = f"{self.backend.config_key}.actors"
            error = TimeoutError(
                f"{error} Each open session holds one: close some, or raise {key}."
            )
        self._ended_by = error
        reply, self._reply = self._reply, None
        if reply:
            reply.set_exception(error)

    def _answer(self, value: object) -> None:
        reply, self._reply = self._reply, None
        if reply:
            reply.set_result(value)

    def _on_lease(self, call: Callable[[Lease[Transition]], None]) -> None:
        if self._lease and self._lease.job:
            call(self._lease)
        else:
            self.on_error(self._ended_by)

    def _ask(self, start: Callable[[], None]) -> Future[Any]:
        reply: Future[Any] = Future()
        reply.set_running_or_notify_cancel()  # so that a caller who gives up cannot cancel it

        def post() -> None:
            self._reply = reply
            if self.cancelled:
                self.on_error(RuntimeError("the session is closed"))
            else:
                start()

        self.source.replies.add(reply)
        reply.add_done_callback(self.source.replies.discard)
        self._coordinator.post(post)
        if self._coordinator.stopped.done():
            self.source.fail_replies()
        return reply


def _paid(before: Transition, episode: Episode) -> Transition:
    """The step that earns `broken_reward`. There is no new observation, so the last is repeated."""
    step = episode.steps[-1]
    seen = {
        **before.observation,
        "last_action": step.action,
        "last_action_error": step.action_error,
    }
    info: dict[str, Any] = {
        **dict.fromkeys(("truncation", "target_box", "unrecorded")),
        "reward_info": {},
        "dialogs": [],
        "downloads": [],
        "targets": [],
        "task_info": {},
        "timings": {},
        "success": False,
        "reward_components": step.reward_components,
        "stop_reason": episode.stop_reason,
    }
    return Transition(seen, info, step.reward or 0.0, terminated=True)
