"""Turns whatever a policy answers into a `Decision` that pickles and can be stored."""

import json
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass, replace
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from rollout.core.messages import map_pictures, pictures_in, plain_messages
from rollout.core.text import as_json, storable
from rollout.core.types import Decision, ModelCall

_TOKEN_IDS = TypeAdapter(list[Annotated[int, Field(gt=-(2**31), lt=2**31)]] | None)
_LOGPROBS = TypeAdapter(list[float] | None)


def plain_decision(answer: Any, pictures: dict[str, str], screenshot: Any = None) -> Decision:
    """Raises ValueError or TypeError for a model call with a field of the wrong kind.

    `pictures` has those of the episode so far, and gets any new ones. `screenshot` is the step's.
    """
    is_pair = isinstance(answer, tuple) and len(answer) == 2
    if is_pair and (answer[1] is None or isinstance(answer[1], Mapping) or is_dataclass(answer[1])):
        answer = Decision(*answer)
    if not isinstance(answer, Decision):
        return Decision(answer)
    parts = answer.info if isinstance(answer.info, list | tuple) else [answer.info]
    if any(isinstance(each, ModelCall) for each in parts):
        raise TypeError("a ModelCall is not info. Write Decision(action, calls=[call]).")
    calls = [answer.calls] if isinstance(answer.calls, ModelCall) else answer.calls
    return Decision(
        answer.action, _plain(answer.info), [_call(x, pictures, screenshot) for x in calls]
    )


def checked_decision(answer: Any) -> Decision:
    """Returns a session's answer as a plain decision. It is checked before it is sent, so a bad
    one raises to the caller and leaves the episode as it was."""
    decision = plain_decision(answer, {})
    if not isinstance(decision.action, str):
        raise TypeError(f"an action is text, such as \"click('12')\", not {answer!r:.80}")
    return decision


def with_pictures(decision: Decision, change: Callable[[str], str]) -> Decision:
    """Returns a copy of a plain decision in which each picture has been through `change`."""
    calls = [replace(x, messages=map_pictures(x.messages, change)) for x in decision.calls]
    return replace(decision, calls=calls)


def pictures_of(decision: Decision) -> list[str]:
    return [url for call in decision.calls for url in pictures_in(call.messages)]


def _call(call: ModelCall, pictures: dict[str, str], screenshot: Any) -> ModelCall:
    if not isinstance(call, ModelCall):
        raise TypeError(f"a Decision's calls are rollout.ModelCall objects, not {call!r:.80}")
    if not isinstance(usage := _plain(call.usage), dict | None):
        raise TypeError(f"a ModelCall's usage is a dict, not {call.usage!r:.80}")
    tool_calls = _plain(call.tool_calls)
    is_list = isinstance(tool_calls, list) and all(isinstance(each, dict) for each in tool_calls)
    if not (tool_calls is None or is_list):
        raise TypeError(f"a ModelCall's tool_calls are a list of dicts, not {tool_calls!r:.80}")
    plain = ModelCall(
        messages=plain_messages(call.messages, pictures, screenshot),
        response=None if call.response is None else storable(str(call.response)),
        reasoning=None if call.reasoning is None else storable(str(call.reasoning)),
        prompt_token_ids=_numbers(_TOKEN_IDS, call, "prompt_token_ids"),
        response_token_ids=_numbers(_TOKEN_IDS, call, "response_token_ids"),
        logprobs=_numbers(_LOGPROBS, call, "logprobs"),
        usage=usage,
        tool_calls=tool_calls,
    )
    ids, logprobs = plain.response_token_ids, plain.logprobs
    if ids and logprobs and len(ids) != len(logprobs):
        raise ValueError(f"a ModelCall has {len(logprobs)} logprobs for {len(ids)} sampled tokens")
    return plain


def _numbers(kind: TypeAdapter[Any], call: ModelCall, name: str) -> Any:
    given = getattr(call, name)
    try:
        return kind.validate_python(given.tolist() if hasattr(given, "tolist") else given)
    except ValueError:
        raise ValueError(
            f"a ModelCall's {name} is a flat list of numbers, not {given!r:.80}"
        ) from None


def _plain(value: Any) -> Any:
    return json.loads(as_json(dict(value) if isinstance(value, Mapping) else value))
