"""Calls a model, and repeats a call that fails. The policy and the judge share it."""

import importlib
import itertools
import os
import random
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from rollout.core.errors import ConfigError, FailureKind, RequestRefused
from rollout.core.messages import Messages
from rollout.models.apis.base import Api, Completion, outage
from rollout.models.apis.chat import Chat

#: Asked for until a server refuses them. `return_token_ids` is vLLM's and SGLang's.
TOKEN_DETAILS = {"logprobs": True, "return_token_ids": True}
#: Logprobs describe the model's whole distribution, but servers fill these keys from the model's
#: generation config. SGLang refuses a `top_k` of 0, and `repeat_penalty` is llama.cpp's name.
PLAIN_SAMPLING = {
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "repeat_penalty": 1.0,
}
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum (model|allowed) length|max_model_len"
    r"|(prompt|input) is too long|too many tokens|at most \d+ image"
    r"|image count \d+ exceeds limit|exceeds the KV memory budget",
    re.IGNORECASE,
)
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|(unknown|invalid) model|not a valid model|is pinned to"
    r"|model\b.{0,200}(does not exist|not found)",
    re.IGNORECASE,
)
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 20.0
_CONNECTION_ATTEMPTS = 6
_OVERFLOWS = 5
_refused: set[tuple[str | None, str, str]] = set()


class PromptTooLong(Exception):
    """The prompt does not fit the model's context."""


@dataclass(frozen=True)
class Endpoint:
    model: str
    base_url: str | None
    api_key_env: str
    timeout_s: float
    api: type[Api] = Chat

    def complete(
        self,
        messages: Messages,
        options: Mapping[str, Any],
        wishes: Mapping[str, Any],
        is_outdated: Callable[[], bool] = lambda: False,
    ) -> Completion:
        """`options` go into the request as they are; `wishes` only if the server takes them.

        A call that fails is repeated until `timeout_s`, or until it `is_outdated`.
        """
        library, api = importlib.import_module(self.api.library), self.api(self.model)
        deadline = time.monotonic() + self.timeout_s
        key = os.environ.get(self.api_key_env, "").strip()
        client = _client(self.api, self.base_url, key)
        server = f"{client.base_url.host}:{client.base_url.port or client.base_url.scheme}"
        model = options.get("model", self.model)
        unreachable, unwanted = 0, {name for name in wishes if self._wish(name) in _refused}
        overflows = 0
        for attempt in itertools.count():
            asked = {k: v for k, v in wishes.items() if k not in unwanted}
            body = {"model": model, **asked, **options, "messages": messages}
            pause_s = min(_FIRST_PAUSE_S * 2 ** min(attempt, 10), _LONGEST_PAUSE_S)
            pause_s *= random.uniform(0.5, 1)
            try:
                left_s = max(0.01, deadline - time.monotonic())
                completion = api.ask(client.with_options(timeout=left_s), body, deadline)
                # Only now is it known that doing without them helps.
                _refused.update(map(self._wish, unwanted))
                if completion.finish_reason not in ("abort", "error"):
                    return completion
                # As when new weights are loaded.
                cause = f"the server broke the reply off: {completion.finish_reason}"
            except (library.APITimeoutError, TimeoutError):
                raise outage(f"{server} gave no reply in {self.timeout_s:g} s") from None
            except (library.APIConnectionError, ConnectionError) as error:
                cause = f"{server} cannot be reached: {type(error.__cause__).__name__}"
                if (unreachable := unreachable + 1) >= _CONNECTION_ATTEMPTS:
                    raise outage(cause) from None
            except library.APIStatusError as error:
                said = _without_key(error.response.text, key)
                cause = f"{server} answered {error.status_code}: {said:.500}"
                named = {x for x in asked.keys() - options.keys() if _is_named(x, said)}
                if named and error.status_code in (400, 403, 422) and not _TOO_LONG.search(said):
                    unwanted |= named
                    continue
                # llama.cpp says so too, with a 500, when other requests have filled its cache.
                overflows += error.status_code >= 500 and bool(_TOO_LONG.search(said))
                if overflows >= _OVERFLOWS:
                    raise PromptTooLong(cause) from None
                self._raise_unless_passing(error.status_code, cause, model)
                advised = error.response.headers.get("retry-after", "")
                pause_s = max(pause_s, int(advised) if advised.isdecimal() else 0)
            if time.monotonic() + pause_s >= deadline:
                break
            time.sleep(pause_s)
            if is_outdated():
                break
        raise outage(cause)

    def _wish(self, name: str) -> tuple[str | None, str, str]:
        return self.base_url, self.model, name

    def _raise_unless_passing(self, status: int, cause: str, model: str) -> None:
        if status in (401, 403) or "insufficient_quota" in cause:
            raise ConfigError(
                f"the key is refused: {cause}. Set {self.api_key_env} where the actors run; for a "
                "job, in its runtime environment."
            )
        if status in (404, 405) or (status in (400, 422) and _NO_SUCH_MODEL.search(cause)):
            raise ConfigError(
                f"the model '{model}' is not served: {cause}. Check `model`, and `base_url`, "
                "which for an OpenAI-compatible server mostly ends in /v1."
            )
        if status == 413 or (status != 429 and status < 500 and _TOO_LONG.search(cause)):
            raise PromptTooLong(cause)
        if status not in (408, 409, 429) and status < 500:
            raise RequestRefused(FailureKind.MODEL, cause)


@cache
def _client(api: type[Api], base_url: str | None, key: str) -> Any:
    if not key.isascii() or not key.isprintable():
        raise ConfigError("the model's key holds characters that no key has. Copy it again.")
    make = getattr(importlib.import_module(api.library), api.client)
    # A server of one's own mostly needs no key, but the client insists on one.
    return make(base_url=base_url, api_key=key or "none", max_retries=0)


def _is_named(key: str, refusal: str) -> bool:
    """A gateway may spell `top_k` as `topK` or `top-k`."""
    return bool(re.search(rf"\b{key.replace('_', '[_-]?')}\b", refusal, re.IGNORECASE))


def _without_key(text: str, key: str) -> str:
    """Servers quote a key that they refuse, whole or with its middle starred out."""
    text = text.replace(key, "<key>") if len(key) > 5 else text
    return re.sub(r"[\w-]{0,40}\*{4,}[\w-]*", "<key>", " ".join(text[:5000].split()))
