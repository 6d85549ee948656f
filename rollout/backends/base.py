"""What the environment needs of a browser or a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, ClassVar

from rollout.actions.sets import Actions, ActionSet, Chat
from rollout.backends.thread import BackendThread
from rollout.errors import FailureKind
from rollout.tasks.base import ChatMessages, Goal, Verdict


class Backend(ABC):
    """One browser or device, kept between episodes.

    Every method but `abort` runs on `thread`. After a failure a back end is closed, never reused.
    """

    name: ClassVar[str]
    failure_kind: ClassVar[FailureKind]
    #: The observation keys that each kind adds; those under "always" come with any.
    observation_keys: ClassVar[dict[str, tuple[str, ...]]]
    action_set: ActionSet
    launch_s: float

    def __init__(self) -> None:
        self.thread = BackendThread(self.idle)

    def idle(self) -> None:  # noqa: B027
        """Called now and then between jobs."""

    @abstractmethod
    def launch(self) -> None:
        """Start the browser or device, unless it is running and fit for another episode."""

    @abstractmethod
    def prepare(self, task_id: str, seed: int, task: Any, kinds: Collection[str]) -> None:
        """Get to a clean state for `task`, which will be observed in `kinds`."""

    @property
    @abstractmethod
    def handle(self) -> Any:
        """What the task's hooks are given: the page or the device."""

    @abstractmethod
    def actions(self, chat: Chat) -> Actions: ...

    @abstractmethod
    def setup(self, task: Any) -> tuple[Goal, dict[str, Any]]: ...

    @abstractmethod
    def perform(self, actions: Actions, name: str, arguments: dict[str, Any]) -> None:
        """Carry out one call. Raises ActionError for what is the agent's doing."""

    @abstractmethod
    def settle(self) -> str:
        """Wait for what the last actions set off. Returns an action error found meanwhile."""

    def cheat(self, task: Any, messages: ChatMessages) -> None:
        task.cheat(self.handle, messages)

    def validate(self, task: Any, messages: ChatMessages) -> Verdict:
        return task.validate(self.handle, messages)  # type: ignore[no-any-return]

    @abstractmethod
    def observe(self, kinds: Collection[str]) -> dict[str, Any]:
        """The keys of `observation_keys`, with the screenshot as a `Screenshot`."""

    @abstractmethod
    def costly_facts(self) -> dict[str, Callable[[], Any]]:
        """How to fetch the entries of `state` that are fetched only if a reward reads them."""

    @abstractmethod
    def step_facts(self) -> dict[str, Any]:
        """This back end's entries for the step's `info` and for the rewards' `state`."""

    @abstractmethod
    def now(self) -> float:
        """Seconds, on the clock that time-based rewards read."""

    def virtual_time(self) -> tuple[int | None, bool]:
        """A virtual clock's reading, and whether a real deadline has ever put its timers off."""
        return None, False

    def truncation(self) -> str | None:
        """Why the episode has to stop short, if it does."""
        return None

    @abstractmethod
    def fault(self) -> str | None:
        """What is wrong with the browser or device itself, if anything."""

    def finish(self) -> None:  # noqa: B027
        """The episode is over and torn down."""

    @abstractmethod
    def abort(self) -> None:
        """From any thread: end the processes, so that whatever waits on them raises."""

    @abstractmethod
    def close(self) -> None: ...
