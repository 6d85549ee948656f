"""Room in a Chromium for one episode at a time, with all that is its own there."""

import contextlib
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from playwright.sync_api import Browser, BrowserContext, Playwright

from rollout.backends.base import Access
from rollout.backends.browser.chromium import playwright_compat
from rollout.backends.browser.chromium.devtools import DevTools, Json
from rollout.backends.browser.chromium.process import Chromium
from rollout.backends.browser.chromium.scripts import BINDING
from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.isolation.dialogs import Dialogs
from rollout.backends.browser.isolation.leftovers import Leftovers
from rollout.backends.browser.network.archived import ArchivedSite
from rollout.backends.browser.network.downloads import Downloads
from rollout.backends.browser.network.guard import AddressGuard
from rollout.backends.browser.network.recording import HarRecordings
from rollout.backends.browser.network.router import Router
from rollout.backends.browser.network.static import StaticSites
from rollout.backends.browser.network.writes import WriteRule
from rollout.backends.browser.settings import BrowserSettings
from rollout.config.schema import BrowserConfig
from rollout.core.errors import EpisodeFailure

_GONE = "Chromium or Playwright's driver has gone"
#: A shared Chromium that answers nothing for this long has frozen.
_FROZEN_S = 20.0
_MOST_PUMPS = 4
_COPY_NOTHING = """() => {
  document.oncopy = (event) => (event.clipboardData.setData('text/plain', ''), false);
  document.execCommand('copy');
}"""
_joining = threading.Lock()
#: By config: the Chromium that new slots join.
_shared: dict[str, Chromium] = {}


