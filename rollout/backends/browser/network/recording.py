"""Answers a task's requests from its HAR files."""

import base64
import json
from collections import Counter, defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from rollout.archives.har import STALE_HEADERS, has_lost_its_body
from rollout.archives.matching import without_boundaries
from rollout.backends.browser.network.redaction import (
    LOCAL_SERVER,
    redacted_body,
    redacted_url,
)
from rollout.backends.browser.network.responders import Request, Response
from rollout.config.schema import BrowserConfig
from rollout.core.errors import ConfigError, describe

Json = dict[str, Any]
#: A request as it is looked up: its method, its address and its body.
_Key = tuple[str, str, str]


def recordings_to_replay(config: BrowserConfig, task_id: str) -> tuple[Path, ...]:
    """Returns the task's HAR files, the newest first, or none if the network is not replayed."""
    if config.network != "replay":
        return ()
    folder = Path(config.har_dir).expanduser() / task_id
    newest_first = sorted(
        folder.glob("*.har"), key=lambda x: x.name.partition("-")[2], reverse=True
    )
    if not (paths := tuple(newest_first)):
        raise ConfigError(
            f"browser.har_dir: there is no .har file in {folder}. Run the task with "
            "browser.network=record first."
        )
    return paths


class HarRecordings:
    """Answers one episode. A request that was recorded several times gets its answers in order."""

    def __init__(self, paths: tuple[Path, ...], seed: int) -> None:
        self._answers, self._servers = _read_all(paths), _local_servers(paths)
        self._ages = {path.name: age for age, path in enumerate(paths)}
        self._own_prefix = f"{seed}-"
        self._asked: Counter[_Key] = Counter()
        self._unrecorded: dict[str, None] = {}

    def respond(self, request: Request) -> Response | None:
        key = _key(request.method, request.url, request.body)
        if self._recorded(key):
            return self._next_answer(key)
        if here := LOCAL_SERVER.match(key[1]):
            # A task's own server may get another port in each episode.
            for server in self._own_servers():
                moved = _key(key[0], *(x.replace(here[0], server) for x in key[1:]))
                if self._recorded(moved):
                    return _moved(self._next_answer(moved), server, here[0])
        self._unrecorded[f"{key[0]} {key[1]:.500}"] = None
        return None

    def _recorded(self, key: _Key) -> dict[str, list[Response]]:
        """Gives the answers by file. A file may hold the request redacted, or as it was sent."""
        method, url, body = key
        redacted = method, redacted_url(url), redacted_body(body, url)
        return self._answers.get(key, {}) | self._answers.get(redacted, {})

    def _own_servers(self) -> list[str]:
        """Returns the recorded servers on loopback, those of this seed first."""
        return sorted(
            self._servers, key=lambda x: not self._servers[x].startswith(self._own_prefix)
        )

    def _next_answer(self, key: _Key) -> Response:
        by_file = self._recorded(key)
        name = min(by_file, key=lambda x: (not x.startswith(self._own_prefix), self._ages[x]))
        self._asked[key] += 1
        return by_file[name][min(self._asked[key], len(by_file[name])) - 1]

    def take_unrecorded(self) -> list[str]:
        taken, self._unrecorded = self._unrecorded, {}
        return list(taken.copy())


@lru_cache(maxsize=4)
def _read_all(paths: tuple[Path, ...]) -> dict[_Key, dict[str, list[Response]]]:
    answers: defaultdict[_Key, dict[str, list[Response]]] = defaultdict(dict)
    bodies: dict[str, str] = {}  # each held once, however many episodes loaded it
    for path in paths:
        try:
            for entry in json.loads(path.read_bytes())["log"]["entries"]:
                request, response = entry["request"], entry["response"]
                if (
                    response["status"] >= 200
                    and response["status"] != 304
                    and not has_lost_its_body(entry)
                ):
                    body = (request.get("postData") or {}).get("text")
                    key = _key(request["method"], request["url"], body)
                    answers[key].setdefault(path.name, []).append(_answer(response, bodies))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as x:
            raise ConfigError(f"{path} is not a HAR file: {describe(x)}. Delete it.") from x
    return dict(answers)


@lru_cache(maxsize=4)
def _local_servers(paths: tuple[Path, ...]) -> dict[str, str]:
    """Returns each recorded server on loopback, with the name of the newest file that has it."""
    servers: dict[str, str] = {}
    for (_, url, _), by_file in _read_all(paths).items():
        if found := LOCAL_SERVER.match(url):
            servers.setdefault(found[0], next(iter(by_file)))
    return servers


def _moved(answer: Response, old: str, new: str) -> Response:
    """Returns the answer with its links and redirects leading to where the server now is."""
    body = base64.b64decode(answer.body_base64).replace(old.encode(), new.encode())
    headers = [(name, value.replace(old, new)) for name, value in answer.headers]
    return answer._replace(headers=headers, body_base64=base64.b64encode(body).decode())


def _key(method: str, url: str, body: str | None) -> _Key:
    return method, url.partition("#")[0], without_boundaries(body or "")


def _answer(response: Json, bodies: dict[str, str]) -> Response:
    content = response.get("content", {})
    body = content.get("text", "")
    if content.get("encoding") != "base64":
        body = base64.b64encode(body.encode(errors="replace")).decode()
    headers = [
        (each["name"], value)
        for each in response["headers"]
        if each["name"].lower() not in STALE_HEADERS and not each["name"].startswith(":")
        for value in each["value"].split("\n")
    ]
    phrase = response.get("statusText") or "Recorded"
    return Response(response["status"], headers, bodies.setdefault(body, body), phrase)
