"""Sorts messages into kinds, by masking the parts in which those of one kind differ."""

import pyarrow as pa
import pyarrow.compute as pc

_ADDRESS = (r"\b(?:[a-z][a-z0-9+.-]*://|(?:about|data|javascript|mailto):)\S*", "…")
_NUMBER = (r"-?\b[0-9a-z]*\d[0-9a-f]*\b(?:\.\d+)?", "#")
_OF_ERRORS = (
    # A quotation may have escapes in it, or have been cut short.
    (r"""\B'(?:[^'\\]|\\.)*(?:'|\\?$)|"(?:[^"\\]|\\.)*(?:"|\\?$)""", "…"),
    (r"^Blocked .*?(?:: |$)", "Blocked …: "),
    _ADDRESS,
    (r"\[\w+\](?: [\w-]+ …)?|<[^>]*(?:>|$)(?:[^<]*</\w+>)?", "[…]"),
    (r"\. .*|\.$", ""),  # what follows is advice, which depends on the case
    _NUMBER,
)
#: What a failure quotes, and the status that it names, tell its cause. So those stay.
_OF_FAILURES = (
    _ADDRESS,
    (r"/tmp/[^\s'\"]+", "…"),
    (r"\d+\.\d+|\d+ ?(?:m?s|bytes|pixels|tokens)\b", "#"),
    (r"\b([45]\d\d)\b", r"_\1_"),
    _NUMBER,
    (r"_([45]\d\d)_", r"\1"),
)


def error_kinds(messages: pa.Array) -> pa.Array:
    return _masked(messages, _OF_ERRORS)


def failure_kinds(messages: pa.Array) -> pa.Array:
    return _masked(messages, _OF_FAILURES)


def _masked(messages: pa.Array, masks: tuple[tuple[str, str], ...]) -> pa.Array:
    distinct = pc.dictionary_encode(messages)
    kinds = distinct.dictionary
    for pattern, mask in masks:
        kinds = pc.replace_substring_regex(kinds, pattern, mask)
    return pc.take(kinds, distinct.indices)