class BrowserSlot:
    """A slot has a Playwright client, tabs, a router and downloads. With `episodes_per_actor`, the
    slots of a process share one Chromium. Otherwise each has its own."""

    def __init__(self, config: BrowserConfig, log: Callable[[str], None]) -> None:
        self.config, self.log = config, log
        self._playwright: Playwright | None = None
        self._devtools: DevTools | None = None
        #: Every open tab of its contexts, by target id, oldest first.
        self.tabs: dict[str, Tab] = {}
        #: Contexts that wait for a later episode. Their tabs are not in `tabs`.
        self.set_aside: set[BrowserContext] = set()
        self.leftovers, self.dialogs = Leftovers(), Dialogs(accepts=config.dialogs == "accept")
        #: If the browser is shared: what the episode has copied, as JSON.
        self.clipboard: str | None = None
        #: What stands in for the network, if anything does.
        self.recordings: ArchivedSite | HarRecordings | None = None
        with _joining:
            self.chromium = _joinable(config) or Chromium(config)
            self.chromium.slots.add(self)
            if config.is_shared:
                _shared[repr(config)] = self.chromium
        self._channel = self.chromium.driver and self.chromium.driver.open_channel()

    @property
    def devtools(self) -> DevTools:
        assert self._devtools, "not launched"
        return self._devtools

    @property
    def devices(self) -> dict[str, Any]:
        assert self._playwright, "not launched"
        return self._playwright.devices

    @property
    def is_fit(self) -> bool:
        """Whether the slot can take another episode."""
        return not (self.devtools.fault or _is_spent(self.chromium, self.config))

    def launch(self) -> None:
        channel, chromium = self._channel, self.chromium
        self._playwright = (
            channel.start_client() if channel else playwright_compat.start_client_and_driver()
        )
        self._playwright.selectors.set_test_id_attribute("bid")
        playwright_compat.watch_calls(self._playwright, self.leftovers.calls.note)
        self.browser = browser = chromium.launch(self._playwright)
        if self.config.is_shared:
            for make in (Browser.new_context, Browser.new_page):
                vars(browser)[make.__name__] = partial(self._make_context, make)
        assert chromium.connection
        with self.leftovers.calls.ignored():
            self._playwrights_session = browser.new_browser_cdp_session()
        devtools = DevTools(chromium.connection, self.pump)
        cache = self.leftovers.cache
        self.router = Router(devtools, self.tabs, cache, self.log, self.config.block)
        self.downloads = Downloads(devtools, self.tabs, self.config, chromium.downloads_folder)
        self._devtools = devtools

    def begin_episode(self, settings: BrowserSettings, seed: int, access: Access) -> None:
        self.chromium.episodes += 1
        self.recordings = HarRecordings(settings.recordings, seed) if settings.recordings else None
        self.leftovers.cache.archive = settings.archive
        if settings.archive:
            self.recordings = ArchivedSite(settings.archive)
        sites = StaticSites(settings.context.static_sites, self.leftovers.cache.note_file)
        guard = AddressGuard(
            self.tabs,
            self.config.allowed_hosts,
            settings.allowed_hosts,
            own=sites.folders,
            is_offline=settings.is_offline,
        )
        writes = WriteRule(access, shares_nothing=settings.forkable)
        self.router.begin_episode(guard, writes, [x for x in (sites, self.recordings) if x])
        self.downloads.begin_episode()

    def note_input(self) -> None:
        if isinstance(self.recordings, ArchivedSite):
            self.recordings.has_had_input = True

    def take_unrecorded(self) -> list[str] | None:
        """Returns the new requests that the recordings lack, or None if the network is live."""
        return self.recordings.take_unrecorded() if self.recordings else None

    def pump(self) -> None:
        if (playwright := self._playwright) and self._devtools:
            for _ in range(_MOST_PUMPS):
                if not playwright_compat.has_news(playwright):
                    break
                playwright_compat.run_handlers(playwright)

    def catch_up(self) -> None:
        """Lets Playwright, and a task's listeners, hear all that Chromium has said so far."""
        self._playwrights_session.send("Browser.getVersion")

    def clear_clipboard(self) -> None:
        """Empties the clipboard from a new page, since the episode's page may be in any state."""
        with self.leftovers.calls.ignored(), self.browser.new_context() as context:
            context.new_page().evaluate(_COPY_NOTHING)

    def fault(self) -> str | None:
        if self._devtools is None:
            return None
        try:
            # Through both connections, so that news of a crash has arrived by the end.
            self.catch_up()
            self.devtools.call("Browser.getVersion")
        except Exception:
            return self.devtools.fault or _GONE
        return None

    def abort(self) -> None:
        """Gives the slot up, from any thread. Other slots go on, unless Chromium has frozen."""
        chromium = self.chromium
        with _joining:
            if self not in chromium.slots:
                return
            chromium.slots.remove(self)
            chromium.has_ended |= not chromium.slots
        if self._devtools:
            self.router.is_closed = True
            self._devtools.fail("Chromium was closed")
        if chromium.driver and self._channel:
            chromium.driver.close_channel(self._channel)
        if chromium.has_ended or chromium.connection is None:
            chromium.end()
        elif not _is_spent(chromium, self.config):
            threading.Thread(target=_end_if_frozen, args=(chromium,), daemon=True).start()

    def close(self) -> None:
        self.abort()
        if playwright := self._playwright:
            self._playwright = None
            with contextlib.suppress(Exception):
                playwright.stop()

    def has_frame(self, frame: str) -> bool:
        return any(frame in tab.parents for tab in list(self.tabs.values()))

    def on_event(self, method: str, params: Json) -> None:
        if self._devtools:
            self._devtools.handle(self._on_browser_event, method, params)

    def _on_browser_event(self, method: str, params: Json) -> None:
        if method == "Fetch.requestPaused":
            self.router.on_request(params)
        elif method.startswith("Browser.download"):
            self.downloads.on_event(method, params)
        elif method == "Target.attachedToTarget":
            new = Tab(self.devtools, params, self.config, self._on_tab_event)
            self.tabs[new.id] = new
            self.router.sockets.limit_new_tab(new)
            new.post("Runtime.runIfWaitingForDebugger")
        elif method == "Target.detachedFromTarget":
            self.devtools.end_session(params["sessionId"])
            if tab := self.tabs.pop(params.get("targetId", ""), None):
                tab.closed = True

    def _on_tab_event(self, tab: Tab, method: str, params: Json) -> None:
        self.leftovers.note_event(method, params)
        if method == "Network.webSocketCreated":
            self.router.on_socket(params["url"])
        elif method.startswith("Page.javascriptDialog"):
            self.dialogs.on_event(tab, method, params)
        elif method == "Runtime.bindingCalled" and params["name"] == BINDING:
            trace, _, contents = params["payload"].partition(" {")
            if trace == "copied":
                self.clipboard = f"{{{contents}"
            else:
                tab.traces.add(trace)
                self.leftovers.traces.add(trace)
        elif method == "Runtime.consoleAPICalled" and params["type"] in ("error", "assert"):
            self.log(f"page: {' '.join(map(_described, params['args']))}")
        elif method == "Runtime.exceptionThrown":
            details = params["exceptionDetails"]
            self.log(f"page: {details['text']} {_described(details.get('exception', {}))}")

    def _make_context(self, make: Callable[..., Any], **options: Any) -> Any:
        with self.chromium.making_context(self):
            return make(self.browser, **options)


def _described(value: Json) -> str:
    return str(value.get("value", value.get("description", "")))


def _joinable(config: BrowserConfig) -> Chromium | None:
    found = _shared.get(repr(config))
    return found if found and not _is_spent(found, config) else None


def _is_spent(chromium: Chromium, config: BrowserConfig) -> bool:
    connection, driver = chromium.connection, chromium.driver
    is_lost = (connection and connection.fault) or (driver and driver.has_ended)
    is_old = chromium.episodes >= config.recycle_episodes * max(1, len(chromium.slots))
    return bool(is_lost or is_old or chromium.has_ended)


def _end_if_frozen(chromium: Chromium) -> None:
    """Ends Chromium if it or its driver no longer answers, which may be why a slot gave up."""
    assert chromium.driver
    reply, deadline = chromium.devtools.post("Browser.getVersion"), time.monotonic() + _FROZEN_S
    with contextlib.suppress(EpisodeFailure):
        if chromium.driver.answers(_FROZEN_S) and chromium.devtools.wait_until(
            lambda: reply.done, deadline
        ):
            return
    chromium.end()
