"""One running Chromium. It passes each DevTools event on to the slot that the event is about."""

import contextlib
import os
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import psutil
from playwright.sync_api import Browser, Playwright
from playwright.sync_api import Error as PlaywrightError

from rollout.backends.browser.chromium import switches
from rollout.backends.browser.chromium.devtools import DevTools, DevToolsSocket, Json, ProtocolError
from rollout.backends.browser.chromium.driver import SharedDriver
from rollout.backends.browser.chromium.executable import HOW_TO_INSTALL, find_chromium
from rollout.backends.browser.workers import Workers
from rollout.backends.watchdog import ProcessGuard
from rollout.config.schema import BrowserConfig
from rollout.core.errors import ConfigError, EpisodeFailure

#: The path of a socket in the scratch folder may have 107 bytes.
_LONGEST_TEMP_PATH = 60
#: The variable by which `js/relay.js` knows our Chromium, and where to listen.
_SOCKET = "ROLLOUT_DEVTOOLS_SOCKET"
#: Playwright's words for the several ways in which Chromium says so, and the other two.
_SANDBOX_REFUSED = re.compile(r"sandboxing failed|SUID sandbox|Failed to move to new namespace")
#: How long a request waits for its frame to be announced.
_OWNER_S = 5.0


class EventReceiver(Protocol):
    """A slot, as Chromium sees it: it has frames, and takes the events that are about them."""

    def has_frame(self, frame: str) -> bool: ...

    def on_event(self, method: str, params: Json) -> None: ...


class NoSandboxError(Exception):
    """This machine cannot give Chromium its sandbox. The next Chromium does without."""


