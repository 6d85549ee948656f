"""Goes to addresses, through a tab's history, and between tabs."""

import re
import time
from collections.abc import Callable
from typing import Any

from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import Page

from rollout.backends.browser.isolation.context import TabbedContext
from rollout.core.errors import ActionError

MAX_TABS = 32
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:/|$))", re.IGNORECASE)
_HOST = re.compile(r"(localhost|[^\s/.]+(\.[^\s/.:]+)+|[^\s/]+(?=:\d))(:\d+)?([/?#].*)?")


class Navigation:
    def __init__(self, context: TabbedContext, deadline: Callable[[], float]) -> None:
        self._context, self._deadline = context, deadline
        self._closed_urls: list[str] = []

    def goto(self, url: str) -> None:
        self._context.slot.router.guard.check_goto(url)
        try:
            # Through the class, since what is passed to `page.goto` counts as the task's own.
            Page.goto(self._context.page, url, **self._options())
        except PlaywrightError as error:
            if "Download is starting" not in error.message:
                raise

    def visit_typed(self, text: str) -> None:
        """Opens what was typed into the address bar, where the scheme may be left out."""
        if not _SCHEME.match(text := text.strip()):
            if not _HOST.fullmatch(text):
                raise ActionError(f"{text!r:.200} is no address, and this browser does not search.")
            is_plain = self._context.slot.router.guard.is_own(f"http://{text}")
            text = f"{'http' if is_plain else 'https'}://{text}"
        self.goto(text)

    def back(self) -> None:
        self._context.page.go_back(**self._options())

    def forward(self) -> None:
        self._context.page.go_forward(**self._options())

    def reload(self) -> None:
        self._context.page.reload(**self._options())

    def new_tab(self) -> None:
        context, dialogs = self._context, self._context.slot.dialogs
        if len(context.tabs) >= MAX_TABS:
            raise ActionError(f"At most {MAX_TABS} tabs can be open. Close one first.")
        with dialogs.dismissing():
            context.activate(context.playwright.new_page())

    def close_tab(self) -> None:
        tab = self._context.tab
        self._closed_urls.append(tab.url)
        self._context.page.close()
        tab.devtools.wait_until(lambda: tab.closed)
        self._context.sync_tabs(self._deadline())
        self.focus_tab(-1)

    def reopen_tab(self) -> None:
        if not self._closed_urls:
            raise ActionError("No tab has been closed.")
        self.new_tab()
        self.goto(self._closed_urls.pop())

    def focus_tab(self, index: int) -> None:
        pages = [tab.page for tab in self._context.tabs if tab.page]
        if not -len(pages) <= index < len(pages):
            raise ActionError(f"There is no tab {index}. The last is {len(pages) - 1}.")
        pages[index].bring_to_front()

    def _options(self) -> dict[str, Any]:
        left_ms = 1000 * (self._deadline() - time.monotonic())
        return {"wait_until": "commit", "timeout": max(1, left_ms)}
