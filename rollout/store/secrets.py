"""Keeps credentials out of what is stored."""

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "<hidden>"
_SECRET_NAMES = (
    r"(api|access|secret|private)[_-]?key|secret|passw(or)?d|token|authorization|cookies?"
    r"|credentials?"
)
_SECRET_KEY = re.compile(rf"(^|[_-]|(?<=[a-z])(?=[A-Z]))(?i:{_SECRET_NAMES})$")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s:]+:[^@\s]+@|((?<=http://)|(?<=https://))[^/?#@\s]+@")
_PARAMETER = re.compile(r"(?<=[?&])([\w-]+)=[^&#\s]+")


def without_secrets(value: Any) -> Any:
    """Plain data, with functions by name and with secrets hidden."""
    if isinstance(value, Mapping):
        return {
            key: HIDDEN if each and _SECRET_KEY.search(str(key)) else without_secrets(each)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [without_secrets(each) for each in value]
    if isinstance(value, str):
        return _PARAMETER.sub(_hide, _URL_CREDENTIALS.sub("", value)) if "://" in value else value
    if value is None or isinstance(value, bool | int | float):
        return value
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"


def _hide(parameter: re.Match[str]) -> str:
    return f"{parameter[1]}={HIDDEN}" if _SECRET_KEY.search(parameter[1]) else parameter[0]
