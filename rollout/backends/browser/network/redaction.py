"""Takes credentials out of Playwright's HAR files and traces."""

import base64
import hashlib
import itertools
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote, urljoin

from rollout.archives.matching import HIDDEN_PREFIX, without_boundaries
from rollout.core.secrets import HIDDEN, without_credentials, without_secrets

Json = dict[str, Any]
LOCAL_SERVER = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\]):\d+")
_PARAMETER = re.compile(r"(?<=[?&])([^=&#]+)=([^&#]+)")
_SECRET_NAME = re.compile(
    r"pass(w|phrase|code|\b)|pwd|\bpw\b|secret|token|(api|access)[_-]?key|authorization|cookie",
    re.IGNORECASE,
)
_SESSION_NAME = re.compile(r"sess|sid|token|auth|jwt|login|remember", re.IGNORECASE)
# Such a cookie lets nobody in, and pages compute with it.
_CSRF_NAME = re.compile(r"[cx]srf", re.IGNORECASE)
_COOKIE = re.compile(r"^([^=;\n]*)=([^;\n]*)(.*)$", re.MULTILINE)
#: A value that is long and random enough to be replaced wherever it stands.
_TOKEN = re.compile(r"(?=.*\d)[\w+/=%.~:|-]{16,}", re.ASCII)
_CLAIMS = re.compile(r"^eyJ[\w-]+\.[\w-]+\.(?=[\w-]{16,}$)")
#: As a login's answer gives one out, in JSON or in the address of a redirect.
_NAMED_TOKEN = re.compile(
    r"""["?&#](?:(?:access|refresh|id|auth|session)_?)?token(?:"\s*:\s*"|=)([\w+/=%.~:|-]{16,})""",
    re.IGNORECASE,
)
#: A shorter value is a flag or a name, which a task may read.
_SHORTEST_SECRET = 6
#: For one address. Each takes 40 ms, and an agent chooses the address.
_MOST_DIGESTS = 4
_PLAIN_HEADERS = {"accept", "content-type", "sec-fetch-mode"}
_ENTRY_KEYS = ("startedDateTime", "time", "request", "response", "cache", "timings")
#: The keys under which a trace holds what Playwright was given, and what a page sent.
_TRACE_KEYS: Json = {"cookies": [], "postData": None, "storageState": None, "httpCredentials": None}


def redacted_url(url: str) -> str:
    """Gives the address with a digest in place of each secret parameter's value."""

    def hide(found: re.Match[str]) -> str:
        if not _SECRET_NAME.search(found[1]):
            return found[0]
        is_within_limit = next(secrets) < _MOST_DIGESTS
        return f"{found[1]}={_digest(found[2], url) if is_within_limit else HIDDEN_PREFIX}"

    secrets = itertools.count()
    url = without_credentials(url.partition("#")[0])
    return _PARAMETER.sub(hide, url)


def redacted_body(body: str, url: str) -> str:
    """Gives a digest of the whole body, since any of its fields may be a password."""
    if server := LOCAL_SERVER.match(url):  # which may be on another port when it is replayed
        body = body.replace(server[0], "http://localhost")
    return body and _digest(without_boundaries(body), url)


def redact_har(source: Path, target: IO[bytes]) -> None:
    target.write(json.dumps({"log": redacted_log(source)}).encode())


def redacted_log(source: Path, body_form: Callable[[str], str] = str) -> Json:
    """Returns a HAR file's log. `body_form` gives what a request's digest is to be made of.

    A token that the site gave out gets one stand-in, in answers and requests alike. A replayed
    page then sends back what the file expects.
    """
    log = json.loads(source.read_bytes())["log"]
    entries = [{key: each[key] for key in _ENTRY_KEYS if key in each} for each in log["entries"]]
    tokens = _given_out(entries)
    for entry in entries:
        request, response = entry["request"], entry["response"]
        url = _replaced(request["url"], tokens)
        headers = [x for x in request["headers"] if x["name"].lower() in _PLAIN_HEADERS]
        request.update(url=redacted_url(url), headers=headers, cookies=[], queryString=[])
        if sent := request.get("postData"):
            text = redacted_body(body_form(_replaced(sent.get("text") or "", tokens)), url)
            request["postData"] = {"mimeType": sent.get("mimeType"), "text": text}
        response.update(cookies=[], redirectURL="")
        for header in response["headers"]:
            if header["name"].lower() == "set-cookie":
                header["value"] = _COOKIE.sub(_redacted_cookie, header["value"])
            header["value"] = _replaced(header["value"], tokens)
            if header["name"].lower() == "location":
                header["value"] = _redacted_location(header["value"], url)
        if text := _text_of(response):
            content, text = response["content"], _replaced(text, tokens)
            is_binary = content.get("encoding") == "base64"
            content["text"] = (
                base64.b64encode(text.encode("latin-1")).decode() if is_binary else text
            )
    return {"version": log["version"], "creator": log["creator"], "entries": entries}


