"""OpenAI's Responses, with its `computer` tool."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from rollout.models.apis.base import Exchange, Json, exchanges, system_text
from rollout.models.apis.hosted import HostedApi

_FINISH_REASONS = {"completed": "stop", "incomplete": "length"}


class Responses(HostedApi):
    call_type = "computer_call"

    def _request(self, client: Any, body: Json) -> AbstractContextManager[Any]:
        messages = body.pop("messages")
        items = [item for each in exchanges(messages) for item in _items(each)]
        # Nothing is kept there, so that a retried call cannot build on a lost one.
        fixed = {"tools": [{"type": "computer"}], "store": False}
        request = {"instructions": system_text(messages), **fixed, **body, "input": items}
        create = client.responses.with_streaming_response.create
        return create(model=body["model"], extra_body=request)  # type: ignore[no-any-return]

    def _read(self, reply: Json) -> tuple[list[Json], str]:
        return reply["output"], _FINISH_REASONS.get(reply.get("status", "completed"), "error")

    def _reasoning(self, item: Json) -> str:
        return "\n".join(each["text"] for each in item.get("summary", ()))


def actions_of(calls: list[Json]) -> list[Any]:
    """A call holds several actions, or from an earlier model one."""
    return [each for call in calls for each in call.get("actions") or [call.get("action")]]


def _items(turn: Exchange) -> Iterator[Json]:
    said, pictures = json.loads(turn.reply or "[]"), turn.pictures
    calls = [item for item in said if item["type"] == Responses.call_type]
    if calls and pictures:
        # Without its content, a reasoning item names something that the server has not kept.
        yield from (x for x in said if x["type"] != "reasoning" or "encrypted_content" in x)
        screen = {"type": "computer_screenshot", "image_url": pictures[-1]}
        for call in calls:
            yield {"type": "computer_call_output", "call_id": call["call_id"], "output": screen}
        pictures = pictures[:-1]
    elif said:  # a call's output has to be a picture, so a step without one is told in words
        yield {"role": "assistant", "content": f"My actions were: {json.dumps(actions_of(calls))}"}
    parts = [{"type": "input_text", "text": turn.text}] if turn.text else []
    parts += [{"type": "input_image", "image_url": url, "detail": "auto"} for url in pictures]
    if parts:
        yield {"role": "user", "content": parts}
