"""Plays an attempt with `policy.command`, and turns what the program does into steps."""

import asyncio
import contextlib
import logging
import os
import queue
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from rollout.core.errors import (
    ActionError,
    Cause,
    ConfigError,
    EpisodeFailure,
    FailureKind,
    RequestRefused,
)
from rollout.core.grouping import UNREPLAYABLE_TAG
from rollout.core.secrets import hide_in_text
from rollout.core.types import Decision, ModelCall, StopReason, Transition
from rollout.models.apis.base import Completion, Json, outage
from rollout.play.agents import Agent
from rollout.policies.proxied import ProxiedModelFactory, ProxiedReply
from rollout.programs.gateway import Gateway
from rollout.programs.keeper import NOT_FOUND
from rollout.programs.process import Program
from rollout.programs.tools import OVER

logger = logging.getLogger("rollout")
_Result = TypeVar("_Result")
#: The action of a step in which no tool of ours was called.
_NO_ACTION = "noop(0)"
#: How Python, Node and shells say that a program could not begin.
_NO_START = re.compile(
    r"can't open file|cannot open|No module named|Cannot find (module|package)"
    r"|^(Import|Syntax|Indentation)Error|Syntax error",
    re.MULTILINE,
)
_LONGEST_ANSWER = 10_000
#: How long a program may go on once its episode is over, to write its own files.
_LINGER_S = 1.0


