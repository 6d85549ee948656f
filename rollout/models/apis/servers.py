"""What vLLM, SGLang and llama.cpp have to be asked besides the chat completion."""

from collections.abc import Mapping
from typing import Any

from rollout.core.errors import ConfigError, suggest
from rollout.core.messages import pictures_in
from rollout.core.text import storable
from rollout.models.replies import token_ids

_PASSING = (408, 429, 500, 502, 503, 504)


def name_on_sglang(client: Any, model: str, must_exist: bool) -> str:
    """SGLang takes an adapter as `base:adapter`, and answers any other name with the base model.

    For another server it is `model` itself.
    """
    import openai

    try:
        cards = {x["id"]: x for x in client.get("/models", cast_to=object)["data"]}
        if not any(card.get("owned_by") == "sglang" for card in cards.values()):
            return model
    except openai.APIStatusError as error:
        if error.status_code in _PASSING:
            raise
        return model
    except (LookupError, TypeError, ValueError):
        return model
    if parent := cards.get(model, {}).get("parent"):
        return f"{parent}:{model}"
    if must_exist and model not in cards and ":" not in model:
        raise ConfigError(
            f"SGLang has no adapter '{model}', and would sample from the base model. Load it "
            f"first. {suggest(model, cards)}"
        )
    return model


def prompt_ids_on_llama_cpp(client: Any, body: Mapping[str, Any], count: Any) -> list[int] | None:
    """From the server's own template and tokenizer. None unless there are `count` of them."""
    import openai

    if pictures_in(body["messages"]):
        return None
    root = _root(client)
    try:
        prompt = client.post(f"{root}/apply-template", body=body, cast_to=object)["prompt"]
        asked = {"content": prompt, "add_special": True, "model": body["model"]}
        ids = token_ids(client.post(f"{root}/tokenize", body=asked, cast_to=object)["tokens"])
    except (openai.APIStatusError, LookupError, TypeError, ValueError):
        return None
    return ids if ids and count in (None, len(ids)) else None


def text_on_vllm(client: Any, model: str, ids: list[int]) -> str:
    """Returns the text of the tokens, or an empty one if the server does not tell it."""
    import openai

    try:
        asked = {"model": model, "tokens": ids}
        return storable(
            client.post(f"{_root(client)}/detokenize", body=asked, cast_to=object)["prompt"]
        )
    except openai.APIStatusError as error:
        if error.status_code in _PASSING:
            raise
        return ""
    except (LookupError, TypeError, AttributeError, ValueError):
        return ""


def _root(client: Any) -> str:
    return str(client.base_url).rstrip("/").removesuffix("/v1")