def redact_trace(source: Path, target: IO[bytes]) -> None:
    """Leaves out requests' bodies, credentials, and what was typed into password fields."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        logs = {
            name: [json.loads(line) for line in old.read(name).splitlines() if line]
            for name in old.namelist()
            if name.endswith((".trace", ".network"))
        }
        records = list(_records_in(list(logs.values())))
        sent = [each["postData"] for each in records if isinstance(each.get("postData"), dict)]
        bodies = {Path(each.get("_file") or each.get("_sha1") or "").name for each in sent}
        fields = (each for each in records if each.get("type") == "password")
        passwords = {each.get("__playwright_value_") or "" for each in fields} - {""}
        tokens = _credentials([each for each in records if {"request", "response"} <= each.keys()])
        for name in old.namelist():
            if name in logs:
                lines = (json.dumps(_redacted_event(x, passwords)) + "\n" for x in logs[name])
                new.writestr(name, _replaced("".join(lines), tokens))
            elif Path(name).name not in bodies:
                text = _replaced(old.read(name).decode("latin-1"), tokens)
                new.writestr(name, text.encode("latin-1"))


@lru_cache(maxsize=256)
def _digest(secret: str, url: str) -> str:
    """Returns a slow digest, salted with the address, so that guessing a password is costly."""
    salt = LOCAL_SERVER.sub("", re.split(r"[?#]", without_credentials(url))[0])
    text = secret.encode(errors="replace")
    digest = hashlib.scrypt(text, salt=salt.encode(errors="replace"), n=2**14, r=8, p=1, dklen=16)
    return HIDDEN_PREFIX + digest.hex()


def _redacted_location(location: str, url: str) -> str:
    """A redirect often repeats the request's query, and the replayed page then sends the digest."""
    target, mark, fragment = urljoin(url, location).partition("#")
    return location if (hidden := redacted_url(target)) == target else hidden + mark + fragment


def _is_session(cookie: re.Match[str]) -> bool:
    name, value, attributes = cookie.groups()
    if _CSRF_NAME.search(name) or len(value) < _SHORTEST_SECRET:
        return False
    return bool(
        "httponly" in attributes.lower() or _SESSION_NAME.search(name) or _TOKEN.fullmatch(value)
    )


def _redacted_cookie(cookie: re.Match[str]) -> str:
    name, value, attributes = cookie.groups()
    if not _is_session(cookie) or _TOKEN.fullmatch(value):  # a token is replaced everywhere
        return cookie[0]
    return f"{name}={_digest(value, name)}{attributes}"


def _credentials(entries: Iterable[Json]) -> set[str]:
    """Finds the tokens in session cookies and in headers such as Authorization."""
    values = set()
    for entry in entries:
        for header in entry["request"].get("headers", []) + entry["response"].get("headers", []):
            name, value = header["name"].lower(), header["value"]
            if name in ("cookie", "set-cookie"):
                lines = value.replace("; ", "\n") if name == "cookie" else value
                values |= {each[2] for each in _COOKIE.finditer(lines) if _is_session(each)}
            elif _SECRET_NAME.search(name) and not _CSRF_NAME.search(name):
                values.add(value.rpartition(" ")[2])
    # Pages read a JSON Web Token's claims, and it is worthless without its signature.
    return {_CLAIMS.sub("", each) for each in values if _TOKEN.fullmatch(each)}


def _given_out(entries: list[Json]) -> set[str]:
    """Finds the tokens that a site gave out. A task sends its own for real in a replay too."""
    answers = [json.dumps(x["response"]["headers"]) + _text_of(x["response"]) for x in entries]
    named = {_CLAIMS.sub("", x) for each in answers for x in _NAMED_TOKEN.findall(each)}
    used = {token for token in _credentials(entries) if any(token in each for each in answers)}
    tokens = used | set(filter(_TOKEN.fullmatch, named))
    return {each for token in tokens for each in (token, unquote(token), quote(token, safe=""))}


def _text_of(response: Json) -> str:
    content = response.get("content", {})
    text: str = content.get("text", "")
    return base64.b64decode(text).decode("latin-1") if content.get("encoding") == "base64" else text


def _replaced(text: str, tokens: set[str]) -> str:
    """Replaces each token by a stand-in of its length, so that binary formats stay whole."""
    for token in sorted(tokens, key=len, reverse=True):
        if token in text:
            stand_in = hashlib.shake_256(token.encode()).hexdigest(len(token))[: len(token)]
            text = text.replace(token, stand_in)
    return text


def _records_in(value: Any) -> Iterator[Json]:
    left = [value]
    while left:
        if isinstance(value := left.pop(), dict):
            yield value
            left += value.values()
        elif isinstance(value, list):
            left += value


def _redacted_event(value: Any, passwords: set[str]) -> Any:
    if isinstance(value, str):
        for password in sorted(passwords, key=len, reverse=True):
            if value == password or len(password) >= _SHORTEST_SECRET:
                value = value.replace(password, HIDDEN)
        return str(without_secrets(value))
    if isinstance(value, list):
        return [_redacted_event(each, passwords) for each in value]
    if not isinstance(value, dict):
        return value
    if "value" in value and _SECRET_NAME.search(str(value.get("name"))):
        value = value | {"value": HIDDEN}
    return {
        key: _TRACE_KEYS[key] if key in _TRACE_KEYS else _redacted_event(each, passwords)
        for key, each in value.items()
    }