class ProgramAgent(Agent):
    """The gateway's thread hands each request to the runner's, which takes one at a time.

    A model call opens a step. The first tool call after it closes that step, and so does the next
    model call or the program's end.
    """

    def run(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._jobs, self._is_closed = queue.SimpleQueue(), False
        self._open_call: ModelCall | None = None
        self._has_sampled = False
        #: Why the program has had no reply, if neither it nor its model is to blame.
        self._not_its_fault: EpisodeFailure | None = None
        self._version = self.runner.recorder.episode.policy_version
        self.action_set = self.runner.backend.episode_settings.action_set
        model, access = self.plan.config.policy.model or "", self.runner.backend.devtools_access()
        self._gateway = Gateway(self, model, access)
        with self._blaming_the_program():
            with contextlib.closing(self._gateway), self._started() as program:
                has_exited = self._serve(lambda: self.runner.deadline)
                if self._is_over and not has_exited:
                    self._linger()
            if not self._is_over:
                self._end(program, has_exited)

    async def observe(self) -> Transition:
        return await self._hand_over(self._look)

    async def act(self, action: str) -> Transition:
        return await self._hand_over(lambda: self._step(action))

    async def complete(self, request: Json, is_wanted: Callable[[], bool]) -> Completion:
        reply = await self._hand_over(lambda: self._call_model(request, is_wanted))
        if isinstance(reply, Exception):
            raise reply
        return reply

    @property
    def _is_over(self) -> bool:
        return self.runner.recorder.last.over

    async def _hand_over(self, job: Callable[[], _Result]) -> _Result:
        if self._is_closed:
            raise ActionError(OVER)
        future: Future[_Result] = Future()
        self._jobs.put((job, future))
        return await asyncio.wrap_future(future)

    @contextlib.contextmanager
    def _started(self) -> Iterator[Program]:
        factory, policy = self.plan.policy, self.plan.config.policy
        assert isinstance(factory, ProxiedModelFactory) and policy.command
        hidden = {policy.api_key_env, "OPENAI_API_BASE", "ROLLOUT_CDP_URL", "ROLLOUT_TOKEN"}
        variables = {name: value for name, value in os.environ.items() if name not in hidden}
        variables["ROLLOUT_GOAL"] = (self.runner.recorder.episode.goal or "").replace("\0", "")
        try:
            program = Program(
                policy.command,
                factory.folder,
                variables | self._gateway.variables,
                lambda: self._jobs.put(None),
            )
        except OSError as error:
            raise ConfigError(f"policy.command could not be started: {error}") from None
        try:
            yield program
        finally:
            self._is_closed = True
            program.close()
            while not self._jobs.empty():
                if (job := self._jobs.get()) and job[1].set_running_or_notify_cancel():
                    job[1].set_exception(ActionError(OVER))
            for name, tail in (("stdout", program.stdout), ("stderr", program.stderr)):
                self.runner.log.keep(f"{name}: {line}" for line in tail.lines())

    def _serve(self, deadline: Callable[[], float]) -> bool:
        """Returns True once the program has exited, or False when the episode or its time ends."""
        was_over = self._is_over
        while self._is_over == was_over and (left_s := deadline() - time.monotonic()) > 0:
            with contextlib.suppress(queue.Empty):
                if (job := self._jobs.get(timeout=min(left_s, 3600))) is None:
                    return True
                self._do(*job)
        return False

    def _linger(self) -> None:
        until = time.monotonic() + _LINGER_S
        self._serve(lambda: until)

    def _do(self, job: Callable[[], Any], future: Future[Any]) -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            if not self._is_over:
                future.set_result(job())
        finally:
            if not future.done():
                future.set_exception(ActionError(OVER))

    def _step(self, action: str) -> Transition:
        call, self._open_call = self._open_call, None
        recorder = self.runner.recorder
        recorder.row.policy_version = self._version
        return self.runner.take(
            recorder.decision_of(Decision(action, calls=[call] if call else []))
        )

    def _look(self) -> Transition:
        """An open step keeps the screen on which its model was called."""
        if self._gateway.has_bridged and not self._open_call:
            self.runner.look_again()
        return self.runner.recorder.last

    def _call_model(self, request: Json, is_wanted: Callable[[], bool]) -> Completion | Exception:
        if not is_wanted():
            return ActionError("The request was given up.")
        if self._open_call:
            self._step(_NO_ACTION)
        else:
            self._look()
        if self._is_over:
            return ActionError(OVER)
        with self.asking(request) as reply:
            assert isinstance(reply, ProxiedReply)
        outcome = reply.outcome
        if not is_wanted():  # the reply had no effect, so it is not trained on
            if self.was_paused or reply.was_repeated:
                self._not_its_fault = outage("the program gave up during a pause or an outage")
        elif isinstance(outcome, Completion):
            self._open_call, self._version = outcome.call, self.runner.recorder.row.policy_version
            outcome.call.messages = request["messages"]
            self._has_sampled, self._not_its_fault = True, None
        elif isinstance(outcome, RequestRefused) and not self._has_sampled:
            self._not_its_fault = outcome
        return outcome

    def _end(self, program: Program, has_exited: bool) -> None:
        if self._not_its_fault:
            with self._policy_call():
                raise self._not_its_fault
        if has_exited and not program.exit_code:
            answer = "".join(program.stdout.lines()[-1:])[:_LONGEST_ANSWER]
            self._step(f"end_episode('success', {answer!r})")
            return
        if has_exited:
            said = "\n".join(program.stderr.lines()[-20:])[-1500:]
            is_absent = program.exit_code in (NOT_FOUND - 1, NOT_FOUND) or _NO_START.search(said)
            if is_absent and not self._gateway.was_called:
                raise ConfigError(f"policy.command cannot be run on this node: {said}")
            _warn_once(program.exit_code, hide_in_text(said))
            cause = f"the program exited with {program.exit_code}"
            self.runner.cut_short(StopReason.AGENT_CRASHED, cause)
        self._step(_NO_ACTION)  # which is the last also if the time is up

    @contextlib.contextmanager
    def _blaming_the_program(self) -> Iterator[None]:
        """What was done through DevTools cannot be done again to find the cause of a break."""
        episode = self.runner.recorder.episode
        try:
            yield
        except EpisodeFailure as error:
            is_outage = error.kind in (FailureKind.SITE, FailureKind.ACTOR)
            is_spared = error.kind is FailureKind.MODEL or (
                is_outage and error.cause is Cause.MACHINE
            )
            if self._gateway.has_bridged and not is_spared:
                raise EpisodeFailure(error.kind, error.message, Cause.EPISODE) from error
            raise
        finally:
            if self._gateway.has_bridged:
                episode.tags = {**(episode.tags or {}), UNREPLAYABLE_TAG: "true"}


@cache
def _warn_once(exit_code: int, said: str) -> None:
    logger.warning(
        "policy.command exited with %d, and was scored as it stood:\n%s", exit_code, said
    )
