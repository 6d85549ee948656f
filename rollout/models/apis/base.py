"""What the client needs to know of a protocol."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from rollout.core.errors import Cause, EpisodeFailure, FailureKind
from rollout.core.messages import Messages
from rollout.core.types import ModelCall

Json = dict[str, Any]


@dataclass
class Completion:
    #: All but its messages.
    call: ModelCall
    #: As a chat completion words it, such as `length` or `abort`.
    finish_reason: str | None

    @property
    def text(self) -> str:
        return self.call.response or ""


class Api(ABC):
    """Sends chat messages through a maker's client library, and reads the reply."""

    #: The library's module and its client. The libraries name their errors alike.
    library, client = "openai", "OpenAI"
    #: The environment variables from which the library takes its server and its key.
    url_variable, key_variable = "OPENAI_BASE_URL", "OPENAI_API_KEY"
    has_token_ids = False

    def __init__(self, model: str) -> None:
        """`model` is the one in the config. A request may name an adapter in its place."""
        self.model = model

    @abstractmethod
    def ask(self, client: Any, body: Json, deadline: float) -> Completion:
        """Makes one request. `body` is that of a chat completion."""


def read_body(request: AbstractContextManager[Any], deadline: float) -> bytes:
    """Returns the reply's bytes, since the client's models would rebuild every token's entry."""
    pieces = []
    with request as response:
        try:
            # The client's timeout is for each read, and a server may send blanks for ever.
            for piece in response.iter_bytes():
                pieces.append(piece)
                if time.monotonic() >= deadline:
                    raise TimeoutError
        except Exception as error:
            raise (TimeoutError if time.monotonic() >= deadline else ConnectionError) from error
    return b"".join(pieces)


def outage(message: str) -> EpisodeFailure:
    return EpisodeFailure(FailureKind.MODEL, message, Cause.MACHINE)


@dataclass
class Exchange:
    """A user's message, and the reply that came before it."""

    #: None in the first.
    reply: str | None
    text: str
    #: As URLs. The screen's comes last.
    pictures: list[str]


def exchanges(messages: Messages) -> Iterator[Exchange]:
    reply = None
    for message in messages:
        if message["role"] == "assistant":
            reply = message["content"]
        elif message["role"] == "user":
            parts = message["content"]
            parts = [{"text": parts}] if isinstance(parts, str) else parts
            text = "\n".join(part["text"] for part in parts if "text" in part)
            yield Exchange(reply, text, [x["image_url"]["url"] for x in parts if "image_url" in x])


def system_text(messages: Messages) -> str:
    return "\n".join(each["content"] for each in messages if each["role"] == "system")
