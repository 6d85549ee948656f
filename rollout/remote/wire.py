"""Episodes, observations and errors as JSON, for both ends of a connection."""

import base64
import copy
import io
import json
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from PIL import Image
from pydantic import ConfigDict, TypeAdapter

from rollout.core.errors import Cause, ConfigError, EpisodeFailure, FailureKind
from rollout.core.messages import address_of, map_pictures
from rollout.core.text import as_json
from rollout.core.types import Episode, Group, Observation, StopReason, Transition

Json = dict[str, Any]
#: The environment variable with the server's bearer token.
TOKEN_VARIABLE = "ROLLOUT_TOKEN"
#: The header in which a server gives its id and its policy version, and a client returns them.
VERSION_HEADER = "Rollout-Version"
MAX_MESSAGE_BYTES = 64 * 2**20
_PICTURES = ("screenshot", "set_of_marks")
_ARRAYS = ("elapsed_time", "active_page_index")
_TUPLES = ("goal_object", "chat_messages", "open_pages_urls", "open_pages_titles", "notes")
_CODES: dict[str, type[Exception]] = {
    "VALIDATION_ERROR": ConfigError,
    "CAPACITY_REACHED": TimeoutError,
}


def write_episode(episode: Episode) -> Json:
    """Returns an episode as JSON, with each picture of its prompts once, under its address."""
    pictures: dict[str, str] = {}

    @cache
    def set_aside(url: str) -> str:
        if (address := address_of(url)) != url:
            pictures[address] = url
        return address

    # The steps of broken attempts are in the run's folder.
    failures = [replace(failure, steps=[]) for failure in episode.failures]
    lean = replace(_with_pictures(episode, set_aside), failures=failures, log=list(episode.log))
    return {**json.loads(_episodes().dump_json([lean]))[0], "pictures": pictures}


def read_episode(data: Json) -> Episode:
    (episode,) = _episodes().validate_json(json.dumps([{**data, "pictures": None}]))
    return _with_pictures(episode, lambda address: data["pictures"].get(address, address))


def write_outcome(future: Future[Group]) -> Json:
    """Returns how a group has ended as JSON, and so takes the group."""
    try:
        group = future.result()
        episodes = [write_episode(each) for each in group.episodes]
        return {"group": {**vars(group), "episodes": episodes}, "advantages": group.advantages}
    except CancelledError as error:
        return {"cancelled": True, "reason": str(error)}
    except Exception as error:
        return {"error": write_error(error)}


def read_outcome(data: Json) -> Group | Exception | str:
    """Returns a group, its error, or the reason why it was cancelled."""
    try:
        if group := data.get("group"):
            return Group(**group | {"episodes": list(map(read_episode, group["episodes"]))})
        return read_error(data["error"]) if "error" in data else str(data["reason"])
    except (LookupError, TypeError, ValueError) as error:
        return RuntimeError(f"the server's result for this group cannot be read: {error}")


def write_observation(observation: Observation) -> Json:
    """Pictures travel in base64. `text` and `error` are the names of OpenEnv's BrowserGym."""
    seen = {key: value for key, value in observation.items() if key != "axtree_object"}
    for key in seen.keys() & _PICTURES:
        seen[key] = base64.b64encode(seen[key].encoded()).decode()
    return {**seen, "text": seen.get("axtree_txt", ""), "error": seen["last_action_error"]}


def read_transition(data: Json) -> Transition:
    """Reads the answer to a reset or a step."""
    seen = {key: x for key, x in data["observation"].items() if key not in ("text", "error")}
    for key in seen.keys() & _PICTURES:
        seen[key] = np.array(Image.open(io.BytesIO(base64.b64decode(seen[key]))).convert("RGB"))
    seen |= {key: np.array(seen[key]) for key in seen.keys() & _ARRAYS}
    seen |= {key: tuple(seen[key]) for key in seen.keys() & _TUPLES}
    if reason := (info := data["metadata"]).get("stop_reason"):
        info["stop_reason"] = StopReason(reason)
    ending = data.get("terminated", False), data.get("truncated", False)
    return Transition(seen, info, data["reward"] or 0.0, *ending)


def write_error(error: BaseException) -> Json:
    """Returns an error as JSON, with one of OpenEnv's codes."""
    code = next((x for x, kind in _CODES.items() if isinstance(error, kind)), "EXECUTION_ERROR")
    data = {"code": code, "message": str(error)}
    if isinstance(error, EpisodeFailure):
        data |= {"kind": error.kind, "cause": error.cause}
    return json.loads(as_json(data))  # type: ignore[no-any-return]


def read_error(data: Json) -> Exception:
    if kind := data.get("kind"):
        message = data["message"].removeprefix(f"{kind}: ")
        return EpisodeFailure(FailureKind(kind), message, Cause(data["cause"]))
    return _CODES.get(data["code"], RuntimeError)(data["message"])


@cache
def _episodes() -> TypeAdapter[list[Episode]]:
    config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings"
    )
    return TypeAdapter(list[Episode], config=config)


def _with_pictures(episode: Episode, change: Any) -> Episode:
    steps = [
        replace(
            step,
            model_calls=[
                replace(x, messages=map_pictures(x.messages, change)) for x in step.model_calls
            ],
        )
        for step in map(copy.copy, episode.steps)
    ]
    # A copy of a step that is still in its file is a plain one.
    return replace(episode, steps=steps, final=copy.copy(episode.final))
