"""Reads a DevTools DOM snapshot."""

from collections.abc import Iterator, Mapping, Sequence

from rollout.backends.browser.chromium.devtools import Json

#: What the page script adds to keep an element in the accessibility tree.
_KEEPER = "aria-rollout"
#: By frame and backend node id.
Bids = Mapping[str, Mapping[int, str]]
WITH_LAYOUT = {"computedStyles": [], "includeDOMRects": True, "includePaintOrder": True}
_ELEMENT = 1


def node_ids(snapshot: Json, bids: Sequence[str]) -> dict[int, str] | None:
    """The bids by backend node id, given those of a document with no frames in their order.

    None if it has a shadow root, or has changed since it was marked.
    """
    nodes, strings = snapshot["documents"][0]["nodes"], snapshot["strings"]
    if nodes["shadowRootType"]["index"] or _KEEPER not in strings:
        return None
    keeper, pseudo = strings.index(_KEEPER), set(nodes["pseudoType"]["index"])
    kinds = enumerate(nodes["nodeType"])
    elements = [node for node, kind in kinds if kind == _ELEMENT and node not in pseudo]
    if len(elements) != len(bids):
        return None
    for node, bid in zip(elements, bids, strict=True):
        own = nodes["attributes"][node]
        if keeper in (names := own[::2]) and strings[own[2 * names.index(keeper) + 1]] != bid:
            return None
    return {nodes["backendNodeId"][node]: bid for node, bid in zip(elements, bids, strict=True)}


def _string_index(snapshot: Json, text: str) -> int:
    try:
        return int(snapshot["strings"].index(text))
    except ValueError:
        snapshot["strings"].append(text)
        return len(snapshot["strings"]) - 1


def _bids_of(snapshot: Json, document: Json, bids: Bids) -> Iterator[tuple[int, str]]:
    own = bids.get(snapshot["strings"][document["frameId"]], {})
    return ((node, own[x]) for node, x in enumerate(document["nodes"]["backendNodeId"]) if x in own)


def tidy(snapshot: Json, bids: Bids) -> None:
    """Gives each element its bid, whatever its attribute says, and drops our helper attribute.
    Shows what fields now hold as `value` and `checked`."""
    names = (_KEEPER, "bid", "value", "checked")
    keeper, bid_name, value, checked = (_string_index(snapshot, each) for each in names)
    strings = snapshot["strings"]
    for document in snapshot["documents"]:
        nodes = document["nodes"]
        attributes = nodes["attributes"]
        marked = dict(_bids_of(snapshot, document, bids))
        for node, own in enumerate(attributes):
            if not (own or node in marked):
                continue
            _remove(own, keeper)
            at = 2 * own[::2].index(bid_name) + 1 if bid_name in own[::2] else None
            if at is None or own[at] < 0 or strings[own[at]] != marked.get(node):
                _remove(own, bid_name)
                if node in marked:
                    strings.append(marked[node])
                    own += [bid_name, len(strings) - 1]
        ticked = set(nodes.get("inputChecked", {}).get("index", ()))
        for field in ("inputValue", "textValue"):
            held = nodes.get(field, {"index": (), "value": ()})
            for node, text in zip(held["index"], held["value"], strict=True):
                _remove(attributes[node], value)
                _remove(attributes[node], checked)
                attributes[node] += [value, text, *([checked, -1] if node in ticked else [])]


def _remove(attributes: list[int], name: int) -> None:
    if name in attributes[::2]:
        at = 2 * attributes[::2].index(name)
        del attributes[at : at + 2]


def element_properties(
    snapshot: Json,
    bids: Bids,
    seen: Mapping[str, Sequence[float]],
    scale: float,
    offset: Sequence[float] = (0, 0),
) -> dict[str, Json]:
    """Builds `extra_element_properties`. `seen` has (visibility, mark) for elements in view."""
    properties = {}
    documents = snapshot["documents"]
    stack = [(documents[0], -offset[0], -offset[1])]
    while stack:
        document, left, top = stack.pop()
        left -= document.get("scrollOffsetX", 0)
        top -= document.get("scrollOffsetY", 0)
        nodes, layout = document["nodes"], document["layout"]
        drawn = zip(layout["nodeIndex"], layout["bounds"], layout["clientRects"], strict=True)
        bounds = {node: box for node, box, client_rect in drawn if client_rect}
        clickable = set(nodes["isClickable"]["index"])
        for node, bid in _bids_of(snapshot, document, bids):
            box = bounds.get(node)
            visibility, marked = seen.get(bid, (0, 0))
            properties[bid] = {
                "visibility": float(visibility),
                "bbox": box and [scale * x for x in (box[0] + left, box[1] + top, *box[2:])],
                "clickable": node in clickable,
                "set_of_marks": bool(marked),
            }
        inner = nodes["contentDocumentIndex"]
        for node, index in zip(inner["index"], inner["value"], strict=True):
            x, y, *_ = bounds.get(node, (0, 0))
            stack.append((documents[index], left + x, top + y))
    return properties
