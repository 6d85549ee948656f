"""The one page of the report, the viewer and `rollout play`."""

import base64
import hashlib
from importlib import resources
from typing import Any

import jinja2
import orjson

_SCRIPTS = "dom address source screen step episode figures progress list compare play main".split()


def page_with(data: dict[str, Any]) -> bytes:
    """`data` is a report's whole content, or else tells the page to ask its server."""
    folder = resources.files("rollout.report")
    sources = ((folder / "js" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    script = "\n".join(["'use strict';", *sources])
    templates = jinja2.Environment(autoescape=True)
    templates.policies.update({"json.dumps_function": _dumps, "json.dumps_kwargs": {}})
    page = templates.from_string((folder / "page.html").read_text("utf-8")).render(
        style=(folder / "page.css").read_text("utf-8"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=data,
    )
    return page.encode()


def _dumps(data: object) -> str:
    """Writes NaN as null, since a browser's JSON has no NaN."""
    return orjson.dumps(data, option=orjson.OPT_NON_STR_KEYS).decode()
