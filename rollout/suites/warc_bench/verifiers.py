"""WARC-Bench's four kinds of verifier."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from playwright.sync_api import Page


def _script_holds(script: str, answer: str, page: "Page") -> bool:
    from playwright.sync_api import Error as PlaywrightError

    try:
        return bool(page.evaluate(script))
    except PlaywrightError:
        page.evaluate("0")  # raises if it is the browser that has failed, and not the script
        return False


def _is_at(url: str, answer: str, page: "Page") -> bool:
    return page.url == url


def _is_text(expected: str, answer: str, page: "Page") -> bool:
    return any(each.strip() == expected.strip() for each in _readings(answer))


def _is_json(expected: str, answer: str, page: "Page") -> bool:
    wanted = _comparable(json.loads(expected))
    for reading in _readings(answer):
        with contextlib.suppress(ValueError, RecursionError):
            if _comparable(json.loads(reading)) == wanted:
                return True
    return False


def _comparable(value: Any) -> object:
    if isinstance(value, dict):
        return dict, {key: str(each).strip() for key, each in value.items()}
    return type(value), Counter(map(str, value)) if isinstance(value, list) else value


def _readings(answer: str) -> list[str]:
    """The benchmark decodes backslash escapes. The answer counts as written too, since that
    decoding spoils any text that is not ASCII."""
    try:
        return [answer, answer.encode("latin-1", "backslashreplace").decode("unicode_escape")]
    except UnicodeError:
        return [answer]


VERIFIERS: dict[str, Callable[[str, str, "Page"], bool]] = {
    "js_matcher": _script_holds,
    "url_matcher": _is_at,
    "string_matcher": _is_text,
    "json_matcher": _is_json,
}
