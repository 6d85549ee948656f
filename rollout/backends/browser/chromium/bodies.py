"""Keeps answers' bodies while recording. Chromium forgets them as soon as their page is left."""

import base64
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

from rollout.backends.browser.chromium.devtools import DevTools, Json, ProtocolError

#: What can make a page leave. Reading a stream to its end would hold it back from the page.
_KINDS = re.compile(r"(text/(html|plain)|\w+/([\w.-]+\+)?(json|xml|javascript))\s*(;.*)?", re.I)
_Key = tuple[str, str, int]


class Bodies:
    def __init__(self) -> None:
        self._kept: defaultdict[_Key, list[bytes]] = defaultdict(list)

    def read(self, devtools: DevTools, event: Json) -> None:
        """Reads the answer that is paused, and lets it go on to the page."""
        which, status = {"requestId": event["requestId"]}, event.get("responseStatusCode", 0)
        headers = {x["name"].lower(): x["value"] for x in event.get("responseHeaders", ())}
        try:
            if status >= 200 and status // 100 != 3 and _KINDS.fullmatch(headers["content-type"]):
                got = devtools.call("Fetch.getResponseBody", which)
                body = (
                    base64.b64decode(got["body"]) if got["base64Encoded"] else got["body"].encode()
                )
                self._kept[event["request"]["method"], event["request"]["url"], status].append(body)
        except (ProtocolError, KeyError):  # it was cancelled, or does not say what it is
            pass
        devtools.post("Fetch.continueRequest", which)

    def complete(self, har: Path) -> None:
        """Fills in the bodies that Playwright asked for too late."""
        recording, counts = json.loads(har.read_bytes()), Counter[_Key]()
        for entry in recording["log"]["entries"]:
            request, response = entry["request"], entry["response"]
            key = request["method"], request["url"].partition("#")[0], response["status"]
            counts[key] += 1
            if (kept := self._kept[key][: counts[key]]) and not response["content"].get("text"):
                text = base64.b64encode(kept[-1]).decode()
                response["content"].update(text=text, encoding="base64", size=len(kept[-1]))
        har.write_text(json.dumps(recording))
