"""Builds observations of the active tab, with independent calls in flight together."""

import base64
import contextlib
import gc
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rollout.backends.browser import axtree, dom
from rollout.backends.browser.context import Context, page_script
from rollout.backends.browser.devtools import Json, ProtocolError, Reply
from rollout.backends.browser.tab import Tab
from rollout.backends.screenshot import Screenshot

_FULL_SNAPSHOT = {"computedStyles": [], "includeDOMRects": True, "includePaintOrder": True}


@dataclass
class _Marks:
    """What the page script reported for each frame, the main one first."""

    frames: dict[str, Json] = field(default_factory=dict)
    frame_of_bid: dict[str, str] = field(default_factory=dict)
    frame_of_node: dict[int, str] = field(default_factory=dict)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """A large page is millions of new objects in no cycle, which the collector would walk often."""
    if was_on := gc.isenabled():  # else another thread may be about to turn it back on
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Observer:
    def __init__(self, context: Context, mark_all: bool, scale: float) -> None:
        self._context = context
        self._mark_all = mark_all
        self._scale = scale
        #: For each frame, the backend node id and the bid of the element that holds it.
        self._owners: dict[str, tuple[int, str]] = {}
        self._bids: dict[int, str] = {}
        self._bids_of: tuple[Tab, int] | None = None

    @_without_collecting()
    def observe(self, kinds: Collection[str]) -> dict[str, Any]:
        """Raises ProtocolError if the document is replaced meanwhile."""
        context, tab = self._context, self._context.tab
        titles = {other: other.ask("title") for other in context.tabs if other is not tab}
        marks = self._mark(tab, with_layout="dom" in kinds)
        main = marks.frames[tab.id]
        if any(each["changed"] for each in marks.frames.values()):
            self._bids_of = None
        stale = "axtree" in kinds and self._bids_of != (tab, tab.documents)
        snapshot_reply = picture = None
        # First, so that other threads draw and encode it while the page builds its trees.
        if "screenshot" in kinds:
            width, height, ratio = main["view"]
            if self._scale != 1 and ratio != self._scale:
                tab.scale_screen(width, height, self._scale)
            picture = tab.post("Page.captureScreenshot", {"optimizeForSpeed": True})
        if "dom" in kinds or stale:
            detail = _FULL_SNAPSHOT if "dom" in kinds else {"computedStyles": []}
            snapshot_reply = tab.post("DOMSnapshot.captureSnapshot", detail)
        trees = {
            frame: tab.post("Accessibility.getFullAXTree", {"frameId": frame})
            for frame in (marks.frames if "axtree" in kinds else ())
        }
        snapshot = tab.devtools.result(snapshot_reply) if snapshot_reply else {}
        observation: dict[str, Any] = {
            "url": tab.url,
            "open_pages_urls": tuple(each.url for each in context.tabs),
            "open_pages_titles": tuple(
                main["title"] if each is tab else _title(each, titles[each])
                for each in context.tabs
            ),
            "active_page_index": np.array([context.tabs.index(tab)]),
            "focused_element_bid": _focused(tab.id, marks),
        }
        if stale:
            self._bids, self._bids_of = dom.bids_by_backend_id(snapshot), (tab, tab.documents)
        if "dom" in kinds:
            dom.tidy(snapshot)
            observation["dom_object"] = snapshot
            seen = {bid: x for each in marks.frames.values() for bid, x in each["seen"].items()}
            properties = dom.element_properties(snapshot, seen, self._scale)
            observation["extra_element_properties"] = properties
        if "axtree" in kinds:
            nodes = {frame: tree["nodes"] for frame, tree in _results(tab, trees.items())}
            tree = axtree.merge_frames(nodes, marks.frame_of_node, self._bids)
            observation.update(axtree_object=tree, axtree_txt=axtree.to_text(tree))
        if picture:
            png = base64.b64decode(tab.devtools.result(picture)["data"])
            observation["screenshot"] = Screenshot(png)
        if tab.url != observation["url"]:
            raise ProtocolError("the page moved on")
        return observation

    def screen_text(self) -> str:
        tab = self._context.tab
        frames = sorted(tab.contexts.copy(), key=lambda frame: frame != tab.id)
        replies = [(frame, tab.ask("visibleText", frame=frame)) for frame in frames]
        return "\n".join(each["result"].get("value", "") for _, each in _results(tab, replies))

    def _mark(self, tab: Tab, with_layout: bool) -> _Marks:
        """Level by level, since a frame's bids start with the bid of the element that holds it."""
        marks = _Marks()
        level = {tab.id: ""}
        while level:
            arguments = {frame: (bid, self._mark_all, with_layout) for frame, bid in level.items()}
            replies = {frame: tab.ask("mark", *arguments[frame], frame=frame) for frame in level}
            for frame, reply in replies.items():
                try:
                    marks.frames[frame] = _marked(tab, frame, reply, arguments[frame])
                except ProtocolError:
                    if frame == tab.id:
                        raise
            inner = [child for child, parent in tab.parents.copy().items() if parent in level]
            self._find_owners(tab, [child for child in inner if child not in self._owners])
            level = {child: self._owners[child][1] for child in inner if child in self._owners}
            for child in level:
                node, bid = self._owners[child]
                marks.frame_of_node[node] = marks.frame_of_bid[bid] = child
        return marks

    def _find_owners(self, tab: Tab, frames: list[str]) -> None:
        owners = [(frame, tab.post("DOM.getFrameOwner", {"frameId": frame})) for frame in frames]
        described = [
            (frame, tab.post("DOM.describeNode", {"backendNodeId": owner["backendNodeId"]}))
            for frame, owner in _results(tab, owners)
        ]
        for frame, result in _results(tab, described):
            listed = result["node"].get("attributes", [])
            bid = dict(zip(listed[::2], listed[1::2], strict=True)).get("bid", "")
            if bid.isalpha():
                self._owners[frame] = result["node"]["backendNodeId"], bid


def _marked(tab: Tab, frame: str, reply: Reply, arguments: tuple[Any, ...]) -> Any:
    try:
        return tab.answer(reply)
    except ProtocolError:
        # A few documents, such as error pages, start without the page script.
        context = tab.contexts.get(frame, "0.0")
        tab.call("Runtime.evaluate", {"expression": page_script(), "uniqueContextId": context})
        return tab.answer(tab.ask("mark", *arguments, frame=frame))


def _results(tab: Tab, replies: Iterable[tuple[str, Reply]]) -> Iterator[tuple[str, Json]]:
    """The results by frame, less those of inner frames that have gone meanwhile."""
    for frame, reply in replies:
        try:
            yield frame, tab.devtools.result(reply)
        except ProtocolError:
            if frame == tab.id:
                raise


def _title(tab: Tab, reply: Reply) -> str:
    # A tab in the background may be loading, and is not worth waiting for.
    if tab.devtools.wait_until(lambda: reply.done or tab.navigating, time.monotonic() + 1):
        with contextlib.suppress(ProtocolError):
            return str(tab.answer(reply)) if reply.done else ""
    return ""


def _focused(frame: str, marks: _Marks) -> str:
    bid: str = marks.frames[frame]["focused"]
    inner = marks.frame_of_bid.get(bid)
    return _focused(inner, marks) if inner and inner in marks.frames else bid
