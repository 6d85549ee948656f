"""One browser context: its tabs, which of them is active, and whether it can be used again."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import Page

from rollout.backends.browser.chromium import Chromium
from rollout.backends.browser.devtools import ProtocolError
from rollout.backends.browser.marks import Marks
from rollout.backends.browser.scripts import page_script
from rollout.backends.browser.tab import Tab


class Context:
    def __init__(self, chromium: Chromium, options: dict[str, Any], accept_dialogs: bool) -> None:
        self.chromium = chromium
        self.devtools = chromium.devtools
        self.playwright = chromium.browser.new_context(**options)
        self.playwright.add_init_script(page_script(chromium.virtual_time))
        self._clock_script: Any = None
        self.playwright.on("page", self._follow_task_calls)
        if accept_dialogs:
            self.playwright.on("dialog", _accept)
        #: The tabs that Playwright has announced, oldest first.
        self.tabs: list[Tab] = []
        self._recent: list[Page] = []
        self._marks: dict[Page, Marks] = {}
        #: Something happened that a reload would not undo.
        self.spoiled = False
        #: Something may have been copied. The clipboard is the whole browser's.
        self.used_clipboard = False
        #: The tab still shows the last episode's document.
        self._retired_at: tuple[Tab, int] | None = None
        self._context_id = self._adopt(self.playwright.new_page()).context_id

    @property
    def page(self) -> Page:
        return self._recent[-1]

    @property
    def tab(self) -> Tab:
        return next(tab for tab in self.tabs if tab.page is self.page)

    @property
    def marks(self) -> Marks:
        return self._marks[self.page]

    @property
    def is_downloading(self) -> bool:
        return self.chromium.downloads.is_awaited

    def set_clock_script(self, script: str) -> None:
        """For the documents to come."""
        if self._clock_script:
            self._clock_script.close()
        self._clock_script = self.playwright.add_init_script(script)

    def activate(self, page: Page) -> None:
        if any(tab.page is page for tab in self.tabs):
            self._recent = [*(each for each in self._recent if each is not page), page]
        else:
            self._adopt(page)

    def sync_tabs(self, deadline: float) -> None:
        """Catch up with tabs that opened or closed. The newest becomes active."""
        while True:
            for page in self.playwright.pages:
                if all(tab.page is not page for tab in self.tabs):
                    with contextlib.suppress(PlaywrightError, LookupError):  # closed meanwhile
                        self._adopt(page)
            self.used_clipboard |= any("clipboard" in tab.traces for tab in self.tabs)
            self.tabs = [tab for tab in self.tabs if not tab.closed]
            self._recent = [page for page in self._recent if any(t.page is page for t in self.tabs)]
            # Playwright announces a pop-up only once its first document has come.
            if not self.arriving or time.monotonic() >= deadline:
                break
            self.devtools.wait_until(
                lambda: not self.arriving or len(self.playwright.pages) > len(self.tabs), deadline
            )
            self.chromium.pump()
        if not self.tabs:
            self._adopt(self.playwright.new_page())

    @property
    def arriving(self) -> list[Tab]:
        tabs = list(self.chromium.tabs.values())
        return [tab for tab in tabs if tab.page is None and tab.context_id == self._context_id]

    @contextlib.contextmanager
    def keeping_active_tab(self) -> Iterator[None]:
        page = self.page
        yield
        self.sync_tabs(0)
        if not page.is_closed():
            self.activate(page)

    def clear_clipboard(self) -> None:
        self.sync_tabs(0)
        if self.used_clipboard:
            self.used_clipboard = False
            self.chromium.clear_clipboard()

    @property
    def shows_last_episode(self) -> bool:
        return self._retired_at == (self.tab, self.tab.documents)

    def wipe(self) -> bool:
        """Ready the tab for another episode. False if this one left anything behind."""
        tab = self.tab
        used = self.spoiled or self.chromium.guard.strayed or self.chromium.downloads.any
        # A task that loads no document would find this one's variables.
        if used or not tab.documents or tab.closed or tab.busy or self.arriving:
            return False
        try:
            cookies = self.devtools.post(
                "Storage.getCookies", {"browserContextId": self._context_id}
            )
            tab.post("Input.dispatchMouseEvent", {"type": "mouseMoved", "x": -1, "y": -1})
            self._retired_at = tab, tab.documents
            retired = tab.answer(tab.ask_page("retire"))
            return (
                retired
                and not tab.traces - {"closed root"}
                and not self.devtools.result(cookies)["cookies"]
            )
        except ProtocolError:
            return False

    def close(self) -> None:
        # Every context, since a task may have opened more.
        for context in self.chromium.browser.contexts:
            context.close()

    def _adopt(self, page: Page) -> Tab:
        session = self.playwright.new_cdp_session(page)
        target = session.send("Target.getTargetInfo")["targetInfo"]["targetId"]
        session.detach()
        self.devtools.wait_until(lambda: target in self.chromium.tabs, time.monotonic() + 5)
        tab = self.chromium.tabs[target]
        tab.page, self._marks[page] = page, Marks(tab)
        self.spoiled |= bool(self._recent)
        for opener in self.tabs:
            opener.popup_arrived()
        self.tabs.append(tab)
        self._recent.append(page)
        return tab

    def _follow_task_calls(self, page: Page) -> None:
        """Only task code calls these, so they tell where it may go and which tab it wants."""

        def goto(url: str, **options: Any) -> Any:
            self.chromium.guard.trust(url)
            return Page.goto(page, url, **options)

        def bring_to_front() -> None:
            Page.bring_to_front(page)
            self.sync_tabs(0)  # or a tab that was opened before would become active later
            self.activate(page)

        def set_content(html: str, **options: Any) -> None:
            if page is self.page and self.shows_last_episode:  # its window would be kept
                Page.goto(page, "about:blank")
                self._retired_at = None
            Page.set_content(page, html, **options)

        vars(page).update(goto=goto, set_content=set_content, bring_to_front=bring_to_front)


def _accept(dialog: Any) -> None:
    with contextlib.suppress(PlaywrightError):  # the task's own handler came first
        dialog.accept(dialog.default_value)
