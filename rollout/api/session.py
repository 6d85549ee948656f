"""One of a pool's environments, for a trainer that owns the loop."""

import asyncio
import random
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Self, TypeVar

from rollout.cluster.actor import CallResult
from rollout.cluster.coordinator import Desk
from rollout.cluster.leases import Lease
from rollout.config.schema import Seed
from rollout.config.validation import StrictModel, validate
from rollout.env.gym import Observation, decoded
from rollout.env.rules import Transition
from rollout.episodes.compare import difference
from rollout.errors import ConfigError, EpisodeFailure, ForkError
from rollout.types import Episode, EpisodeSpec, Position

_Result = TypeVar("_Result")
Started = tuple[Observation, dict[str, Any]]
Stepped = tuple[Observation, float, bool, bool, dict[str, Any]]


class _Reset(StrictModel):
    seed: Seed


class Session:
    """Gymnasium's `reset` and `step`. A step that raises EpisodeFailure ends the episode without
    a reward, and the next `reset` recovers. Each method has an async twin, such as `astep`."""

    def __init__(self, desk: Desk, task: str, task_kwargs: dict[str, Any], wait_s: float) -> None:
        self._desk, self._task, self._task_kwargs, self._wait_s = desk, task, task_kwargs, wait_s
        self._backend = desk.plan.tasks[task].entry.backend
        self._limits = desk.plan.config.limits
        # A thread of its own: calls keep their order, and a slow one holds up no other session.
        self._thread = ThreadPoolExecutor(1, "rollout-session")
        self._closed = False
        self._lease: Lease | None = None
        #: The episode under way.
        self._spec: EpisodeSpec | None = None
        #: The last one that it gave.
        self.observation: Observation | None = None
        #: The record of the episode, once it has ended.
        self.episode: Episode | None = None

    def reset(self, seed: int | None = None) -> Started:
        return self._submit(self._reset, seed).result()

    async def areset(self, seed: int | None = None) -> Started:
        return await asyncio.wrap_future(self._submit(self._reset, seed))

    def step(self, action: str) -> Stepped:
        return self._submit(self._step, action).result()

    async def astep(self, action: str) -> Stepped:
        return await asyncio.wrap_future(self._submit(self._step, action))

    def fork(self, n: int) -> list["Session"]:
        """`n` new sessions where this one is now. Raises ForkError unless all of them are."""
        return self._submit(self._fork, n).result()

    async def afork(self, n: int) -> list["Session"]:
        return await asyncio.wrap_future(self._submit(self._fork, n))

    def close(self) -> None:
        """Give the actor back. It does not wait, so async code can call it too."""
        self._closed = True
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._give_back()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        self.close()

    def _submit(self, job: Callable[..., _Result], *arguments: Any) -> "Future[_Result]":
        if self._closed:
            raise RuntimeError("the session is closed")
        return self._thread.submit(job, *arguments)

    def _reset(self, seed: int | None) -> Started:
        seed = validate(_Reset, {"seed": random.randrange(2**31) if seed is None else seed}).seed
        first = self._begin(EpisodeSpec(self._task, seed, self._task_kwargs))
        return self._show(first), first.info

    def _begin(self, spec: EpisodeSpec) -> Transition:
        """Start the episode and follow its script, with retries."""
        self._spec = self.episode = None
        spec = replace(spec, policy_version=self._desk.groups.version)
        (spec,) = self._desk.numbered(spec, 1)
        deadline_s = self._limits.episode_call_s if spec.script else self._limits.reset_call_s
        retries = self._limits.retries
        while True:
            self._hold_an_actor()
            try:
                last: Transition = self._call(deadline_s, "begin", self._desk.shipment, spec)
                break
            except EpisodeFailure:
                if (retries := retries - 1) < 0:
                    raise
        self._spec = spec
        return last

    def _step(self, action: str) -> Stepped:
        if self._spec is None:
            raise RuntimeError("there is no episode under way: call reset() first")
        if not isinstance(action, str):
            raise TypeError(f"an action is text, such as \"click('12')\", not {action!r:.80}")
        last, self.episode = self._call(self._limits.step_call_s, "step", action)
        if self.episode:
            self._spec = None
            self._desk.keep(self.episode)
        return self._show(last), last.reward, last.terminated, last.truncated, last.info

    def _fork(self, count: int) -> list["Session"]:
        actors = getattr(self._desk.plan.config, self._backend).actors
        if not isinstance(count, int) or count < 1:
            raise ForkError(f"the number of forks is 1 or more, not {count!r}.")
        if actors != "auto" and count >= actors:
            raise ForkError(f"{count} forks need {self._backend}.actors={count + 1} or more.")
        if self._spec is None:
            raise ForkError("there is no episode under way: call reset() first.")
        spec, forks = self._spec, []
        try:
            position = self._position()
            if not position.forkable:
                raise ForkError(f"the task '{self._task}' does not set `forkable = True`.")
            for _ in range(count):
                forks.append(Session(self._desk, self._task, self._task_kwargs, self._wait_s))
            for arrival in [each._submit(each._arrive, spec, position) for each in forks]:
                arrival.result()
        except BaseException as error:
            for each in forks:
                each.close()
            if isinstance(error, EpisodeFailure | TimeoutError):
                raise ForkError(f"a fork could not be made: {error}") from error
            raise
        return forks

    def _arrive(self, spec: EpisodeSpec, parents: Position) -> None:
        last = self._begin(replace(spec, script=parents.script))
        if how := difference(parents.state, self._position().state):
            hint = " Try browser.clock=virtual." * (self._desk.plan.config.browser.clock == "real")
            raise ForkError(f"a fork is not where its parent is.{hint} Its {how}")
        self._show(last)

    def _position(self) -> Position:
        position: Position = self._call(self._limits.step_call_s, "position")
        if position.slipped:
            raise ForkError("the page's timers did not all run in time. Raise limits.step_s.")
        return position

    def _show(self, transition: Transition) -> Observation:
        self.observation = decoded(transition.observation)
        return self.observation

    def _hold_an_actor(self) -> None:
        if self._lease and self._lease.worker and not self._lease.returned:
            return
        self._lease = lease = Lease(self._backend)
        self._desk.post(self._desk.leases.request, lease)
        try:
            if not self._closed:
                self._desk.wait_for(lease.granted, self._wait_s)
        except TimeoutError:
            self._give_back()
            raise TimeoutError(
                f"no actor came free in {self._wait_s:g} s. Each open session holds one: close "
                f"some, or raise {self._backend}.actors."
            ) from None
        if self._closed:
            self._desk.post(self._desk.leases.release, lease)
            raise RuntimeError("the session is closed")

    def _give_back(self) -> None:
        if self._lease:
            self._desk.post(self._desk.leases.release, self._lease)

    def _call(self, deadline_s: float, method: str, *arguments: Any) -> Any:
        reply: Future[CallResult] = Future()
        self._desk.post(self._desk.leases.call, self._lease, reply, deadline_s, method, *arguments)
        answer = self._desk.wait_for(reply)
        if answer.fatal or answer.failure:
            self._spec = None
        if answer.fatal:
            raise ConfigError(answer.fatal)
        if answer.failure:
            raise EpisodeFailure(answer.failure.kind, answer.failure.message)
        return answer.value
