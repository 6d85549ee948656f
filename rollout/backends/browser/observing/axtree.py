"""The accessibility tree: frames merged into one, and its text form."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from rollout.backends.browser.chromium.devtools import Json
from rollout.backends.browser.observing.listing import Listing

UNPRINTED_ROLES = frozenset(("LineBreak",))
UNPRINTED_PROPERTIES = frozenset(
    ("editable", "focusable", "invalid", "level", "multiline", "readonly", "settable")
)
_DATE_ROLES = frozenset(("Date", "DateTime", "InputTime"))
_FLAG_PROPERTIES = frozenset(
    ("atomic", "clickable", "draggable", "focused", "hoverable", "required", "scrollable")
)


def made_node(node_id: str, role: str, name: str) -> Json:
    """Makes a node of our own, in the shape of Chromium's."""
    named = {
        "role": {"type": "role", "value": role},
        "name": {"type": "computedString", "value": name},
    }
    return {"nodeId": node_id, "ignored": False, **named, "properties": [], "childIds": []}


def add_notes(nodes: list[Json], notes: Iterable[str]) -> None:
    """Puts the notes first under the root, which is the first of the nodes."""
    for index, text in enumerate(notes):
        nodes.append(made_node(f"note-{index}", "note", text))
        nodes[0]["childIds"].insert(index, f"note-{index}")


def with_bids(nodes: list[Json], bids: Mapping[int, str]) -> list[Json]:
    """Returns a frame's nodes with bids, less its boxes of text. `bids` is by backend node id."""
    kept = {x["nodeId"]: x for x in nodes if x.get("role", {}).get("value") != "InlineTextBox"}
    for node in kept.values():
        node["childIds"] = [child for child in node.get("childIds", ()) if child in kept]
        if "name" in node and (bid := bids.get(node.get("backendDOMNodeId", 0))):
            node["browsergym_id"] = bid
    for node in kept.values():
        if "browsergym_id" in node and node["role"]["value"] in _DATE_ROLES:
            _share_bid(node, node["browsergym_id"], kept)
    return list(kept.values())


def merge_frames(trees: Mapping[str, list[Json]], holders: Mapping[int, str]) -> Json:
    """`trees` by frame, the main one first; `holders` has the frame in each backend node."""
    merged = [node for nodes in trees.values() for node in nodes]
    for node in merged if holders else ():
        inner = trees.get(holders.get(node.get("backendDOMNodeId", 0), ""))
        if inner and not node["ignored"]:
            node["childIds"].append(inner[0]["nodeId"])
    return {"nodes": merged}


def _share_bid(node: Json, bid: str, nodes: Mapping[str, Json]) -> None:
    """Gives a date or time field's bid to its parts, which are not elements."""
    if node["role"]["value"] in ("spinbutton", "button"):
        node["browsergym_id"] = bid
    for child in node.get("childIds", ()):
        if child in nodes:
            _share_bid(nodes[child], bid, nodes)


@dataclass(frozen=True)
class Style:
    """What the text form leaves out. The defaults give `axtree_txt`."""

    listing: Listing | None = None
    skips_generic: bool = True
    unprinted_roles: Collection[str] = UNPRINTED_ROLES
    unprinted_properties: Collection[str] = UNPRINTED_PROPERTIES
    skips_repeated_text: bool = True
    #: Those of an element that the listing leaves out.
    skips_children: bool = False


def to_text(tree: Json, style: Style = Style()) -> str:
    """Writes indented lines of `[bid] role 'name' value='v', property=value`, as BrowserGym's."""
    unvisited = {node["nodeId"]: node for node in tree["nodes"]}
    lines, listing = [], style.listing
    stack = [(node["nodeId"], 0, "", False) for node in tree["nodes"][:1]]
    while stack:
        node_id, depth, parent_name, is_parent_out = stack.pop()
        node = unvisited.pop(node_id, None)
        if node is None:
            continue
        name, is_out = "", False
        if "name" in node and (role := node["role"]["value"]) not in style.unprinted_roles:
            name = node["name"].get("value", "")
            if role == "StaticText":
                is_skipped = is_parent_out or (style.skips_repeated_text and name in parent_name)
            else:
                is_out = listing is not None and listing.leaves_out(node.get("browsergym_id"))
                is_skipped = is_out or (is_parent_out and style.skips_children)
            if not is_skipped and (line := _line(node, role, name, style)):
                lines.append("\t" * depth + line)
                depth += 1
        stack += [(child, depth, name, is_out) for child in reversed(node["childIds"])]
    return "\n".join(lines)


def _line(node: Json, role: str, name: str, style: Style) -> str | None:
    properties = []
    for each in node.get("properties", ()):
        label, holder = each["name"], each.get("value", ())
        if label in style.unprinted_properties or "value" not in holder:
            continue
        if label not in _FLAG_PROPERTIES:
            properties.append(f"{label}={holder['value']!r}")
        elif holder["value"]:
            properties.append(label)
    if role == "generic" and style.skips_generic and not properties:
        return None
    line = role if role == "generic" and not name else f"{role} {name.strip()!r}"
    bid, listing = node.get("browsergym_id"), style.listing
    if listing.shows_bid(bid) if listing else bid:
        line = f"[{bid}] {line}"
    if (value := node.get("value", {}).get("value")) is not None:
        line += f" value={value!r}"
    return ", ".join(
        [line, *dict.fromkeys([*(listing.notes(bid) if listing else ()), *properties])]
    )
