"""Builds observations of the active tab, with independent calls in flight together."""

import base64
import contextlib
import gc
import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rollout.backends.browser.chromium.devtools import Json, ProtocolError, Reply
from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.observing import axtree, dom, operable
from rollout.backends.browser.observing.marks import Marks
from rollout.backends.browser.observing.viewport import nodes_in_view
from rollout.backends.marks import draw_marks
from rollout.backends.screenshot import Screenshot
from rollout.config.schema import BrowserConfig


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Pauses the garbage collector, which would walk a large page's new objects many times."""
    if was_on := gc.isenabled():  # else another thread may be about to turn it back on
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@dataclass(frozen=True)
class Reading:
    """How an episode's pages are read."""

    marking: str
    #: Pixels of the screenshot to one of the page's, before a phone scales the page.
    scale: float
    #: The size of a phone's screen, which a page cannot tell.
    screen: tuple[int, int]
    #: Elements are marked even if nothing that is read shows their bids.
    needs_bids: bool
    #: What a person would have seen outside the page, for the top of the tree.
    notes: Sequence[str]


class Observer:
    """Reads the active tab once."""

    def __init__(
        self,
        marks: Marks,
        tabs: Sequence[Tab],
        config: BrowserConfig,
        reading: Reading,
    ) -> None:
        self._tab, self._marks, self._tabs = marks.tab, marks, tabs
        self._config, self._notes = config, reading.notes
        self._is_full, self._scale = reading.marking != "basic", reading.scale
        self._needs_bids, self._screen = reading.needs_bids, reading.screen

    def observe(self, kinds: Collection[str]) -> dict[str, Any]:
        """Raises ProtocolError if the document is replaced meanwhile."""
        if "set_of_marks" not in kinds:
            return self._read(kinds)
        seen = self._read({*kinds, "dom", "screenshot"})
        elements = seen["extra_element_properties"].items()
        boxes = {bid: x["bbox"] for bid, x in elements if x["set_of_marks"] and x["bbox"]}
        seen["set_of_marks"] = draw_marks(seen["screenshot"], boxes)
        if "dom" not in kinds:
            del seen["dom_object"], seen["extra_element_properties"]
        if "screenshot" not in kinds:
            del seen["screenshot"]
        return seen

    @_without_collecting()
    def _read(self, kinds: Collection[str]) -> dict[str, Any]:
        tab, marks, config, url = self._tab, self._marks, self._config, self._tab.url
        titles = {other: other.ask("title") for other in self._tabs if other is not tab}
        settings = {
            "full": self._is_full,
            "markAll": config.tags_to_mark == "all",
            "viewport": config.tree == "viewport" and "axtree" in kinds,
            "tree": "axtree" in kinds,
            "layout": "dom" in kinds,
            "ids": "axtree" in kinds or "dom" in kinds or self._needs_bids,
        }
        if is_marked := settings["ids"]:
            marks.renew(settings)
        main = marks.frames[tab.id].report if is_marked else marks.skip()
        tab.view_size = main["view"][0], main["view"][1]
        tab.measure()
        picture = snapshot = None
        taken, marks.snapshot = marks.snapshot, None
        # First, so that other threads draw and encode it while the page builds its trees.
        if "screenshot" in kinds:
            width, height, ratio = main["view"]
            if self._scale != 1 and not math.isclose(ratio, self._scale, rel_tol=1e-6):
                width, height = self._screen if tab.is_mobile else (width, height)
                tab.scale_screen(width, height, self._scale)
            encoding = {"format": config.screenshot_format, "quality": config.screenshot_quality}
            picture = tab.post("Page.captureScreenshot", {**encoding, "optimizeForSpeed": True})
        listening = self._ask_for_listeners(kinds)
        if "dom" in kinds and not taken:
            snapshot = tab.post("DOMSnapshot.captureSnapshot", dom.WITH_LAYOUT)
        is_whole = "axtree" in kinds and config.tree == "whole"
        trees = {
            frame: tab.post("Accessibility.getFullAXTree", {"frameId": frame})
            for frame in (marks.frames if is_whole else ())
        }
        observation: dict[str, Any] = {
            "url": url,
            "open_pages_urls": tuple(each.url for each in self._tabs),
            "open_pages_titles": tuple(
                main["title"] if each is tab else _title(each, titles[each]) for each in self._tabs
            ),
            "active_page_index": np.array([self._tabs.index(tab)]),
            "focused_element_bid": _focused(tab.id, marks) if is_marked else "",
        }
        if "dom" in kinds:
            observation |= self._dom(snapshot or taken or {}, listening())
        if "axtree" in kinds:
            observation |= self._tree(trees, listening)
        if picture:
            encoded = base64.b64decode(tab.devtools.result(picture)["data"])
            observation["screenshot"] = Screenshot(encoded)
        if tab.url != url:
            raise ProtocolError("the page moved on")
        return observation

    def screen_text(self) -> str:
        tab = self._tab
        frames = dict.fromkeys([tab.id, *self._marks.frames, *tab.contexts])
        replies = [(frame, tab.ask("visibleText", frame=frame)) for frame in frames]
        return "\n".join(each["result"].get("value", "") for _, each in _results(tab, replies))

    def _ask_for_listeners(self, kinds: Collection[str]) -> Callable[[], dict[str, list[str]]]:
        """Gives what waits for the bids, by frame, of the elements that listen for the pointer."""
        tab, frames = self._tab, self._marks.frames
        if not self._is_full:
            asked = [
                (x, tab.ask_page("bidsWithOnclick", frame=x)) for x in frames if "dom" in kinds
            ]
            return lambda: {
                x: y["result"].get("value") or [] for x, y in _results(tab, asked, True)
            }
        if not ({"axtree", "dom"} & {*kinds} and tab.id in tab.contexts):
            return dict
        main = frames[tab.id]
        if main.document is None:
            # Of the page's own world: asked through the reader's, Chromium 156 soon crashes.
            source = {"expression": "document", "uniqueContextId": tab.contexts.get(tab.id, "")}
            main.document = tab.result(tab.post("Runtime.evaluate", source))["objectId"]
        everywhere = {"objectId": main.document, "depth": -1, "pierce": True}
        reply = tab.post("DOMDebugger.getEventListeners", everywhere)

        @cache
        def bids() -> dict[str, list[str]]:
            nodes = operable.listening_nodes(tab.devtools.result(reply)["listeners"])
            return {
                x: [marks.bids[y] for y in sorted(nodes) if y in marks.bids]
                for x, marks in frames.items()
            }

        return bids

    def _dom(self, source: Reply | Json, listening: Mapping[str, list[str]]) -> Json:
        tab, frames = self._tab, self._marks.frames
        measured = [(x, tab.ask("measureVisible", listening.get(x, []), frame=x)) for x in frames]
        snapshot = tab.devtools.result(source) if isinstance(source, Reply) else source
        bids = {frame: marks.bids for frame, marks in frames.items()}
        dom.tidy(snapshot, bids)
        seen: Json = {}
        for _, result in _results(tab, measured):
            seen |= result["result"].get("value") or {}
        scale = self._scale * tab.page_scale
        properties = dom.element_properties(snapshot, bids, seen, scale, tab.view_offset)
        return {"dom_object": snapshot, "extra_element_properties": properties}

    def _tree(
        self, whole: Mapping[str, Reply], listening: Callable[[], Mapping[str, list[str]]]
    ) -> Json:
        tab, frames = self._tab, self._marks.frames
        trees = {}
        for frame, marks in frames.items():
            try:
                nodes = (
                    tab.devtools.result(whole[frame])["nodes"]
                    if whole
                    else nodes_in_view(tab, frame, marks)
                )
                trees[frame] = axtree.with_bids(nodes, marks.bids)
                if self._is_full and trees[frame]:
                    self._add_operable(frame, trees[frame], listening().get(frame, []))
            except ProtocolError:
                if frame == tab.id:
                    raise
        axtree.add_notes(trees[tab.id], self._notes if self._is_full else ())
        holders = {marks.holder[2]: frame for frame, marks in frames.items() if marks.holder}
        tree = axtree.merge_frames(trees, holders)
        return {"axtree_object": tree, "axtree_txt": axtree.to_text(tree)}

    def _add_operable(self, frame: str, nodes: list[Json], listening: list[str]) -> None:
        tab, report = self._tab, self._marks.frames[frame].report
        traits = report["traits"]
        for bid in (each for each in listening if each not in report["containers"]):
            traits[bid] = {"clickable": True, **traits.get(bid, {})}
        if lacking := operable.add_traits(nodes, traits):
            unlisted = tab.answer(tab.ask("describeUnlisted", lacking, frame=frame))
            operable.add_unlisted(nodes, unlisted, traits)


def _results(
    tab: Tab, replies: Iterable[tuple[str, Reply]], is_optional: bool = False
) -> Iterator[tuple[str, Json]]:
    """Yields the results by frame, less those of inner frames that have gone meanwhile."""
    for frame, reply in replies:
        try:
            yield frame, tab.devtools.result(reply)
        except ProtocolError:
            if frame == tab.id and not is_optional:
                raise


def _title(tab: Tab, reply: Reply) -> str:
    # A tab in the background may be loading, and is not worth waiting for.
    return str(tab.answer_unless_leaving(reply, time.monotonic() + 1) or "")


def _focused(frame: str, marks: Marks) -> str:
    bid: str = marks.frames[frame].report["focused"]
    inner = (
        x for x, each in marks.frames.items() if each.holder and each.holder[:2] == (frame, bid)
    )
    return _focused(found, marks) if (found := next(inner, None)) else bid
