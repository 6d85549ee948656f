"""A scripted stand-in for an OpenAI-compatible server."""

import json
import threading
import time

from tests.support.site import Reply, Site


def completion(text, **extras):
    """In vLLM's shape: the prompt's ids on the response, the reply's on its choice."""
    top = {"prompt_token_ids": extras.pop("prompt_token_ids", None)}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, **extras}
    return refusal(200, {"choices": [choice], **top})


def refusal(status, body, **headers):
    body = {"error": {"message": body}} if isinstance(body, str) else body
    return Reply(json.dumps(body), status, headers={"Content-Type": "application/json", **headers})


class ModelServer(Site):
    """Gives `script`'s replies in turn, the last for ever. One may be a function of the request."""

    request_queue_size = 128

    def __init__(self, *script, delay=0, port=0):
        super().__init__(port)
        self.script, self.delay = list(script), delay
        self.seen, self.keys = [], []
        self.active = self.most_active = 0
        self._lock = threading.Lock()
        self.pages["/v1/chat/completions"] = self._answer
        self.policy = {"model": "scripted", "base_url": self.url("/v1")}

    def _answer(self, handler):
        request = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        with self._lock:
            self.seen.append(request)
            self.keys.append(handler.headers["Authorization"])
            reply = self.script.pop(0) if len(self.script) > 1 else self.script[0]
            self.active += 1
            self.most_active = max(self.most_active, self.active)
        time.sleep(self.delay)
        with self._lock:
            self.active -= 1
        reply = reply(request) if callable(reply) else reply
        return completion(reply) if isinstance(reply, str) else reply
