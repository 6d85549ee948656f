"""Scripted servers of the hosted formats. What they get and give must pass the makers' own types."""

import itertools
from collections.abc import Iterator
from functools import cache

from pydantic import TypeAdapter

from tests.support.model_server import ModelServer, refusal

_IDS = itertools.count()


@cache
def _adapter(kind):
    return TypeAdapter(kind)


def _whole(value):
    """Pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: _whole(each) for key, each in value.items()}
    return [*map(_whole, value)] if isinstance(value, list | Iterator) else value


def check_request(kind, request):
    # A key that the type lacks is dropped, and then shows as a difference.
    assert _whole(_adapter(kind).validate_python(request)) == request


def response(*actions, text=None, **call):
    """A reply of OpenAI's Responses."""
    from openai.types.responses import Response

    n = next(_IDS)
    output = [{"type": "reasoning", "id": f"rs_{n}", "summary": [], "encrypted_content": "x"}]
    if actions:
        ids = {"id": f"cu_{n}", "call_id": f"call_{n}", "pending_safety_checks": []}
        output += [
            {"type": "computer_call", "status": "completed", "actions": actions, **ids, **call}
        ]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"id": f"msg_{n}", "role": "assistant", "status": "completed", "content": content}
        output += [{"type": "message", **message}]
    details = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage = {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}
    usage |= {"input_tokens_details": details, "output_tokens_details": {"reasoning_tokens": 0}}
    body = {"id": f"resp_{n}", "object": "response", "created_at": 0, "model": "scripted"}
    body |= {"parallel_tool_calls": False, "tool_choice": "auto", "tools": [{"type": "computer"}]}
    body |= {"status": "completed", "output": output, "usage": usage}
    Response.model_validate(body)
    return refusal(200, body)


def message(*uses, text=None, stop_reason=None):
    """A reply of Anthropic's Messages. Each use is a name and an input."""
    from anthropic.types import Message, ResponseComputerToolUseBlock

    blocks = [
        {"type": "tool_use", "id": f"toolu_{next(_IDS)}", "toolset_name": "computer"}
        | {"name": name, "input": given, "caller": {"type": "direct"}}
        for name, given in uses
    ]
    for block in blocks:
        _adapter(ResponseComputerToolUseBlock).validate_python(block)
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "x"}]
    content += [{"type": "text", "text": text, "citations": None}] if text else []
    body = {"id": "msg", "type": "message", "role": "assistant", "model": "scripted"}
    body |= {"content": content + blocks, "usage": {"input_tokens": 7, "output_tokens": 2}}
    body["stop_reason"] = stop_reason or ("tool_use" if uses else "end_turn")
    Message.model_validate(body)
    return refusal(200, body)


class HostedServer(ModelServer):
    """Serves the protocol of the format that it is named for, and else chat completions."""

    def __init__(self, name, *script):
        super().__init__(*script)
        self.name = name
        self.pages["/v1/responses"] = self.pages["/v1/messages"] = self._answer
        self.policy["format"] = name
        if name == "anthropic-computer":
            self.policy["base_url"] = self.url("")

    def check_requests(self):
        for request in self.seen:
            if self.name == "openai-computer":
                _check_responses(request)
            elif self.name == "anthropic-computer":
                _check_messages(request)


def _check_responses(request):
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    check_request(ResponseCreateParamsNonStreaming, request)
    calls, outputs = (
        [item["call_id"] for item in request["input"] if item.get("type") == kind]
        for kind in ("computer_call", "computer_call_output")
    )
    assert calls == outputs


def _check_messages(request):
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

    check_request(MessageCreateParamsNonStreaming, request)
    turns = request["messages"]
    for said, answered in zip(turns[1::2], turns[2::2], strict=True):
        uses = [block["id"] for block in said["content"] if block["type"] == "tool_use"]
        assert uses == [block["tool_use_id"] for block in answered["content"]]
