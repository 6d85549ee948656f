"""The types of config values, with their limits."""

import os
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field


def _as_list(value: Any) -> Any:
    if isinstance(value, str) and "," in value and not os.path.exists(value):
        raise ValueError(f"a list has brackets, as in [{value:.80}].")
    return [value] if isinstance(value, str | dict) else value


def _not_a_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {value}.")
    return value


def _web_address(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]+\S*", value):
        raise ValueError("expected an address such as http://localhost:8000/v1.")
    return value


def _variable_name(value: str) -> str:
    # The value is not repeated, since it may be the key itself.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", value):
        raise ValueError("expected the name of a variable that holds the key, in capitals.")
    return value


def _url_pattern(pattern: str) -> str:
    if not (pattern.startswith("**") or "://" in pattern):
        raise ValueError(
            f"{pattern!r:.80} would match nothing, since a pattern must match the whole address. "
            "Write it as '**/collect**' or 'https://*.example.com/**'."
        )
    if re.search(r"[{}]", re.sub(r"\\.|\{[^{}]*\}", "", pattern)):
        raise ValueError(f"in {pattern!r:.80}, write braces in pairs, as in '**/*.{{png,jpg}}'.")
    return pattern


OneOrMany = BeforeValidator(_as_list)
Numeric = BeforeValidator(_not_a_bool)
Count = Annotated[int, Field(ge=1), Numeric]
Seconds = Annotated[float, Field(gt=0, le=1e6), Numeric]
Seed = Annotated[int, Field(ge=0, lt=2**32), Numeric]
Version = Annotated[int, Field(ge=0, lt=2**63), Numeric]
BaseUrl = Annotated[str, AfterValidator(_web_address)]
KeyVariable = Annotated[str, AfterValidator(_variable_name)]
Names = Annotated[list[str], OneOrMany]
UrlPatterns = Annotated[list[Annotated[str, AfterValidator(_url_pattern)]], OneOrMany]
