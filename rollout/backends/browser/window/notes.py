"""Puts into words what a person would have seen outside the page during a step."""

from collections.abc import Iterator, Sequence

from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.isolation.context import TabbedContext
from rollout.backends.browser.window.window import Window

_MOST_DIALOGS = 5
_DOWNLOAD_STATES = {"completed": "finished", "canceled": "cancelled", "inProgress": "under way"}


def notes_for_the_tree(context: TabbedContext, window: Window) -> Iterator[str]:
    dialogs = [dialog for tab in context.tabs for dialog in tab.dialogs]
    if context.slot.dialogs.open:
        dialogs = dialogs[:-1]  # its panel has a note of its own
    for dialog in dialogs[:_MOST_DIALOGS]:
        message = "Leave this page?" if dialog["type"] == "beforeunload" else dialog["message"]
        yield f"Dialog ({dialog['type']}): {message:.500}"
    for each in context.slot.downloads.new().values():
        yield f"Download {_DOWNLOAD_STATES[each['state']]}: {each['name']}, {each['size']} bytes"
    if (panel := window.panel) and panel.has_focus:
        yield panel.note()


def further_notes(
    context: TabbedContext, window: Window, before: Sequence[Tab], titles: Sequence[str]
) -> Iterator[str]:
    """Yields what the tree and its prompt show in other ways. `before` has the last step's tabs."""
    tabs, tab = context.tabs, context.tab
    if any(each.dialogs for each in tabs) and not context.slot.dialogs.open:
        is_accepted = context.slot.dialogs.answers and context.slot.dialogs.answers[-1].is_accepted
        has_asked = any(x["type"] in ("confirm", "prompt") for each in tabs for x in each.dialogs)
        answer = f" with {'OK' if is_accepted else 'Cancel'}" if has_asked else ""
        yield f"The dialog was closed{answer}."
    if (panel := window.drawn) and not panel.has_focus:
        yield panel.note()
    yield from window.events
    if tab.url.startswith("chrome-error:"):
        yield "The page could not be loaded."
    if tab.zoom != 1:
        yield f"The page is zoomed to {tab.zoom:.0%}."
    if {*before} - {*tabs}:
        yield "A tab has closed."
    if {*tabs} - {*before}:
        yield "A new tab has opened."
    if len(tabs) > 1:
        listed = (
            f"{number}. {title or each.url:.80}{' (shown)' if each is tab else ''}"
            for number, (each, title) in enumerate(zip(tabs, titles, strict=False), 1)
        )
        yield f"Tabs: {'; '.join(listed)}. Ctrl+Tab goes to the next, and Ctrl+W closes this one."
