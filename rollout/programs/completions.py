"""Requests and replies of OpenAI's chat completions, as a program sends and expects them."""

import json
import time
import uuid
from typing import Any

from starlette.responses import JSONResponse, Response

from rollout.core.messages import plain_messages
from rollout.models.apis.base import Completion, Json


def read_request(body: bytes) -> Json:
    """Raises ValueError for one that could not be recorded."""
    try:
        request = dict(json.loads(body))
        if not (isinstance(request["messages"], list) and plain_messages(request["messages"], {})):
            raise TypeError("`messages` is empty, or no list")
    except (LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"This is no request for a chat completion: {error!r:.200}") from None
    if request.get("n") not in (None, 1):
        raise ValueError("`n` has to be 1, since a step has one reply. Use group_size.")
    return request


def refusal(status: int, message: str, code: str | None = None) -> Response:
    error = {"message": message, "type": "invalid_request_error", "code": code}
    return JSONResponse({"error": error}, status)


def reply_to(request: Json, completion: Completion) -> Response:
    """A stream is sent once the reply is whole, since only a whole reply has all its token ids."""
    call = completion.call
    message: Json = {"role": "assistant", "content": call.response}
    if call.reasoning:
        message |= dict.fromkeys(("reasoning", "reasoning_content"), call.reasoning)
    if call.tool_calls:
        message |= {"content": call.response or None, "tool_calls": call.tool_calls}
    ending = completion.finish_reason or ("tool_calls" if call.tool_calls else "stop")
    head = {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "created": int(time.time()),
        "model": request.get("model"),
    }
    if not request.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": ending}
        whole = {"object": "chat.completion", "choices": [choice], "usage": call.usage}
        return Response(json.dumps(head | whole), media_type="application/json")
    if call.tool_calls:
        message["tool_calls"] = [each | {"index": at} for at, each in enumerate(call.tool_calls)]
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": ending}]},
    ]
    if isinstance(options := request.get("stream_options"), dict) and options.get("include_usage"):
        chunks.append({"choices": [], "usage": call.usage})
    events = [json.dumps({**head, "object": "chat.completion.chunk", **each}) for each in chunks]
    text = "".join(f"data: {each}\n\n" for each in (*events, "[DONE]"))
    return Response(text, media_type="text/event-stream")
