"""Compares a request with recorded ones, though pages put times and random numbers in them."""

import json
import re
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

#: How a recorded secret begins, once a digest has taken its place.
HIDDEN_PREFIX = "scrypt-"
Fields = list[tuple[str, str]]
_FORM_BOUNDARY = re.compile(r"-+(WebKitFormBoundary\w{16}|geckoformboundary\w+)")
_VOLATILE_NAME = re.compile(
    r"_+|rnd|rand(om)?|nocache|cache_?bust\w*|.*timestamp|.*nonce|.*[cx]srf.*|utm_\w+|_g[al]"
    r"|(g|fb)clid|.*(request|trace|correlation|mutation)[_-]?id|idempotency.*",
    re.IGNORECASE,
)
#: With another name, ten digits may as well be an account or a phone number.
_TIME_NAME = re.compile(r"|t|ts|r|cb|v|ver|now|sent|.*(time|date|stamp|_at).*", re.IGNORECASE)
_CHOSEN_NAME = re.compile(r".*(id|pass\w*|code|number|account|order|phone|query)|q", re.IGNORECASE)
_RANDOM = re.compile(r"0?\.\d{8,}")
_UNIX_TIME = re.compile(r"(1[2-9]\d{8})\.?(\d{3}|\d{6})?")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.(?!000)\d+Z")


def without_boundaries(body: str) -> str:
    return _FORM_BOUNDARY.sub("", body)


def place_of(url: str) -> str:
    """Returns the address without its query, spelled in one way."""
    parts = urlsplit(url)
    default_port = ":443" if parts.scheme == "https" else ":80"
    host = parts.netloc.rpartition("@")[2].lower().removesuffix(default_port)
    return f"{parts.scheme}://{host}{unquote(parts.path, 'latin-1') or '/'}"


def query_of(url: str) -> Fields:
    return _fields(urlsplit(url).query)


def stable_query(url: str) -> str:
    """Returns a text that is equal for queries which differ only in their volatile fields."""
    return _stable(query_of(url))


def stable_body(body: str) -> str:
    """Returns a text that is equal for bodies which differ only in their volatile fields."""
    if not body:
        return ""
    try:
        return _stable(list(_flattened(json.loads(body), "")))
    except (ValueError, RecursionError):
        return without_boundaries(body) if "\n" in body else _stable(_fields(body))


def closeness(asked: Fields, recorded: Fields) -> tuple[int, int, int]:
    """Ranks a recorded query by its equal fields, its equal names, and how its values begin."""
    values = dict(recorded)
    stable = [(name, value) for name, value in asked if not _is_volatile(name, value)]
    return (
        len(set(asked) & set(recorded)),
        -len(dict(asked).keys() ^ values.keys()),
        sum(len(commonprefix([value, values.get(name, "")])) for name, value in stable),  # noqa: RUF071
    )


def _fields(text: str) -> Fields:
    return parse_qsl(text, keep_blank_values=True, encoding="latin-1")


def _flattened(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list) and value:
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(each, f"{name}/{key}")
    else:
        yield name, str(value)


def _stable(fields: Fields) -> str:
    return json.dumps(sorted(each for each in fields if not _is_volatile(*each)))


def _is_volatile(name: str, value: str) -> bool:
    name = name.rpartition("/")[2]
    if _VOLATILE_NAME.fullmatch(name):
        return True
    name, text = (name, value) if value else ("", name)  # as in `?1700000000`
    if _CHOSEN_NAME.fullmatch(name):
        return False
    if (time := _UNIX_TIME.fullmatch(text)) and (time[2] or _TIME_NAME.fullmatch(name)):
        # A whole quarter of an hour is a time that somebody chose.
        return bool(int(time[1]) % 900 or int(time[2] or 0))
    return bool(_RANDOM.fullmatch(text) or _ISO_TIME.fullmatch(text))
