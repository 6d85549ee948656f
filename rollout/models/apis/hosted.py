"""What the hosted computer-use protocols share."""

import json
from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import Any

from rollout.core.text import as_json
from rollout.core.types import ModelCall
from rollout.models.apis.base import Api, Completion, Json, outage, read_body


class HostedApi(Api):
    """A reply's text is the JSON list of its items, which later requests send back as they are."""

    #: The `type` of an item that calls the computer.
    call_type: str

    def ask(self, client: Any, body: Json, deadline: float) -> Completion:
        content = read_body(self._request(client, dict(body)), deadline)
        try:
            reply = json.loads(as_json(json.loads(content)))  # half a surrogate pair cannot go back
            items, finish_reason = self._read(reply)
            items = [{k: v for k, v in item.items() if v is not None} for item in items]
            call = ModelCall(
                # Escaped, or a <think> in a text would be taken for the model's reasoning.
                response=json.dumps(items).replace("<", "\\u003c"),
                reasoning="\n".join(filter(None, map(self._reasoning, items))) or None,
                usage=self._usage(reply.get("usage") or {}),
                tool_calls=[item for item in items if item["type"] == self.call_type] or None,
            )
        except (LookupError, TypeError, AttributeError, ValueError):
            raise outage("the server's reply is not of the format's protocol") from None
        return Completion(call, finish_reason)

    @abstractmethod
    def _request(self, client: Any, body: Json) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def _read(self, reply: Json) -> tuple[list[Json], str]:
        """Returns the items and the finish reason."""

    @abstractmethod
    def _reasoning(self, item: Json) -> str: ...

    def _usage(self, usage: Json) -> Json:
        """Adds the counts under the names that a run's totals read."""
        cached = ("cache_creation_input_tokens", "cache_read_input_tokens")
        prompt = sum(usage.get(key) or 0 for key in ("input_tokens", *cached))
        return usage | {"prompt_tokens": prompt, "completion_tokens": usage.get("output_tokens", 0)}
