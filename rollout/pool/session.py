"""`rollout.Session`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakSet

from rollout.config.validation import validate
from rollout.core.decisions import checked_decision, pictures_of, with_pictures
from rollout.core.errors import ConfigError, EpisodeFailure, ForkError
from rollout.core.messages import address_of
from rollout.core.types import Decision, Episode, Observation, Platform, Transition
from rollout.models.conversation import Conversation
from rollout.pool.closing import Closing
from rollout.pool.transport import Arguments, Stepper

_Result = TypeVar("_Result")
Answer = str | tuple[str, Any] | Decision
Started = tuple[Observation, dict[str, Any]]
Stepped = tuple[Observation, float, bool, bool, dict[str, Any]]
NO_EPISODE = "there is no episode under way: call reset() first"


class Session(Closing):
    """One of a pool's environments, with Gymnasium's `reset` and `step`.

    A step that raises EpisodeFailure ends the episode without a reward, and the next `reset`
    recovers. Each method that waits has an async form, such as `astep`.

        with pool.session("miniwob.click-test") as session:
            obs, info = session.reset(seed=0)
            obs, reward, terminated, truncated, info = session.step("click('13')")

    `observation` is the last observation, and `episode` is the record of one that has ended. It
    holds its actor until `close`, or until `lease_s` passes without a call. With
    `limits.broken_reward`, a step that broke its environment is paid that and ends the episode, and
    does not raise.
    """

    def __init__(self, stepper: Stepper, seen: Transition | None = None) -> None:
        self._stepper = stepper
        # With a thread of its own, calls keep their order and hold up no other session.
        self._thread = ThreadPoolExecutor(1, "rollout-session")
        self._is_closed, self._is_under_way = False, seen is not None
        #: The last step's pictures. The actor has them, so the next step only names them.
        self._sent: set[str] = set()
        #: The platform of an episode whose task has chosen another than its class names.
        self._platform: Platform | None = None
        self._conversations: WeakSet[Conversation] = WeakSet()
        #: The last observation that it gave.
        self.observation: Observation | None = seen.observation if seen else None
        #: The record of the episode, once it has ended.
        self.episode: Episode | None = None

    @property
    def platform(self) -> Platform:
        """The back end and the actions of the session's task."""
        return self._platform or self._stepper.platform

    def reset(self, seed: int | None = None) -> Started:
        """Starts an episode with `seed`, or with a random one. Returns its first observation,
        and info. A reset that breaks is retried.
        """
        return self._submit(self._reset, seed).result()

    async def areset(self, seed: int | None = None) -> Started:
        """Does what `reset` does with `seed`, for async code."""
        return await asyncio.wrap_future(self._submit(self._reset, seed))

    def step(self, action: Answer) -> Stepped:
        """Takes `action`, which is text, `(text, info)` or a `Decision`.

        Returns the observation, the reward, `terminated`, `truncated` and info. If a model
        call in it cannot be stored, this raises `TypeError` or `ValueError`, and the episode
        can go on.
        """
        return self._submit(self._step, checked_decision(action)).result()

    async def astep(self, action: Answer) -> Stepped:
        """Does what `step` does with `action`, for async code."""
        return await asyncio.wrap_future(self._submit(self._step, checked_decision(action)))

    def fork(self, n: int) -> list["Session"]:
        """Returns `n` new sessions where this one is now, or raises ForkError.

        It replays this session's actions on `n` other actors, so it costs what those did. Each fork
        is then compared with its parent: page time, tree, tabs, chat, rewards so far, the task's
        last info and, if it is observed, the screenshot. State that shows in none of these cannot
        be checked, so put it in the info. If any fork differs, breaks or gets no actor, all are
        closed.
        """
        return self._submit(self._fork, n).result()

    async def afork(self, n: int) -> list["Session"]:
        """Does what `fork` does with `n`, for async code."""
        return await asyncio.wrap_future(self._submit(self._fork, n))

    def conversation(self, format: Any = "calls", **options: Any) -> Conversation:
        """Returns a new `Conversation` with this `format` and these `options`, which offers the
        model just the actions of this task.
        """
        self._conversations.add(made := Conversation(format, backend=self.platform, **options))
        return made

    def keep_lease(self) -> None:
        """Starts `lease_s` again, as a step would. It does not wait."""
        self._submit(self._stepper.keep_lease)

    def close(self) -> None:
        """Gives the actor back. It does not wait, so async code can call it too."""
        self._is_closed = True
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._stepper.close()

    async def __aexit__(self, *details: object) -> None:
        self.close()  # it does not wait, so it needs no thread

    def _submit(self, job: Callable[..., _Result], *arguments: Any) -> "Future[_Result]":
        if self._is_closed:
            raise RuntimeError("the session is closed")
        return self._thread.submit(job, *arguments)

    def _reset(self, seed: int | None) -> Started:
        seed = validate(Arguments, {"seed": seed}).seed
        self._is_under_way, self.episode, self._sent = False, None, set()
        first = self._advance(lambda: self._stepper.reset(seed))
        chosen = first.info.get("platform")
        self._platform = Platform(**chosen) if chosen else None
        for conversation in self._conversations.copy():
            conversation._move_to(self.platform)
        return first.observation, first.info

    def _step(self, decision: Decision) -> Stepped:
        if not self._is_under_way:
            raise RuntimeError(NO_EPISODE)
        lean = with_pictures(decision, lambda url: address_of(url) if url in self._sent else url)
        last = self._advance(lambda: self._stepper.step(lean))
        self._sent = set(pictures_of(decision))
        return last.observation, last.reward, last.terminated, last.truncated, last.info

    def _advance(self, call: Callable[[], Transition]) -> Transition:
        try:
            seen = call()
        except (ConfigError, EpisodeFailure, TimeoutError):
            self._is_under_way = False
            raise
        finally:
            self.episode = self._stepper.episode
        self.observation, self._is_under_way = seen.observation, self.episode is None
        return seen

    def _fork(self, count: int) -> list["Session"]:
        if not isinstance(count, int) or count < 1:
            raise ForkError(f"the number of forks is 1 or more, not {count!r}.")
        if not self._is_under_way:
            raise ForkError(f"{NO_EPISODE}.")
        try:
            forks = [Session(stepper, seen) for stepper, seen in self._stepper.fork(count)]
            for each in forks:
                each._platform = self._platform
            return forks
        finally:
            self.episode = self._stepper.episode
            self._is_under_way = self.episode is None
