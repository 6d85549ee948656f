"""One running Chromium, with its Playwright driver and our DevTools connection."""

import asyncio
import contextlib
import os
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import Playwright, sync_playwright

from rollout.backends.browser.devtools import DevTools, Json
from rollout.backends.browser.downloads import Downloads
from rollout.backends.browser.executable import HOW_TO_INSTALL, find_chromium
from rollout.backends.browser.guard import Guard
from rollout.backends.browser.tab import Tab
from rollout.backends.watchdog import ProcessGuard
from rollout.config.schema import BrowserConfig
from rollout.errors import ConfigError

# Chromium reads only the last --disable-features, so this repeats what matters of Playwright's.
_DISABLED_FEATURES = (
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,"
    "HttpsFirstBalancedModeAutoEnable,LensOverlay,MediaRouter,PaintHolding,OptimizationHints,"
    "ThirdPartyStoragePartitioning,AvoidCorsURLLoaderRestartOnRedirect,NetworkTimeServiceQuerying,"
    "PreconnectToSearch,Translate,"
    # Scroll bars show in screenshots, as they do in BrowserGym.
    "OverlayScrollbars,ExtendedOverlayScrollbars,"
    # All frames of a tab share a process, so that one session sees them all.
    "IsolateOrigins,site-per-process,IsolateSandboxedIframes,"
    # A load reuses the tab's compositor.
    "RenderDocument"
)
_SWITCHES = (
    "--remote-debugging-port=0",
    "--disable-site-isolation-trials",
    "--disable-smooth-scrolling",
    # Else a scaled tab sets its text otherwise once it has loaded a second page.
    "--disable-font-subpixel-positioning",
    f"--disable-features={_DISABLED_FEATURES}",
)
_PORT_FILE_S = 10.0
_HEADLESS_SWITCHES = ("--disable-gpu", "--in-process-gpu")
_COPY_NOTHING = """() => {
  document.oncopy = (event) => (event.clipboardData.setData('text/plain', ''), false);
  document.execCommand('copy');
}"""


class Chromium:
    def __init__(self, config: BrowserConfig, log: Callable[[str], None]) -> None:
        self._config, self._log = config, log
        self.virtual_time = config.clock == "virtual"
        self._process_guard = ProcessGuard()
        self._playwright: Playwright | None = None
        self._devtools: DevTools | None = None
        #: Every open tab of every context, by target id, oldest first.
        self.tabs: dict[str, Tab] = {}

    @property
    def devtools(self) -> DevTools:
        assert self._devtools, "not launched"
        return self._devtools

    def launch(self) -> None:
        options = self._launch_options()
        marker = f"--rollout-instance={uuid.uuid4().hex}"
        scratch = tempfile.mkdtemp(prefix="rollout-")  # short, for the sockets inside
        self._process_guard.add(folders=[scratch])
        options["args"].append(marker)
        options["env"] = {**(options.get("env") or os.environ), "TMPDIR": scratch}
        options.setdefault("artifacts_dir", scratch)
        options.setdefault("downloads_path", f"{scratch}/downloads")
        self._playwright = sync_playwright().start()
        self._playwright.selectors.set_test_id_attribute("bid")
        try:
            self.browser = self._playwright.chromium.launch(**options)
        except PlaywrightError as error:
            if "Executable doesn't exist" in error.message:
                raise ConfigError(f"Playwright's Chromium is missing. {HOW_TO_INSTALL}") from None
            raise
        profile = self._watch_processes(marker)
        port, path = _devtools_address(profile)
        self._devtools = DevTools(f"ws://127.0.0.1:{port}{path}", self.pump)
        self.guard = Guard(self.devtools, self.tabs, self._config.allowed_hosts, int(port))
        self.downloads = Downloads(
            self.devtools, self.tabs, self._config, Path(options["downloads_path"])
        )
        self.devtools.listeners[""] = self._on_event
        self.devtools.call("Fetch.enable", {"patterns": [{"urlPattern": "*"}]})
        self.devtools.call(
            "Target.setAutoAttach",
            {
                "autoAttach": True,
                "waitForDebuggerOnStart": True,
                "flatten": True,
                "filter": [{"type": "page"}],
            },
        )

    def pump(self) -> None:
        """Let Playwright deliver its events. Its public API cannot without a round trip."""
        if self._playwright and self._devtools:
            self._playwright._sync(asyncio.sleep(0.0005))

    def clear_clipboard(self) -> None:
        """From a page of our own, since the episode's may be a picture, or in any other state."""
        with self.browser.new_context() as context:
            context.new_page().evaluate(_COPY_NOTHING)

    def fault(self) -> str | None:
        if self._devtools is None:
            return None
        try:
            # Through both connections, so that news of a crash has arrived by the end.
            self.browser.new_browser_cdp_session().detach()
            self.devtools.call("Browser.getVersion")
        except Exception:
            return self.devtools.fault or "Chromium or Playwright's driver has gone"
        return None

    def abort(self) -> None:
        if self._devtools:
            self._devtools.close()
        self._process_guard.destroy()

    def close(self) -> None:
        self.abort()
        if playwright := self._playwright:
            self._playwright = None
            with contextlib.suppress(Exception):
                playwright.stop()

    def _launch_options(self) -> dict[str, Any]:
        config = self._config
        options = {"headless": config.headless, **config.pw_chromium_kwargs}
        if not options.keys() & {"executable_path", "channel"}:
            options["executable_path"] = find_chromium(config.executable, options["headless"])
        lean = _HEADLESS_SWITCHES if options["headless"] else ()
        options["args"] = [*_SWITCHES, *lean, *options.get("args", ())]
        options.setdefault("ignore_default_args", ["--hide-scrollbars"])
        options.setdefault("slow_mo", config.slow_mo)
        return options

    def _watch_processes(self, marker: str) -> Path:
        """Put the browser and the driver under the watchdog. Returns the profile folder."""
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                # Chromium may rewrite its arguments into one string.
                command = " ".join(process.cmdline())
                if marker in command and os.getpgid(process.pid) == process.pid:
                    profile = command.partition("--user-data-dir=")[2].partition(" --")[0]
                    self._process_guard.add([process.pid, process.ppid()], [profile])
                    return Path(profile)
        raise RuntimeError("Chromium exited as soon as it had started")

    def _on_event(self, method: str, params: Json) -> None:
        if method == "Fetch.requestPaused":
            self.guard.on_request(params)
        elif method.startswith("Browser.download"):
            self.downloads.on_event(method, params)
        elif method == "Target.attachedToTarget":
            info = params["targetInfo"]
            self.tabs[info["targetId"]] = Tab(
                self.devtools, params["sessionId"], info, self.virtual_time, self._log
            )
        elif method == "Target.detachedFromTarget":
            self.devtools.end_session(params["sessionId"])
            if tab := self.tabs.pop(params.get("targetId", ""), None):
                tab.closed = True


def _devtools_address(profile: Path) -> list[str]:
    """The port and the path. On a busy machine, Chromium writes them after its launch."""
    file, deadline = profile / "DevToolsActivePort", time.monotonic() + _PORT_FILE_S
    while not (file.exists() and file.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.01)
    return file.read_text().split()
