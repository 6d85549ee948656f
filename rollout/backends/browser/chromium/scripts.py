"""The two scripts that run in every frame: one in the page's own world, and one apart from it."""

import json
import secrets
from functools import cache
from importlib import resources

#: Of the scripts' global, their world and their binding. It is random, so that no page has it.
NAME = f"_r{secrets.token_hex(6)}"
BINDING = f"{NAME}_trace"
_READER = """marking layout operable viewport refusing aiming fields lists text limits clipboard
    popups window touch"""


@cache
def page_script(with_clock: bool, is_shared: bool) -> str:
    """Returns the script that hooks timers and storage, and that holds the virtual clock."""
    clock = ["readings", "clock" if with_clock else "shifted-date"]
    sharing = ["own-clipboard", "console"] if is_shared else []
    return _joined("page", ["activity", "pending", "traces", "floods", "resting", *clock, *sharing])


@cache
def reader_script(is_shared: bool) -> str:
    """Returns the script that reads the page and readies actions."""
    return _joined("reader", (f"{_READER} own-clipboard" if is_shared else _READER).split())


def _joined(world: str, names: list[str]) -> str:
    folder = resources.files("rollout.backends.browser") / "js"
    paths = ["listen", *(f"{world}/{name}" for name in ["base", *names])]
    body = "\n".join((folder / f"{path}.js").read_text("utf-8") for path in paths)
    start = "'use strict';\nif (Object.hasOwn(window, NAME)) return;"
    return f"(function install(NAME) {{\n{start}\n{body}\n}})({json.dumps(NAME)});"
