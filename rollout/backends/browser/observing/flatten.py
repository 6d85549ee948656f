"""BrowserGym's three functions that turn an observation into text, with its arguments."""

import html
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from rollout.backends.browser.chromium.devtools import Json
from rollout.backends.browser.observing import axtree
from rollout.backends.browser.observing.listing import Listing
from rollout.config.extras import require

_ELEMENT, _TEXT, _CDATA = 1, 3, 4


def flatten_axtree_to_str(
    AX_tree: Json,
    extra_properties: Json | None = None,
    *,
    skip_generic: bool = True,
    ignored_roles: Collection[str] = axtree.UNPRINTED_ROLES,
    ignored_properties: Collection[str] = axtree.UNPRINTED_PROPERTIES,
    remove_redundant_static_text: bool = True,
    hide_all_children: bool = False,
    **options: Any,
) -> str:
    """Returns `AX_tree`, an observation's `axtree_object`, as text. With no options, that is its
    `axtree_txt`.

    `extra_properties` are its `extra_element_properties`, which the `options` that show or
    filter by visibility and boxes need. `skip_generic` leaves out containers that say
    nothing, and `remove_redundant_static_text` text that repeats its parent's name.
    `ignored_roles` and `ignored_properties` are not printed. `hide_all_children` also leaves
    out what is inside a filtered element. All have BrowserGym's meaning.
    """
    style = axtree.Style(
        Listing(extra_properties, **options),
        skip_generic,
        ignored_roles,
        ignored_properties,
        remove_redundant_static_text,
        hide_all_children,
    )
    return axtree.to_text(AX_tree, style)


def flatten_dom_to_str(
    dom_snapshot: Json, extra_properties: Json | None = None, **options: Any
) -> str:
    """Returns `dom_snapshot`, an observation's `dom_object`, as indented HTML, with each frame's
    document inside its element. `extra_properties` and the `options` are as for
    `flatten_axtree_to_str`.
    """
    return _document(dom_snapshot, 0, Listing(extra_properties, **options))


def prune_html(html: str) -> str:
    """Drops scripts, styles and comments from `html`, and the containers that have only a bid."""
    soup = _parsed(re.sub("<!--.*?-->", "", html.replace("\n", " ")))
    for element in soup.find_all()[::-1]:
        is_bare = element.name in ("div", "span", "i", "p") and list(element.attrs) == ["bid"]
        if element.name in ("style", "link", "script", "br"):
            element.decompose()
        elif is_bare or element.name in ("html", "body"):
            element.unwrap()
    return str(soup.prettify())


def _parsed(markup: str) -> Any:
    require("browsergym")
    from bs4 import BeautifulSoup

    return BeautifulSoup(markup, "lxml")


def _document(snapshot: Json, index: int, listing: Listing) -> str:
    return str(_parsed("".join(_markup(snapshot, index, listing))).prettify())


def _markup(snapshot: Json, index: int, listing: Listing) -> Iterator[str]:
    strings, nodes = snapshot["strings"], snapshot["documents"][index]["nodes"]
    children = defaultdict(list)
    for node, parent in enumerate(nodes["parentIndex"]):
        children[parent].append(node)
    frames = nodes["contentDocumentIndex"]
    inner = dict(zip(frames["index"], frames["value"], strict=True))
    # A closing tag, or a node with the tag of its parent if that is shown.
    stack: list[str | tuple[int, str | None]] = [(0, None)]
    while stack:
        if isinstance(top := stack.pop(), str):
            yield top
            continue
        (node, parent_tag), tag = top, None
        kind, value = nodes["nodeType"][node], nodes["nodeValue"][node]
        if kind in (_TEXT, _CDATA) and parent_tag and value >= 0:
            text = strings[value]
            yield text if parent_tag in ("script", "style") else html.escape(text, quote=False)
        elif kind == _ELEMENT:
            listed = [strings[each] if each >= 0 else "" for each in nodes["attributes"][node]]
            attributes = dict(zip(listed[::2], listed[1::2], strict=True))
            bid = attributes.pop("bid", None)
            if not listing.leaves_out(bid):
                tag = strings[nodes["nodeName"][node]].lower()
                own = (f'{name}="{html.escape(text)}"' for name, text in attributes.items())
                shown = [f'bid="{bid}"'] if listing.shows_bid(bid) else []
                yield f"<{' '.join([tag, *shown, *listing.notes(bid), *own])}>"
                stack.append(f"</{tag}>")
        if node in inner:
            yield _document(snapshot, inner[node], listing)
        stack += [(child, tag) for child in reversed(children[node])]
