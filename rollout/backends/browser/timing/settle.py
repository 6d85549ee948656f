"""Waits for the navigation, requests, timers and rendering that an action set off."""

import time
from functools import partial

from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.isolation.context import TabbedContext

#: Timers and animations are waited for if they end within this long of the last activity.
SCRIPT_HORIZON_S = 1.0
_NEW_DOCUMENT = "a new document"


def settle(context: TabbedContext, cap_s: float, navigation_s: float, paint: bool) -> str:
    """Returns an action error if a navigation got no answer within `navigation_s`.

    `paint` asks for a rendered frame even if no script seems to need one.
    """
    deadline = time.monotonic() + cap_s
    navigation_deadline = time.monotonic() + navigation_s

    def renewed() -> float:
        return min(time.monotonic(), navigation_deadline) + cap_s

    while True:
        began = time.monotonic()
        context.sync_tabs(navigation_deadline)
        tab = context.tab
        is_stalled = False
        if tab.navigating or context.arriving:
            is_stalled = bool(context.arriving) or not _await_document(tab, navigation_deadline)
            deadline = renewed()
        _count_wait(context, _NEW_DOCUMENT, began)
        if is_stalled:
            return _stop_loading(context, navigation_s)
        if tab.parsing and _await_parsing(context, tab, navigation_deadline):
            deadline = renewed()
        if _is_quiet(context, tab, deadline, paint):
            return ""
        if time.monotonic() >= deadline and not _is_diverted(context, tab):
            tab.ignore_polling()
            for frame in list(tab.contexts):
                tab.ask_page("giveUp", frame=frame)
            return ""


def _count_wait(context: TabbedContext, cause: str, began: float) -> None:
    context.waits[cause] += time.monotonic() - began


def _await_document(tab: Tab, deadline: float) -> bool:
    arrived = tab.devtools.wait_until(lambda: tab.closed or not tab.navigating, deadline)
    return arrived and time.monotonic() < deadline


def _await_parsing(context: TabbedContext, tab: Tab, deadline: float) -> bool:
    """Waits for the markup even past the cap, since half a page would get other bids."""
    began = time.monotonic()
    ended = tab.devtools.wait_until(
        lambda: tab.closed or tab.navigating or not tab.parsing, deadline
    )
    _count_wait(context, tab.take_slowest_request() or _NEW_DOCUMENT, began)
    if not ended:
        tab.parsing = False
    return ended


def _is_diverted(context: TabbedContext, tab: Tab) -> bool:
    return tab.closed or tab.navigating or tab.parsing or bool(context.arriving)


def _is_quiet(context: TabbedContext, tab: Tab, deadline: float, paint: bool) -> bool:
    """Waits for the network, then for the scripts. Returns True if that set off nothing more."""
    diverted, began = partial(_is_diverted, context, tab), time.monotonic()
    downloads = context.slot.downloads
    drained = tab.devtools.wait_until(
        lambda: diverted() or not (tab.busy or downloads.is_awaited), deadline
    )
    cause = "a download" if downloads.new() else tab.take_slowest_request() or _NEW_DOCUMENT
    _count_wait(context, cause, began)
    if not drained or diverted():
        return False
    before, began = tab.activity, time.monotonic()
    horizon_ms = 1000 * min(SCRIPT_HORIZON_S, deadline - time.monotonic())
    replies = [
        tab.ask_page("settle", horizon_ms, paint and frame == tab.id, context.rests, frame=frame)
        for frame in list(tab.contexts)
    ]
    answered = tab.devtools.wait_until(
        lambda: diverted() or all(reply.done for reply in replies), deadline
    )
    _count_wait(context, "timers or animations", began)
    return answered and not diverted() and tab.activity == before and not downloads.is_awaited


def _stop_loading(context: TabbedContext, waited_s: float) -> str:
    for popup in context.arriving:
        context.devtools.post("Target.closeTarget", {"targetId": popup.id})
    tab = context.tab
    tab.note_stall()
    tab.post("Page.stopLoading")
    tab.devtools.wait_until(
        lambda: not tab.navigating and not context.arriving, time.monotonic() + 1
    )
    return f"The page was still loading after {round(waited_s, 1):g} s, and was stopped."
