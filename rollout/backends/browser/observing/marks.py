"""Has each frame of a tab give out bids, and learns which DevTools node has which."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

import orjson

from rollout.backends.browser.chromium.devtools import Json, ProtocolError, Reply
from rollout.backends.browser.chromium.scripts import NAME
from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.observing import dom

_WITH_NODE_IDS = {"serializationOptions": {"serialization": "deep", "maxDepth": 1}}
# Chromium reports the shadow roots of its own controls as closed too.
_SHADOW_HOST = re.compile(
    r".+-.*|article|aside|blockquote|body|div|footer|h[1-6]|header|main|nav|p|section|span"
)
#: Each finds one more level of closed roots. A page may make them without end.
_PASSES = 10
_PREFIX = re.compile(r"(?:[a-z][A-Z]*)*(?=\d|[a-z][A-Z]*\Z)")


@dataclass
class FrameMarks:
    """One document's marks."""

    #: The execution context of its reader.
    context: str
    #: What its bids begin with.
    prefix: str
    #: The frame around it, with the bid and the node of the element that holds it.
    holder: tuple[str, str, int] | None
    #: By backend node id. The reader lists each element once, so this only grows.
    bids: dict[int, str] = field(default_factory=dict)
    closed_roots: set[int] = field(default_factory=set)
    #: The reader's last reply has been taken in, so the two agree on what is known.
    is_in_step: bool = False
    report: Json = field(default_factory=dict)
    #: The nodes that came with that report, in its order.
    nodes: list[int] = field(default_factory=list)
    document: str | None = None


class Marks:
    """The frames of one tab as they were last marked, the main one first."""

    def __init__(self, tab: Tab) -> None:
        self.tab = tab
        self.frames: dict[str, FrameMarks] = {}
        #: The DOM snapshot that the last marking took, if it took one with the layout.
        self.snapshot: Json | None = None

    def frame_of(self, bid: str) -> str | None:
        prefix = _PREFIX.match(bid)
        frames = self.frames.items()
        return next((frame for frame, x in frames if prefix and x.prefix == prefix[0]), None)

    def renew(self, settings: Json) -> None:
        """Marks the frames, the outer ones first, since a frame's bids start with theirs."""
        tab, before, self.frames, self.snapshot = self.tab, self.frames, {}, None
        if "closed root" in tab.traces:  # its host may have been listed before it had one
            tab.traces.discard("closed root")
            for each in before.values():
                each.is_in_step = False
        level: dict[str, tuple[str, Any]] = {tab.id: ("", None)}
        while level:
            asked = {}
            for frame, (prefix, holder) in level.items():
                with self._unless_gone(frame):
                    marks, context = before.get(frame), tab.reader_context(frame)
                    if marks is None or marks.context != context:
                        marks = FrameMarks(context, prefix, holder)
                    asked[frame] = marks, self._ask(frame, marks, settings, frame == tab.id)
            level = {}
            for frame, (marks, reply) in asked.items():
                with self._unless_gone(frame):
                    level |= self._take(frame, marks, reply, settings)
                    self.frames[frame] = marks

    def skip(self) -> Json:
        """Readies the frames for input, and marks nothing. Returns the main one's report."""
        tab, self.frames, self.snapshot = self.tab, {}, None
        tab.reader_context(tab.id)
        for frame in tab.contexts.keys() - {tab.id}:
            tab.ask("skipMarking", frame=frame)
        report: Json = tab.answer(tab.ask("skipMarking"))
        return report

    def _unless_gone(self, frame: str) -> contextlib.AbstractContextManager[None]:
        is_main = frame == self.tab.id
        return contextlib.nullcontext() if is_main else contextlib.suppress(ProtocolError)

    def _ask(self, frame: str, marks: FrameMarks, settings: Json, bulk: bool = False) -> Reply:
        own = {"prefix": marks.prefix, "afresh": not marks.is_in_step, "bulk": bulk}
        marks.is_in_step = False
        return self.tab.ask("mark", settings | own, frame=frame, options=_WITH_NODE_IDS)

    def _take(self, frame: str, marks: FrameMarks, reply: Reply, settings: Json) -> dict[str, Any]:
        """Returns the frames inside it, each with its prefix and its holder."""
        for passes_left in reversed(range(_PASSES)):
            text, *nodes = (
                x["value"] for x in self.tab.result(reply)["deepSerializedValue"]["value"]
            )
            marks.report, marks.is_in_step = orjson.loads(text), True
            if marks.report["bulk"] and not self._take_snapshot(marks, settings):
                marks.is_in_step = False
                return self._take(frame, marks, self._ask(frame, marks, settings), settings)
            marks.nodes = [node["backendNodeId"] for node in nodes]
            inner, holders = {}, marks.report["holders"]
            for bid, node in zip(marks.report["bids"], nodes, strict=True):
                if bid:
                    marks.bids[node["backendNodeId"]] = bid
                if bid in holders and "frameId" in node:
                    inner[node["frameId"]] = holders[bid], (frame, bid, node["backendNodeId"])
            has_more = settings["full"] and self._open_closed_roots(frame, marks, nodes)
            if not (has_more and passes_left):
                break
            reply = self._ask(frame, marks, settings)
        return inner

    def _take_snapshot(self, marks: FrameMarks, settings: Json) -> bool:
        """Learns all ids from a snapshot. Returns False if it differs from what the reader saw."""
        options = dom.WITH_LAYOUT if settings["layout"] else {"computedStyles": []}
        snapshot = self.tab.call("DOMSnapshot.captureSnapshot", options)
        ids = dom.node_ids(snapshot, marks.report["bulk"])
        if ids is not None:
            marks.bids |= ids
            self.snapshot = snapshot if settings["layout"] else None
        return ids is not None

    def _open_closed_roots(self, frame: str, marks: FrameMarks, nodes: list[Json]) -> bool:
        """Hands the reader the closed shadow roots that it lacks. Returns whether it lacked any."""
        tab, described, resolving = self.tab, [], []
        for node in nodes:
            root = (node.get("shadowRoot") or {}).get("value", {})
            is_closed = root.get("mode") == "closed" and _SHADOW_HOST.fullmatch(node["localName"])
            if is_closed and root["backendNodeId"] not in marks.closed_roots:
                marks.closed_roots.add(root["backendNodeId"])
                which = {"backendNodeId": root["backendNodeId"]}
                described.append((which, tab.post("DOM.describeNode", which)))
        where = {"executionContextId": tab.reader_number(frame)}
        for which, reply in described:
            with contextlib.suppress(ProtocolError):
                # A script that reads a root of Chromium's, as in its JSON viewer, crashes the tab.
                if tab.devtools.result(reply)["node"].get("shadowRootType") == "closed":
                    resolving.append(tab.post("DOM.resolveNode", which | where))
        for reply in resolving:
            with contextlib.suppress(ProtocolError):
                target = {"objectId": tab.devtools.result(reply)["object"]["objectId"]}
                function = f"function () {{ {NAME}.addClosedRoot(this) }}"
                tab.post("Runtime.callFunctionOn", {"functionDeclaration": function, **target})
        return bool(resolving)
