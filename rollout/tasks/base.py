"""The contracts that task authors subclass."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rollout.core.types import ChatMessages, Goal, Verdict

if TYPE_CHECKING:
    from playwright.sync_api import Page

    from rollout.backends.android.device import Device


class _Task:
    """A new instance is built, from its seed, for each episode."""

    #: Promises that the same seed and actions lead to the same state, and that episodes share none.
    forkable: bool = False
    #: For a task of a `Suite`: the address of each site that it needs. Set before `setup`.
    sites: Mapping[str, str]

    def __init__(self, seed: int | None) -> None:
        self.random = np.random.RandomState(seed)

    @classmethod
    def get_task_id(cls) -> str:
        raise NotImplementedError(f"{cls.__name__} does not define get_task_id()")

    def teardown(self) -> None:
        """Release what `setup` took. Optional.

        It also runs after a failure, Ctrl-C or SIGTERM. If it raises, the error is logged and the
        score stands.
        """


class AbstractBrowserTask(_Task, ABC):
    """A job to do in a browser. It is built anew for each episode, as `Task(seed=seed,
    **kwargs)`.

        class Agree(rollout.AbstractBrowserTask):
            def setup(self, page):
                page.set_content("<input type=checkbox>")
                return "Tick the box.", {}

            def validate(self, page, chat_messages):
                done = page.locator(":checked").count() > 0
                return float(done), done, "", {}

    Its hooks get Playwright's sync `page`, and `chat_messages` are the chat so far.
    `self.random` is a `RandomState` of the `seed`. `__init__` sets `viewport` (1280 by 720)
    and `timeout` (5000 ms) for the page, and `locale` and `timezone_id` for its context.
    `slow_mo` is ignored, in favour of `browser.slow_mo`.

    Attributes are read once, before `setup`, so set them on the class or in `__init__`. Only
    `upload_files` may be set later. A text file of `static_sites` is served as UTF-8, unless
    it declares a charset of its own.

    A task may define `validate_end(page, chat_messages, ending)`, for a check that is slow or that
    leaves the page. It is called once, after the last `validate`, unless the episode breaks or is
    given up. `ending` is a `rollout.Ending`. It returns a reward, which is added to that of
    `validate`, and info. It decides success as a `validate` that ends the episode does.

    On a phone, a task may define methods that run in place of an action. Their points are in the
    page's pixels, and they raise `rollout.ActionError` for what cannot be done.

    - `on_home(page)`, `on_open_app(page, name)` and `on_app_switch(page)` are for `go_home`,
      `open_app` and the key `AppSwitch`. Without them, those are action errors.
    - `on_back(page)` is for `go_back`, which otherwise goes to the previous page.
    - `on_tap(page, x, y)` is for `tap` and `click`.
    - `on_swipe(page, start, end, ms)` is for `swipe`, `scroll` and `long_press`.
    - `on_type(page, text)` and `on_enter(page)` are for `keyboard_type` and the key `Enter`.
    """

    #: Screenshots, boxes and coordinates are this many times the size of the viewport.
    scale_factor: float = 1.0
    #: Promises that `setup` loads a page before it looks at one, so that the tab need not be
    #: emptied between episodes that have stored nothing.
    reusable_page: bool = False
    #: False promises that `setup` never waits for the page's timers, so a virtual clock stands.
    setup_needs_time: bool = True
    #: "basic" keeps to the bids and lines that BrowserGym gives, unless the config says otherwise.
    marking: str = "full"
    #: "continuous" keeps the page drawing while the agent thinks, as a game in real time needs.
    frames: str = "auto"
    #: Private hosts that the agent may open although `setup` does not, as `host` or `host:port`.
    allowed_hosts: Sequence[str] = ()
    #: The only files that the agent may upload.
    upload_files: Sequence[str | Path] = ()
    #: Folders that the browser is shown as `http://<host>/`, with no server.
    static_sites: Mapping[str, str | Path] = {}
    #: A WACZ, WARC or HAR file that answers every request in place of the network.
    archive: str | Path | None = None
    #: False promises that its verdict comes from a server or the answer, and never from the page.
    reads_page: bool = True
    #: Nothing but `static_sites` answers, so an agent cannot leave them.
    offline: bool = False
    #: One of Playwright's devices, such as "Pixel 7", or a mapping with its keys.
    emulate: str | Mapping[str, Any] | None = None
    #: The date at which pages start. With an archive, the default is that of its recording.
    page_date: datetime | None = None

    def __init__(self, seed: int | None) -> None:
        super().__init__(seed)
        self.viewport = {"width": 1280, "height": 720}
        self.slow_mo = 1000
        self.timeout = 5000
        self.locale: str | None = None
        self.timezone_id: str | None = None

    @abstractmethod
    def setup(self, page: "Page") -> tuple[Goal, dict[str, Any]]:
        """Bring `page` to the starting state. Returns the goal and an info dict.

        The goal is text, None, or a list of `text` and `image_url` parts.
        """

    @abstractmethod
    def validate(self, page: "Page", chat_messages: ChatMessages) -> Verdict:
        """Judge the last step: its reward, whether the task is over, a chat message, and info."""

    def cheat(self, page: "Page", chat_messages: ChatMessages) -> None:
        """Solve the task outright. Optional: the `oracle` policy calls it."""
        raise NotImplementedError(f"{type(self).__name__} does not define cheat()")


class AbstractAndroidTask(_Task, ABC):
    """A job to do on an Android device. It is built from its `seed` as a browser task is, and
    its hooks are the same, with a `device` in place of the page and the same `chat_messages`.

        class OpenSettings(rollout.AbstractAndroidTask):
            def setup(self, device):
                return "Open the settings.", {}

            def validate(self, device, chat_messages):
                done = device.activity().startswith("com.android.settings/")
                return float(done), done, "", {}
    """

    _backend = "android"

    def install(self, device: "Device") -> None:
        """Prepare a device for this task when it takes the task up, and not for each episode.

        It is optional. A task file's `setup_steps` run at the same time.
        """

    @abstractmethod
    def setup(self, device: "Device") -> tuple[Goal, dict[str, Any]]:
        """Bring `device` to the starting state. Returns the goal and an info dict."""

    @abstractmethod
    def validate(self, device: "Device", chat_messages: ChatMessages) -> Verdict:
        """Judge the last step: its reward, whether the task is over, a chat message, and info."""

    def cheat(self, device: "Device", chat_messages: ChatMessages) -> None:
        """Solve the task outright. Optional: the `oracle` policy calls it."""
        raise NotImplementedError(f"{type(self).__name__} does not define cheat()")

    def _activity_of_app(self, name: str) -> str | None:
        return None

    def _truncation(self, device: "Device", activity: str, away_steps: int) -> str | None:
        return None
