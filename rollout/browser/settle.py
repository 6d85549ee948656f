"""Waits for the navigation, requests, timers and rendering that an action set off."""

import time

from rollout.browser.tab import Tab
from rollout.browser.window import Window

#: Timers and animations are waited for if they end within this long of the last activity.
SCRIPT_HORIZON_S = 1.0


def settle(window: Window, cap_s: float, navigation_s: float, paint: bool) -> str:
    """Returns an action error if a navigation got no answer within `navigation_s`.

    `paint` asks for a rendered frame even if no script seems to need one.
    """
    deadline = time.monotonic() + cap_s
    navigation_deadline = time.monotonic() + navigation_s
    while True:
        window.sync_tabs(navigation_deadline)
        tab = window.tab
        if tab.navigating or window.arriving:
            if window.arriving or not _await_document(tab, navigation_deadline):
                return _stop_loading(window, navigation_s)
            deadline = min(time.monotonic() + cap_s, max(deadline, navigation_deadline))
        if _is_quiet(window, tab, deadline, paint):
            return ""
        if time.monotonic() >= deadline and not (tab.closed or tab.navigating or window.arriving):
            tab.ignore_polling()
            for frame in list(tab.contexts):
                tab.ask("giveUp", frame=frame)
            return ""


def _await_document(tab: Tab, deadline: float) -> bool:
    arrived = tab.devtools.wait_until(lambda: tab.closed or not tab.navigating, deadline)
    return arrived and time.monotonic() < deadline


def _is_quiet(window: Window, tab: Tab, deadline: float, paint: bool) -> bool:
    """One round: let the network drain, then the scripts. True if that set off nothing more."""

    def diverted() -> bool:
        return tab.closed or tab.navigating or bool(window.arriving)

    if not tab.devtools.wait_until(lambda: diverted() or not tab.busy, deadline) or diverted():
        return False
    before = tab.activity
    horizon_ms = 1000 * min(SCRIPT_HORIZON_S, deadline - time.monotonic())
    replies = [
        tab.ask("settle", horizon_ms, paint and frame == tab.id, frame=frame)
        for frame in list(tab.contexts)
    ]
    answered = tab.devtools.wait_until(
        lambda: diverted() or all(reply.done for reply in replies), deadline
    )
    return answered and not diverted() and tab.activity == before


def _stop_loading(window: Window, waited_s: float) -> str:
    for popup in window.arriving:
        window.devtools.post("Target.closeTarget", {"targetId": popup.id})
    tab = window.tab
    tab.note_stall()
    tab.post("Page.stopLoading")
    tab.devtools.wait_until(
        lambda: not tab.navigating and not window.arriving, time.monotonic() + 1
    )
    return f"The page was still loading after {waited_s:g} s, and was stopped."
