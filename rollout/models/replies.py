"""Reads a chat completion, in the spellings of vLLM, SGLang and llama.cpp."""

import json
import re
from dataclasses import dataclass
from typing import Any

from rollout.core.text import storable
from rollout.core.types import ModelCall

CALL_TAG = "<tool_call>"
_END_TOKENS = re.compile(r"(<\|\w{1,30}\|>\s{0,2}){1,3}\Z")


@dataclass
class ChatReply:
    #: All but its messages.
    call: ModelCall
    finish_reason: str | None
    is_from_sglang: bool
    #: llama.cpp gives the reply's ids with their logprobs, and the prompt's only when asked.
    is_from_llama_cpp: bool
    #: The entries of its logprobs.
    tokens: list[dict[str, Any]]

    @property
    def sampled_text(self) -> str:
        """The text as it was before the server's parsers. It is empty without logprobs."""
        try:
            pieces = [bytes([*(x.get("bytes") or x["token"].encode())]) for x in self.tokens]
        except (LookupError, TypeError, AttributeError, ValueError):
            return ""
        text = b"".join(pieces).decode(errors="replace")
        # A server may give each part of a character as U+FFFD, or give ids in place of text.
        return "" if "\ufffd" in text or text.startswith("token_id:") else text


def read_reply(body: bytes) -> ChatReply | None:
    """None if it is something else."""
    try:
        return _read(json.loads(body))
    except (LookupError, TypeError, AttributeError, ValueError):
        return None


def without_reasoning(reply: str) -> str:
    """What a model only considers, between <think> tags, is not its answer."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def written_answer(sampled: str) -> str:
    """Returns a sampled text without its reasoning and its end token."""
    return without_reasoning(_END_TOKENS.sub("", sampled))


def token_ids(ids: Any) -> list[int] | None:
    if ids is not None and not all(type(each) is int and abs(each) < 2**31 for each in ids):
        raise ValueError("not token ids")
    return None if ids is None else list(ids)


def _read(reply: Any) -> ChatReply:
    choice, usage = reply["choices"][0], dict(reply.get("usage") or {})
    message = choice["message"]
    tokens = entries = (choice.get("logprobs") or {}).get("content") or []
    ids = choice.get("token_ids") or choice.get("response_token_ids")
    is_from_llama_cpp = not ids and bool(tokens) and all("id" in each for each in tokens)
    # It has no entry for a part of a character, and a sequence with a gap was never sampled.
    if is_from_llama_cpp and len(tokens) == usage.get("completion_tokens", len(tokens)):
        ids = [each["id"] for each in tokens]
    if ids and len(ids) != len(tokens):
        tokens = []  # it cannot be told which belongs to which
    call = ModelCall(
        response=_text(message.get("content")),
        reasoning=_text(message.get("reasoning") or message.get("reasoning_content")) or None,
        prompt_token_ids=token_ids(reply.get("prompt_token_ids") or choice.get("prompt_token_ids")),
        response_token_ids=token_ids(ids),
        logprobs=[float(each["logprob"]) for each in tokens] or None,
        usage=usage or None,
        tool_calls=message.get("tool_calls") or None,
    )
    is_from_sglang = "matched_stop" in choice or "response_token_ids" in choice
    return ChatReply(call, choice.get("finish_reason"), is_from_sglang, is_from_llama_cpp, entries)


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    return storable(content or "")