class Chromium:
    #: Root cannot have one, and a container may refuse the namespaces that it needs.
    _may_have_sandbox = os.geteuid() != 0

    def __init__(self, config: BrowserConfig) -> None:
        self._config = config
        self._tries_sandbox = (
            Chromium._may_have_sandbox and "chromium_sandbox" not in config.pw_chromium_kwargs
        )
        self._process_guard = ProcessGuard()
        self.driver = SharedDriver() if config.is_shared else None
        if self.driver:
            self._process_guard.add([self.driver.process.pid])
        self.connection: DevToolsSocket | None = None
        self.slots: set[EventReceiver] = set()
        self.episodes = 0
        self._options: dict[str, Any] = {}
        self._launching, self._making_context = threading.Lock(), threading.Lock()
        self._maker: EventReceiver | None = None
        #: The slot of each browser context, target and download, by its id.
        self._owners: dict[str, EventReceiver] = {}
        self._workers = Workers()
        self.has_ended = False

    def launch(self, playwright: Playwright) -> Browser:
        """Starts Chromium. With a shared driver, later callers get the browser that is running."""
        with self._launching:
            marker = f"--rollout-instance={uuid.uuid4().hex}"
            self._options = self._options or self._launch_options(marker)
            is_first = self.connection is None
            try:
                browser = playwright.chromium.launch(**self._options)
                if is_first:
                    self._watch_processes(marker)
                    self._connect(self.socket_path)
            except BaseException as error:
                if is_first and self._tries_sandbox and _SANDBOX_REFUSED.search(str(error)):
                    Chromium._may_have_sandbox = False
                if is_first:  # else it is this slot's failure alone
                    self.end()
                if isinstance(error, PlaywrightError) and "doesn't exist" in error.message:
                    message = f"Playwright's Chromium is missing. {HOW_TO_INSTALL}"
                    raise ConfigError(message) from None
                if self._tries_sandbox and not Chromium._may_have_sandbox:
                    raise NoSandboxError from error
                raise
            return browser

    @property
    def socket_path(self) -> str:
        return str(self._options["env"][_SOCKET])

    @property
    def downloads_folder(self) -> Path:
        return Path(self._options["downloads_path"])

    @contextlib.contextmanager
    def making_context(self, slot: EventReceiver) -> Iterator[None]:
        """Gives `slot` the context made meanwhile, whose id Playwright does not tell."""
        with self._making_context:
            self._maker = slot
            try:
                yield
                for each in self.devtools.call("Target.getBrowserContexts")["browserContextIds"]:
                    self._owners.setdefault(each, slot)
            finally:
                self._maker = None

    def end(self) -> None:
        """Kills Chromium and its driver. Any thread may call it."""
        self.has_ended = True
        if self.connection:
            self.connection.close()
        self._process_guard.destroy()

    def _connect(self, socket_path: str) -> None:
        self.connection = DevToolsSocket(socket_path)
        self.devtools = DevTools(self.connection)
        self.devtools.listen("", self._on_event)
        # This brings the events of every context. Playwright says where each one's files go.
        downloads = {"behavior": "deny", "eventsEnabled": True}
        self.devtools.call("Browser.setDownloadBehavior", downloads)
        self.devtools.call("Fetch.enable", {"patterns": [{"urlPattern": "*"}]})
        attaching = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True}
        self.devtools.call("Target.setAutoAttach", {**attaching, "filter": [{"type": "page"}]})

    def _launch_options(self, marker: str) -> dict[str, Any]:
        config = self._config
        options = {"headless": config.headless, **config.pw_chromium_kwargs}
        if not options.keys() & {"executable_path", "channel"}:
            options["executable_path"] = find_chromium(config.executable, options["headless"])
        lean = switches.HEADLESS if options["headless"] else ()
        options["args"] = [*switches.ALWAYS, *lean, *options.get("args", ()), marker]
        is_short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
        scratch = tempfile.mkdtemp(prefix="rollout-", dir=None if is_short else "/tmp")
        self._process_guard.add(folders=[scratch])
        own = {"TMPDIR": scratch, _SOCKET: f"{scratch}/devtools"}
        options["env"] = {**(options.get("env") or os.environ), **own}
        defaults = {
            "chromium_sandbox": self._tries_sandbox,
            "ignore_default_args": ["--hide-scrollbars"],
            "slow_mo": config.slow_mo,
            # After either signal, a task's `teardown` may need its page.
            "handle_sigint": False,
            "handle_sigterm": False,
            "artifacts_dir": scratch,
            "downloads_path": f"{scratch}/downloads",
        }
        return defaults | options

    def _watch_processes(self, marker: str) -> None:
        """Puts the browser, its profile and the driver under the watchdog."""
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                # Chromium may rewrite its arguments into one string.
                command = " ".join(process.cmdline())
                if marker in command and os.getpgid(process.pid) == process.pid:
                    profile = command.partition("--user-data-dir=")[2].partition(" --")[0]
                    self._process_guard.add([process.pid, process.ppid()], [profile])
                    return
        raise RuntimeError("Chromium exited as soon as it had started")

    def _on_event(self, method: str, params: Json) -> None:
        if self.driver is None:
            owner = next(iter(self.slots), None)
        elif method == "Target.attachedToTarget":
            info = params["targetInfo"]
            if owner := self._owners.get(info.get("browserContextId", ""), self._maker):
                self._owners[info["targetId"]] = owner
        elif method == "Target.detachedFromTarget":
            owner = self._owners.pop(params.get("targetId", ""), None)
        elif method == "Browser.downloadProgress":
            owner = self._owners.get(params["guid"])
        elif method == "Browser.downloadWillBegin":
            if owner := self._owner_of(params["frameId"]):
                self._owners[params["guid"]] = owner
        else:
            owner = self._owner_of(params.get("frameId", ""))
            if owner is None and method == "Fetch.requestPaused":
                deadline = time.monotonic() + _OWNER_S
                self._workers.submit(partial(self._pass_on_later, params, deadline))
        if owner:
            owner.on_event(method, params)

    def _owner_of(self, frame: str) -> EventReceiver | None:
        holders = (slot for slot in self.slots.copy() if slot.has_frame(frame))
        return self._owners.get(frame) or next(holders, None)

    def _pass_on_later(self, request: Json, deadline: float) -> None:
        """Finds the slot of a request that a worker made, or whose frame is not announced yet."""
        frame, owner = request.get("frameId", ""), None
        with contextlib.suppress(EpisodeFailure):
            with contextlib.suppress(ProtocolError):
                info = self.devtools.call("Target.getTargetInfo", {"targetId": frame})["targetInfo"]
                owner = self._owners.get(info.get("browserContextId", ""))
            while not (owner := owner or self._owner_of(frame)) and time.monotonic() < deadline:
                time.sleep(0.005)
            if owner:
                owner.on_event("Fetch.requestPaused", request)
            else:
                refusal = {"requestId": request["requestId"], "errorReason": "Aborted"}
                self.devtools.post("Fetch.failRequest", refusal)
