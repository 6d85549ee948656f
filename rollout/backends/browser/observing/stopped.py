"""Builds an observation of a page that has stopped for a dialog, and so cannot be read."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from rollout.backends.browser.chromium.tab import Tab
from rollout.backends.browser.observing import axtree
from rollout.backends.screenshot import Screenshot


def observe_stopped(
    last: dict[str, Any],
    kinds: Collection[str],
    tabs: Sequence[Tab],
    active: Tab,
    notes: Sequence[str],
    size: Sequence[int],
) -> dict[str, Any]:
    """`last` is the latest observation. Its picture is kept if it shows the same address."""
    titles = dict(zip(last["open_pages_urls"], last["open_pages_titles"], strict=True))
    seen: dict[str, Any] = {
        "url": active.url,
        "open_pages_urls": tuple(tab.url for tab in tabs),
        "open_pages_titles": tuple(titles.get(tab.url, "") for tab in tabs),
        "active_page_index": np.array([tabs.index(active)]),
        "focused_element_bid": "",
    }
    if "axtree" in kinds:
        nodes = [axtree.made_node("root", "RootWebArea", titles.get(active.url, ""))]
        axtree.add_notes(nodes, notes)
        tree = axtree.merge_frames({active.id: nodes}, {})
        seen |= {"axtree_object": tree, "axtree_txt": axtree.to_text(tree)}
    if "dom" in kinds:
        seen |= {"dom_object": last.get("dom_object", {}), "extra_element_properties": {}}
    for kind in {"screenshot", "set_of_marks"} & {*kinds}:
        picture = last.get("screenshot", last.get(kind)) if last["url"] == active.url else None
        seen[kind] = picture or Screenshot(pixels=np.full((size[1], size[0], 3), 255, np.uint8))
    return seen
