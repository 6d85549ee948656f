"""Reads the tool calls that Qwen's models and their descendants write, as JSON or as tags."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from rollout.actions.parser import MAX_CALLS, MAX_CHARACTERS
from rollout.core.errors import ActionError
from rollout.core.literals import literal
from rollout.models.apis.chat import ChatWithToolCalls
from rollout.models.formats.pointing import PointingFormat
from rollout.models.replies import CALL_TAG

_CLOSING = "</tool_call>"
_START = re.compile(rf"{CALL_TAG}\s*+(?:```\w*+\s*+)?(?=\{{|<function=)|(?=<function=)")
_LINE_OF_JSON = re.compile(r"^[ \t]*(?=\{)", re.MULTILINE)
_PARAMETER = re.compile(
    r"\s*<parameter=([^<>]+)>\n?(.*?)\n?(?:</parameter>|(?=<parameter=|</function>)|\Z)", re.DOTALL
)
_DECODER = json.JSONDecoder(strict=False)
_MALFORMED = (ValueError, SyntaxError, TypeError, LookupError, MemoryError, RecursionError)


def _listed(value: Any) -> Any:
    """A list comes as text between tags, and from a server's parser."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "(")):
        with contextlib.suppress(*_MALFORMED):
            value = literal(value.strip())
    return [value] if isinstance(value, str) else value


Numbers = Annotated[list[float], BeforeValidator(_listed)]
Keys = Annotated[list[str], BeforeValidator(_listed)]


class ToolCallFormat(PointingFormat):
    api = ChatWithToolCalls

    def with_tool_calls(self, text: str, tool_calls: Sequence[Mapping[str, Any]]) -> str:
        if CALL_TAG in text:
            return text
        written = [f"{CALL_TAG}\n{self._call_in(each)}\n{_CLOSING}" for each in tool_calls]
        return "\n".join([text.rstrip(), *written]).lstrip()

    def write_call(self, name: str, arguments: Mapping[str, Any]) -> str:
        return json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)

    def _call_in(self, tool_call: Mapping[str, Any]) -> str:
        try:
            function = tool_call["function"]
            return self.write_call(function["name"], _arguments(function))
        except (*_MALFORMED, AttributeError):
            return ""  # which the model is told is no call


def read_tool_calls(reply: str) -> list[Any]:
    """Returns the arguments of each call. JSON without tags counts only if nothing has them."""
    if len(reply) > MAX_CHARACTERS:
        raise ActionError(f"The reply is longer than {MAX_CHARACTERS:,} characters.")
    try:
        calls = [*_tagged(reply)] or [*_untagged(reply)]
    except _MALFORMED:
        raise ActionError(
            "A tool call has a `name` and `arguments`, as the example shows."
        ) from None
    if not calls:
        raise ActionError(f"The reply has no action. Write it after {CALL_TAG}.")
    return calls


def before_the_calls(reply: str) -> str:
    start = _START.search(reply) or _LINE_OF_JSON.search(reply)
    return reply[: start.start() if start else None].strip()


def _tagged(reply: str) -> Iterator[Any]:
    """A call says itself where it ends, since its text may hold a tag, and the last may lack."""
    position = 0
    for _ in range(MAX_CALLS + 1):
        if not (start := _START.search(reply, position)):
            return
        if reply.startswith("<function=", start.end()):
            arguments, position = _parameters(reply, reply.index(">", start.end()) + 1)
            yield arguments
        else:
            call, position = _object(reply, start.end())
            yield _arguments(call)


def _untagged(reply: str) -> Iterator[Any]:
    position = 0
    for _ in range(MAX_CALLS + 1):
        if not (start := _LINE_OF_JSON.search(reply, position)):
            return
        position = start.end() + 1
        with contextlib.suppress(*_MALFORMED):
            call, position = _DECODER.raw_decode(reply, start.end())
            if "name" in call:
                yield _arguments(call)


def _object(reply: str, start: int) -> tuple[Any, int]:
    """Returns JSON or a Python literal, and where it ends."""
    try:
        return _DECODER.raw_decode(reply, start)
    except ValueError:
        text = reply[start:].partition(_CLOSING)[0]
        return literal(text.strip()), start + len(text)


def _parameters(reply: str, position: int) -> tuple[dict[str, str], int]:
    found = {}
    while parameter := _PARAMETER.match(reply, position):
        name, position = parameter[1].strip(), parameter.end()
        found[name] = parameter[2] if name == "text" else parameter[2].strip()
    return found, position


def _arguments(call: Mapping[str, Any]) -> Any:
    given = call["arguments"]
    return _DECODER.decode(given) if isinstance(given, str) else given
