"""One browser context: its tabs and which of them is active."""

import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from playwright.sync_api import CDPSession, Page
from playwright.sync_api import Error as PlaywrightError

from rollout.backends.browser.chromium.scripts import page_script
from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.isolation.slot import BrowserSlot
from rollout.backends.browser.isolation.task_changes import TaskChanges
from rollout.backends.browser.observing.marks import Marks
from rollout.core.errors import EpisodeFailure

_STOP_S = 1.0
#: Peer connections would pass by the proxy and the router. A machine with no network is online.
_FOR_ARCHIVES = """delete window.RTCPeerConnection;
delete window.webkitRTCPeerConnection;
Object.defineProperty(Navigator.prototype, 'onLine', { get: () => true });"""


class TabbedContext:
    def __init__(self, slot: BrowserSlot, options: Mapping[str, Any], scale: float) -> None:
        self.slot, self.devtools, self.scale, config = slot, slot.devtools, scale, slot.config
        self.playwright = slot.browser.new_context(**options)
        self.playwright.add_init_script(page_script(config.clock == "virtual", config.is_shared))
        if slot.leftovers.cache.archive:
            self.playwright.add_init_script(_FOR_ARCHIVES)
        self._is_mobile = bool(options.get("is_mobile"))
        self._clock_script: Any = None
        self.playwright.on("page", self._follow_task_calls)
        if config.dialogs == "accept":
            self.playwright.on("dialog", _accept)
        elif config.dialogs == "agent":
            self.playwright.on("dialog", lambda dialog: None)  # or Playwright would dismiss it
        #: The tabs that Playwright has announced, oldest first.
        self.tabs: list[Tab] = []
        self._recent: list[Page] = []
        self._marks: dict[Page, Marks] = {}
        self._sessions: dict[Tab, CDPSession] = {}
        #: The seconds for which this step's settling has waited, by what it waited for.
        self.waits: defaultdict[str, float] = defaultdict(float)
        self.has_opened_tabs = False
        #: The tab in which a program with a DevTools address last worked. It is the active one.
        self.guest_target: str | None = None
        #: Its pages draw no more frames than the agent sees.
        self.rests = False
        #: Something may have been copied. The clipboard is the whole browser's.
        self.used_clipboard = False
        #: The first tab's count of documents, if it still shows the last episode's.
        self.retired_at: int | None = None
        self.first_tab = self._adopt(self.playwright.new_page())
        if scale != 1:
            self.first_tab.scale_screen(**options["viewport"], scale=scale)
        self._task_changes = [TaskChanges(x) for x in (slot.browser, self.playwright, self.page)]
        slot.leftovers.begin_context()
        slot.dialogs.is_ours = self._answers_dialogs

    @property
    def page(self) -> Page:
        return self._recent[-1]

    @property
    def tab(self) -> Tab:
        return next(tab for tab in self.tabs if tab.page is self.page)

    @property
    def marks(self) -> Marks:
        return self._marks[self.page]

    def set_clock_script(self, script: str | None) -> None:
        """Sets the script that starts the clock of each document to come."""
        with self.slot.leftovers.calls.ignored():
            # The old one goes last, or a document that came in between would keep real time.
            new = script and self.playwright.add_init_script(script)
            old, self._clock_script = self._clock_script, new
            if old:
                old.close()

    def activate(self, page: Page) -> None:
        if any(tab.page is page for tab in self.tabs):
            self._recent = [*(each for each in self._recent if each is not page), page]
        else:
            self._adopt(page)

    def sync_tabs(self, deadline: float) -> None:
        """Catches up with tabs that opened or closed. The newest becomes active."""
        while True:
            for page in self.playwright.pages:
                if all(tab.page is not page for tab in self.tabs):
                    with contextlib.suppress(PlaywrightError, LookupError):  # closed meanwhile
                        self._adopt(page)
            self.tabs = [tab for tab in self.tabs if not tab.closed]
            self._recent = [page for page in self._recent if any(t.page is page for t in self.tabs)]
            # Playwright announces a pop-up only once its first document has come.
            if not self.arriving or time.monotonic() >= deadline:
                break
            self.devtools.wait_until(
                lambda: not self.arriving or len(self.playwright.pages) > len(self.tabs), deadline
            )
            self.slot.pump()
        if not self.tabs:
            self._adopt(self.playwright.new_page())
        for tab in self.tabs:
            if tab.id == self.guest_target and tab.page:
                self.activate(tab.page)

    @property
    def arriving(self) -> list[Tab]:
        tabs = list(self.slot.tabs.values())
        return [
            tab for tab in tabs if tab.page is None and tab.context_id == self.first_tab.context_id
        ]

    @contextlib.contextmanager
    def keeping_active_tab(self) -> Iterator[None]:
        page = self.page
        yield
        self.sync_tabs(0)
        if not page.is_closed():
            self.activate(page)

    def offer_clipboard(self) -> None:
        """Tells the active tab's frames what the episode has copied, if the browser is shared."""
        if copied := self.slot.clipboard:
            with contextlib.suppress(ValueError):
                contents, tab = json.loads(copied), self.tab
                for frame in list(tab.contexts):
                    tab.ask("setClipboard", contents, frame=frame)
                    tab.answer_unless_leaving(tab.ask_page("setClipboard", contents, frame=frame))

    def clear_clipboard(self) -> None:
        self.sync_tabs(0)
        is_used = self.used_clipboard or "clipboard" in self.slot.leftovers.traces
        self.used_clipboard, self.slot.clipboard = False, None
        self.slot.leftovers.traces.discard("clipboard")
        if is_used and not self.slot.config.is_shared:
            self.slot.clear_clipboard()

    def has_listener(self, event: str) -> bool:
        """Returns whether the task listens for the event, on the context or on the first tab."""
        return any(each.has_listener(event) for each in self._task_changes)

    def forget_task(self) -> None:
        """Undoes what a task can do to Playwright's objects without the driver's knowledge."""
        for each in self._task_changes:
            each.remove()
        self.first_tab.dialogs.clear()
        self._marks = {page: x for page, x in self._marks.items() if not page.is_closed()}

    def close(self) -> None:
        # Every context, since a task may have opened more.
        self.forget_task()
        self.slot.router.is_closed = True
        stopped = [tab.stop_scripts() for tab in list(self.slot.tabs.values())]
        with contextlib.suppress(EpisodeFailure):
            deadline = time.monotonic() + _STOP_S
            self.devtools.wait_until(lambda: all(reply.done for reply in stopped), deadline)
        for context in self.slot.browser.contexts:
            if context not in self.slot.set_aside:
                context.close()

    def set_aside(self) -> None:
        """Hides the wiped context from its slot, which may then use another."""
        self.slot.set_aside.add(self.playwright)
        del self.slot.tabs[self.first_tab.id]

    def take_back(self) -> None:
        slot = self.slot
        slot.set_aside.remove(self.playwright)
        slot.tabs[self.first_tab.id], slot.dialogs.is_ours = self.first_tab, self._answers_dialogs
        slot.router.sockets.limit_returned_tab(self.first_tab)

    def _answers_dialogs(self, tab: Tab) -> bool:
        is_own = tab.context_id == self.first_tab.context_id
        is_tasks = any(each.has_listener("dialog", tab.page) for each in self._task_changes)
        return self.slot.config.dialogs == "agent" and is_own and not is_tasks

    def _adopt(self, page: Page) -> Tab:
        with self.slot.leftovers.calls.ignored():
            session = self.playwright.new_cdp_session(page)
        target = session.send("Target.getTargetInfo")["targetInfo"]["targetId"]
        self.devtools.wait_until(lambda: target in self.slot.tabs, time.monotonic() + 5)
        tab = self.slot.tabs[target]
        tab.page, tab.is_mobile, self._marks[page] = page, self._is_mobile, Marks(tab)
        self.has_opened_tabs |= bool(self._recent)
        for opener in self.tabs:
            opener.popup_arrived()
        self.tabs.append(tab)
        self._recent.append(page)
        self._sessions[tab] = session
        if not self.has_opened_tabs or self.slot.config.dialogs != "agent":
            self.detach_sessions()
        return tab

    def detach_sessions(self) -> None:
        """Ends those by which tabs were adopted. It waits for the pages, so no dialog may stay."""
        while self._sessions:
            tab, session = self._sessions.popitem()
            with contextlib.suppress(PlaywrightError):  # the tab has closed
                session.detach()
            if self.slot.config.clock == "virtual":  # that session has let new documents animate
                tab.post("Animation.setPlaybackRate", {"playbackRate": 0})

    def _drop_changed_files(self) -> None:
        """Empties the caches if the archive is another, or a static site's file has changed."""
        cache = self.slot.leftovers.cache
        if cache.has_changed_file() and not self.first_tab.closed:
            replies = cache.empty(self.first_tab)
            self.devtools.wait_until(lambda: all(reply.done for reply in replies))

    def _follow_task_calls(self, page: Page) -> None:
        """Wraps methods that only task code calls, to learn its addresses and its active tab."""

        def goto(url: str, **options: Any) -> Any:
            self.slot.router.open_for_task(url)
            self._drop_changed_files()
            return Page.goto(page, url, **options)

        def bring_to_front() -> None:
            Page.bring_to_front(page)
            self.sync_tabs(0)  # or a tab that was opened before would become active later
            self.activate(page)

        def set_content(html: str, **options: Any) -> None:
            tab = self.first_tab
            if page is tab.page and self.retired_at == tab.documents:  # its window would be kept
                Page.goto(page, "about:blank")
                self.retired_at = None
            self._drop_changed_files()
            Page.set_content(page, html, **options)

        vars(page).update(goto=goto, set_content=set_content, bring_to_front=bring_to_front)


def _accept(dialog: Any) -> None:
    with contextlib.suppress(PlaywrightError):  # the task's own handler came first
        dialog.accept(dialog.default_value)
