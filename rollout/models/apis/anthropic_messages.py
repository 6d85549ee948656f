"""Anthropic's Messages, with its computer toolset."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from rollout.models.apis.base import Exchange, Json, exchanges, system_text
from rollout.models.apis.hosted import HostedApi

_DEFAULTS = {"max_tokens": 8192, "tools": [{"type": "computer_toolset_20260801"}]}
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")


class AnthropicMessages(HostedApi):
    library, client = "anthropic", "Anthropic"
    url_variable, key_variable = "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"
    call_type = "tool_use"

    def _request(self, client: Any, body: Json) -> AbstractContextManager[Any]:
        messages = body.pop("messages")
        turns = [message for each in exchanges(messages) for message in _messages(each)]
        request = {"system": system_text(messages), **_DEFAULTS, **body, "messages": turns}
        named = {key: request.pop(key) for key in ("model", "max_tokens", "messages")}
        create = client.messages.with_streaming_response.create
        return create(**named, extra_body=request)  # type: ignore[no-any-return]

    def _read(self, reply: Json) -> tuple[list[Json], str]:
        reason = reply.get("stop_reason")
        refusal = [{"type": "refusal"}] if reason == "refusal" else []
        return [*reply["content"], *refusal], "length" if reason in _CUT_OFF else "stop"

    def _reasoning(self, item: Json) -> str:
        return str(item.get("thinking", ""))


def _messages(turn: Exchange) -> Iterator[Json]:
    # The service refuses an empty text, even one that it wrote.
    said = [x for x in json.loads(turn.reply or "[]") if x.get("text", "-").strip()]
    while said and said[-1]["type"].endswith("thinking"):  # of a reply that was cut off
        said.pop()
    if said:
        yield {"role": "assistant", "content": said}
    content: list[Json] = [{"type": "text", "text": turn.text}] if turn.text else []
    content += map(_image, turn.pictures)
    if calls := [block for block in said if block["type"] == AnthropicMessages.call_type]:
        later = [{"type": "text", "text": "The last result tells how these calls went."}]
        content = [*(_result(call, later) for call in calls[:-1]), _result(calls[-1], content)]
    yield {"role": "user", "content": content}


def _result(call: Json, content: list[Json]) -> Json:
    family = {"toolset_name": call["toolset_name"]} if "toolset_name" in call else {}
    return {"type": "tool_result", "tool_use_id": call["id"], **family, "content": content}


def _image(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
