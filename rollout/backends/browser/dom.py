"""Reads a DevTools DOM snapshot."""

from collections.abc import Iterator, Mapping, Sequence

from rollout.backends.browser.devtools import Json

#: What the page script adds to keep an element in the accessibility tree.
_KEEPER = "aria-rollout"


def _marked_nodes(snapshot: Json, document: Json, bid_name: int) -> Iterator[tuple[int, str]]:
    strings = snapshot["strings"]
    for node, attributes in enumerate(document["nodes"]["attributes"]):
        for at in range(0, len(attributes), 2):
            if attributes[at] == bid_name and strings[attributes[at + 1]].isalnum():
                yield node, strings[attributes[at + 1]]


def _string_index(snapshot: Json, text: str) -> int:
    try:
        return int(snapshot["strings"].index(text))
    except ValueError:
        snapshot["strings"].append(text)
        return len(snapshot["strings"]) - 1


def bids_by_backend_id(snapshot: Json) -> dict[int, str]:
    bid_name = _string_index(snapshot, "bid")
    return {
        document["nodes"]["backendNodeId"][node]: bid
        for document in snapshot["documents"]
        for node, bid in _marked_nodes(snapshot, document, bid_name)
    }


def tidy(snapshot: Json) -> None:
    """Drop our helper attribute, and show what fields now hold as `value` and `checked`."""
    keeper, value, checked = (_string_index(snapshot, x) for x in (_KEEPER, "value", "checked"))
    for document in snapshot["documents"]:
        nodes = document["nodes"]
        attributes = nodes["attributes"]
        for own in attributes:
            _remove(own, keeper)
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
    snapshot: Json, seen: Mapping[str, Sequence[float]], scale: float
) -> dict[str, Json]:
    """BrowserGym's `extra_element_properties`. `seen` has (visibility, mark) for those in view."""
    properties = {}
    bid_name = _string_index(snapshot, "bid")
    documents = snapshot["documents"]
    stack = [(documents[0], 0.0, 0.0)]
    while stack:
        document, left, top = stack.pop()
        left -= document.get("scrollOffsetX", 0)
        top -= document.get("scrollOffsetY", 0)
        nodes, layout = document["nodes"], document["layout"]
        drawn = zip(layout["nodeIndex"], layout["bounds"], layout["clientRects"], strict=True)
        bounds = {node: box for node, box, client_rect in drawn if client_rect}
        clickable = set(nodes["isClickable"]["index"])
        for node, bid in _marked_nodes(snapshot, document, bid_name):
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
