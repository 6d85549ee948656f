"""Chat completions, as OpenAI, vLLM, SGLang and llama.cpp serve them."""

from typing import Any

from rollout.models.apis.base import Api, Completion, Json, outage, read_body
from rollout.models.apis.servers import name_on_sglang, prompt_ids_on_llama_cpp, text_on_vllm
from rollout.models.replies import CALL_TAG, ChatReply, read_reply, written_answer

#: What each server calls each model, once that has been looked up.
_served_names: dict[tuple[str, str], str] = {}


class Chat(Api):
    has_token_ids = True

    def ask(self, client: Any, body: Json, deadline: float) -> Completion:
        model, key = body["model"], (str(client.base_url), body["model"])
        if key not in _served_names and model != self.model:
            _served_names[key] = name_on_sglang(client, model, must_exist=True)
        sent = {**body, "model": _served_names.get(key, model)}
        create = client.chat.completions.with_streaming_response.create
        request = create(model=sent["model"], messages=[], extra_body=sent)
        if (reply := read_reply(read_body(request, deadline))) is None:
            raise outage("the server's reply is not a chat completion")
        if reply.is_from_sglang and key not in _served_names:
            _served_names[key] = name_on_sglang(client, model, must_exist=False)
            if _served_names[key] != model:  # that reply was the base model's
                return self.ask(client, body, deadline)
        call = reply.call
        if reply.is_from_llama_cpp and not call.prompt_token_ids:
            count = (call.usage or {}).get("prompt_tokens")
            call.prompt_token_ids = prompt_ids_on_llama_cpp(client, sent, count)
        self._mend(client, sent["model"], reply)
        return Completion(call, reply.finish_reason)

    def _mend(self, client: Any, model: str, reply: ChatReply) -> None:
        """Puts back what the server has taken out of the reply's text."""


class ChatWithToolCalls(Chat):
    """For a model that writes tool calls, which a server's tool parser takes out of its reply.

    vLLM gives no `tool_calls` in their place if the request named no `tools`.
    """

    def _mend(self, client: Any, model: str, reply: ChatReply) -> None:
        call = reply.call
        if CALL_TAG in (call.response or ""):
            return
        sampled = reply.sampled_text
        if not sampled and call.response_token_ids and not call.tool_calls:
            sampled = text_on_vllm(client, model, call.response_token_ids)
        # A template may open the reasoning itself. Until it closes, a call is only considered.
        is_reasoning = CALL_TAG in (call.reasoning or "") and "</think>" not in sampled
        if not is_reasoning and CALL_TAG in (answer := written_answer(sampled)):
            call.response = answer
