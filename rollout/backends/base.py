"""What the environment needs of a browser, a device or any other screen."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from rollout.actions.sets import Actions, ActionSet, Chat
from rollout.backends.thread import BackendThread
from rollout.config.schema import BackendConfig, Limits
from rollout.core.errors import FailureKind
from rollout.core.types import ChatMessages, Goal, Observation, Platform, Verdict


@dataclass
class Access:
    """What an episode may change of the sites that it reaches."""

    #: The addresses of the shared sites that it must not change, each with the paths to which any
    #: request is safe.
    read_only: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The addresses of the sites that are leased to it alone.
    leased: Collection[str] = ()
    #: It takes an earlier attempt's actions again, and may change only what is its own.
    is_repeat: bool = False
    #: Every server on loopback counts as its own.
    owns_loopback: bool = False
    #: The back end has refused a request of such a repeat, which so did not go as the first did.
    has_withheld: bool = False


@dataclass(frozen=True)
class EpisodeSettings:
    """What the config and the task decide for one episode. A back end may add fields to it."""

    #: What prompts and models' formats are told about the screen.
    platform: Platform
    #: The actions that the agent may take.
    action_set: ActionSet


@dataclass(frozen=True)
class DevToolsAccess:
    """Any thread may call its functions."""

    socket_path: str
    context_id: str
    #: Raises ActionError for an address that no request would bring before the guard.
    check_url: Callable[[str], None]
    #: Tells which tab the program is working in, by its target's id.
    use_tab: Callable[[str], None]


class Backend(ABC):
    """One browser or device, kept between episodes.

    Every method but `__init__`, `turn` and `abort` runs on `thread`. A back end that has a `fault`,
    or misses a deadline, is closed and never used again.

    Its actions are the methods of its `actions_class` that are marked as in `@action("bid",
    "click('12')")`, which gives the action's subset and an example for prompts. They raise
    `ActionError` for the agent's mistakes. Models' formats and `rollout play` take it for a phone
    if it has the action `tap` and no `mouse_click`. A task for it is any class with
    `__init__(seed)`, `setup` and `validate`, whose hooks get its `handle`.
    """

    config_class: ClassVar[type[BackendConfig]] = BackendConfig
    actions_class: ClassVar[type[Actions]] = Actions
    #: The observation keys that each kind adds; those under "always" come with any.
    observation_keys: ClassVar[dict[str, tuple[str, ...]]] = {
        "always": ("url",),
        "axtree": ("axtree_txt",),
        "screenshot": ("screenshot",),
    }
    failure_kind: ClassVar[FailureKind] = FailureKind.DEVICE
    #: The attribute of the Gymnasium environment that gives `handle`.
    handle_name: ClassVar[str] = "device"
    #: The deadline for `launch`.
    launch_s: float = 120.0
    #: The name under which it is registered.
    name: str
    #: Gives the platform and the actions for a task. The registry sets it.
    settings_for: Callable[[Any], EpisodeSettings]
    #: The settings of the current episode. The supervisor sets them before `prepare`.
    episode_settings: EpisodeSettings

    def __init__(self, config: Any, limits: Limits) -> None:
        """`config` is a `config_class`, and `limits` are the run's. `launch` starts it."""
        self.config, self.limits = config, limits
        #: The actions of the current episode, which follow its settings.
        self.action_set = ActionSet(
            self.actions_class, config.action_subsets, config.extra_subsets()
        )
        self.thread = BackendThread(self.idle, self.working)
        #: Adds a line to the run's log, under the episode's id. Any thread may call it.
        self.log: Callable[[str], None] = lambda line: None
        #: What the next episode may change. It is set before `prepare`.
        self.access = Access()

    def idle(self) -> None:  # noqa: B027
        """Does what cannot wait for the next job. It is called now and then between jobs."""

    def working(self) -> contextlib.AbstractContextManager[None]:
        """Returns what is held during each job, such as a step or a user's call on the handle."""
        return contextlib.nullcontext()

    @abstractmethod
    def launch(self) -> None:
        """Starts the browser or device, unless it is running and fit for another episode."""

    def resolve_settings(self, task_id: str, task: Any, kinds: Collection[str]) -> EpisodeSettings:
        """Returns the settings for an episode of `task`, which will be observed in `kinds`.

        The rules, the policy and its prompts take the platform and the actions from these. Override
        it if your tasks differ in either.
        """
        return self.settings_for(task)

    @abstractmethod
    def prepare(self, task_id: str, seed: int, task: Any, kinds: Collection[str]) -> None:
        """Gets to a clean state for `task`, which will be observed in `kinds`."""

    def turn(self, patience_s: float) -> contextlib.AbstractContextManager[None]:
        """Returns what the caller holds during a reset or a step.

        The caller waits for it for up to `patience_s`, and no limit counts that wait.
        """
        return contextlib.nullcontext()

    def devtools_access(self) -> DevToolsAccess | None:
        """Returns how a program may drive this episode's browser, if the config allows that."""
        return None

    def cold_start(self) -> str | None:
        """Returns why `prepare` could not keep the last episode's caches, if it could not."""
        return None

    @property
    @abstractmethod
    def handle(self) -> Any:
        """The task's hooks are given this, such as the page or the device."""

    @abstractmethod
    def actions(self, chat: Chat) -> Actions:
        """Builds an `actions_class` for this episode."""

    def setup(self, task: Any) -> tuple[Goal, dict[str, Any]]:
        """Calls the `task`'s `setup` with the handle."""
        return task.setup(self.handle)  # type: ignore[no-any-return]

    def perform(self, actions: Actions, name: str, arguments: dict[str, Any]) -> None:
        """Carries out one call. Raises ActionError for what is the agent's doing."""
        getattr(actions, name)(**arguments)

    def settle(self) -> str:
        """Waits for what the last actions set off. Returns an action error found meanwhile."""
        return ""

    def await_pending(self) -> None:  # noqa: B027
        """Waits for work that was put off, such as saving a draft, before the last verdict."""

    def cheat(self, task: Any, messages: ChatMessages) -> None:
        """Calls the `task`'s `cheat` with the handle and the chat's `messages`."""
        task.cheat(self.handle, messages)

    def validate(self, task: Any, messages: ChatMessages) -> Verdict:
        """Calls the `task`'s `validate` with the handle and the chat's `messages`."""
        return task.validate(self.handle, messages)  # type: ignore[no-any-return]

    @abstractmethod
    def observe(self, kinds: Collection[str]) -> Observation:
        """Returns the keys of `observation_keys`, with the screenshot as a `Screenshot`."""

    def costly_facts(self) -> dict[str, Callable[[], Any]]:
        """Returns a function for each entry of `state` that is fetched only when it is needed."""
        return {"screen_text": lambda: self.observe(["axtree"])["axtree_txt"], "log_lines": list}

    def stored_facts(self, kinds: Collection[str]) -> Collection[str]:
        """Names the costly facts that are cheap enough to fetch for every stored step."""
        return ()

    def step_facts(self) -> dict[str, Any]:
        """Returns this back end's entries for the step's `info` and the rewards' `state`."""
        return {"dialogs": []}

    def now(self) -> float:
        """Returns the seconds on the clock that time-based rewards read."""
        return time.monotonic()

    def virtual_time(self) -> tuple[int | None, bool]:
        """Returns a virtual clock's time, and whether a real deadline ever put its timers off."""
        return None, False

    def truncation(self) -> str | None:
        """Returns why the episode has to stop short, if it does."""
        return None

    @abstractmethod
    def fault(self) -> str | None:
        """Returns what is wrong with the browser or device itself, if anything."""

    def is_lost(self) -> bool:
        """Whether that fault is the machine's for sure, as when a process was killed. Otherwise
        the episode's actions are taken again, to see whether they caused it."""
        return True

    def before_teardown(self) -> None:  # noqa: B027
        """Frees the handle for the task's `teardown`. Any thread may call it."""

    def finish(self) -> None:  # noqa: B027
        """Cleans up after `teardown`. The episode may have broken at any point after `prepare`."""

    @abstractmethod
    def abort(self) -> None:
        """Ends the processes, so that whatever waits on them raises. Any thread may call it."""

    def close(self) -> None:
        """Ends the browser or device for good."""
        self.abort()
