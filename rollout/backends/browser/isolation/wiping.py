"""Readies a context for another episode: its renderer stays, and nothing that a page could see."""

import time
from collections.abc import Callable

from playwright.sync_api import Error as PlaywrightError

from rollout.backends.browser.chromium.devtools import Json, ProtocolError, Reply
from rollout.backends.browser.isolation.context import TabbedContext

_WIPE_S = 5.0
_WORKERS = [{"type": "service_worker"}, {"type": "shared_worker"}]
#: Cookies are cleared for all sites at once.
_STORAGE = "file_systems,local_storage,service_workers,cache_storage"


class _ObstacleError(Exception):
    """Why the context cannot be used again."""


def wipe(context: TabbedContext, keeps_document: bool) -> str | None:
    """Clears what the episode has left. Returns why that cannot be done, if it cannot.

    `keeps_document`: the next task loads a page before anything else, so the last one may stay
    until then, as long as it has stored nothing and used no server.
    """
    try:
        _Wipe(context).run(keeps_document)
    except _ObstacleError as obstacle:
        return str(obstacle)
    except (ProtocolError, PlaywrightError):
        return "the page could not be cleared"
    return None


class _Wipe:
    def __init__(self, context: TabbedContext) -> None:
        self._context, self._slot, self._tab = context, context.slot, context.first_tab
        self._where = {"browserContextId": self._tab.context_id}
        self._deadline = time.monotonic() + _WIPE_S

    def run(self, keeps_document: bool) -> None:
        context, tab = self._context, self._tab
        self._check()
        context.forget_task()
        tab.post("Input.dispatchMouseEvent", {"type": "mouseMoved", "x": -1, "y": -1})
        if not (keeps_document and self._retire_document()):
            self._slot.router.is_closed = True
            self._close_other_tabs()
            self._leave_document()
            self._clear_storage()
        if self._slot.leftovers.cache.has_foreign:
            for reply in self._slot.leftovers.cache.empty(tab):
                self._result(reply)
        self._check()

    def _check(self) -> None:
        slot, tab = self._slot, self._tab
        obstacles = {
            "the first tab was closed": tab.closed,
            "a tab was still opening": self._context.arriving,
            "a file was downloaded": slot.downloads.any,
            "the task set a scale on its page": tab.scale != self._context.scale,
        }
        found = next((reason for reason, holds in obstacles.items() if holds), None)
        if reason := slot.leftovers.obstacle or found:
            raise _ObstacleError(reason)

    def _retire_document(self) -> bool:
        """Stops the document and keeps it. Returns False if the episode left anything behind."""
        context, tab = self._context, self._tab
        # A task that loads no document would find this one's variables.
        has_strayed = self._slot.router.guard.strayed
        is_plain = tab.documents and not (tab.busy or tab.open_requests or has_strayed)
        is_alone = not (context.has_opened_tabs or tab.parents)
        if not (is_plain and is_alone) or self._slot.leftovers.cache.has_foreign:
            return False
        cookies = tab.devtools.post("Storage.getCookies", self._where)
        retired = self._result(tab.ask_page("retire"))["result"].get("value")
        if not retired or tab.traces - {"closed root"} or self._result(cookies)["cookies"]:
            return False
        context.retired_at = tab.documents
        return True

    def _close_other_tabs(self) -> None:
        for tab in self._context.tabs:
            tab.stop_scripts()
            # It may outlive its page, and then set a cookie. An archive answers at once.
            if tab.open_requests and not self._slot.leftovers.cache.archive:
                raise _ObstacleError("a request was still under way")
        for tab in self._context.tabs[1:]:
            assert tab.page
            tab.page.close()
        self._wait(lambda: len(self._slot.tabs) == 1)
        self._context.sync_tabs(0)
        self._context.has_opened_tabs = False

    def _leave_document(self) -> None:
        """Empties the tab with scripts off, so that the page cannot store anything as it goes."""
        tab, leftovers = self._tab, self._slot.leftovers
        if tab.navigating:
            raise _ObstacleError("a page was still loading")
        self._result(tab.stop_scripts())
        # Only a live frame gives access to a tab's sessionStorage.
        for key in leftovers.session_origins.copy():
            storage = {"storageId": {"storageKey": key, "isLocalStorage": False}}
            try:
                self._result(tab.post("DOMStorage.clear", storage))
            except ProtocolError:
                raise _ObstacleError("a site that was left has data in sessionStorage") from None
        assert tab.page
        tab.page.goto("about:blank", wait_until="commit", timeout=1000 * _WIPE_S)
        tab.post("Emulation.setScriptExecutionDisabled", {"value": False})
        self._result(tab.post("Runtime.evaluate", {"expression": "window.name = ''"}))
        self._wait(lambda: not tab.busy)
        self._result(tab.post("Page.resetNavigationHistory"))
        with leftovers.calls.ignored():
            tab.page.clear_console_messages()
            tab.page.clear_page_errors()

    def _clear_storage(self) -> None:
        tab, leftovers = self._tab, self._slot.leftovers
        targets = self._result(tab.devtools.post("Target.getTargets", {"filter": _WORKERS}))
        if any(x.get("browserContextId") == tab.context_id for x in targets["targetInfos"]):
            raise _ObstacleError("a service worker or a shared worker was running")
        traces = leftovers.traces
        if "bucket" in traces:
            raise _ObstacleError("a page opened a storage bucket")
        if "storage" in traces and any(x.startswith("file:") for x in leftovers.origins):
            raise _ObstacleError("a local file used storage")
        kinds = _STORAGE if leftovers.keeps_databases else f"{_STORAGE},indexeddb"
        replies = [
            tab.post("Storage.clearDataForOrigin", {"origin": each, "storageTypes": kinds})
            for each in leftovers.origins.copy()
            if each.startswith("http")
        ]
        for reply in (*replies, tab.devtools.post("Storage.clearCookies", self._where)):
            self._result(reply)
        tab.traces.clear()
        traces.clear()

    def _result(self, reply: Reply) -> Json:
        self._wait(lambda: reply.done)
        return self._tab.devtools.result(reply)

    def _wait(self, condition: Callable[[], object]) -> None:
        if not self._tab.devtools.wait_until(condition, self._deadline):
            raise _ObstacleError("the page did not answer")
