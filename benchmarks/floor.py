"""The least that Chromium can spend on an episode from screenshots: bare DevTools calls in one tab.

It has no guard, no settling and no Playwright. It sleeps where a page needs time.
"""

import base64
import itertools
import json
import os
import socket
import subprocess
import tempfile
import time

from rollout.actions.parser import parse_calls
from rollout.backends.browser.chromium import switches
from rollout.backends.browser.chromium.executable import find_chromium

REACTION_S = 0.4
#: Chromium then draws only for `beginFrame`. Some real pages hang so, but none of these does.
ON_DEMAND = (
    "--enable-begin-frame-control",
    "--run-all-compositor-stages-before-draw",
    "--disable-threaded-animation",
    "--disable-checker-imaging",
    "--disable-new-content-rendering-timeout",
)


class Floor:
    """Enough of an environment for `loop.py`, and enough of a page for `ordinary_tasks.py`."""

    def __init__(self, task_class, empties):
        """With `empties`, the caches are emptied between episodes, as ours are."""
        self.task_class, self.empties, self.task = task_class, empties, None
        self.profile = tempfile.TemporaryDirectory()
        self.pipe, theirs = socket.socketpair()
        command = [
            *("sh", "-c", 'exec "$@" 3<&0 4>&0', "-", find_chromium(), "--remote-debugging-pipe"),
            *(*switches.ALWAYS, *switches.HEADLESS, *ON_DEMAND, "--hide-scrollbars"),
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            f"--user-data-dir={self.profile.name}",
        ]
        self.chromium = subprocess.Popen(command, stdin=theirs, stderr=subprocess.DEVNULL)
        self.ids, self.unread, self.session, self.is_loading = itertools.count(1), b"", {}, False
        context = self.call("Target.createBrowserContext")
        target = self.call("Target.createTarget", url="about:blank", **context)
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        size = {"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Page.enable")

    def reset(self, seed):
        if self.task:
            self.task.teardown()
        self.call("Network.clearBrowserCookies")
        if self.empties:
            self.call("Network.setCacheDisabled", cacheDisabled=True)
            self.call("Network.setCacheDisabled", cacheDisabled=False)
            self.call("Network.clearBrowserCache")
        self.task = self.task_class(seed)
        self.task.setup(self)
        return self.observe(), {}

    def step(self, action):
        for call in parse_calls(action, ("mouse_click", "keyboard_insert_text")):
            if call.name == "keyboard_insert_text":
                self.call("Input.insertText", text=call.args[0])
                continue
            click = {"x": call.args[0], "y": call.args[1], "button": "left", "clickCount": 1}
            self.call("Input.dispatchMouseEvent", type="mousePressed", **click)
            self.call("Input.dispatchMouseEvent", type="mouseReleased", **click)
        return self.observe(), self.task.validate(self, [])[0]

    def close(self):
        self.task.teardown()
        self.pipe.close()
        self.chromium.wait()

    def goto(self, url):
        self.call("Page.navigate", url=url)

    def title(self):
        return self.call("Runtime.evaluate", expression="document.title")["result"]["value"]

    def observe(self):
        for options in ({}, {"screenshot": {"format": "png", "optimizeForSpeed": True}}):
            time.sleep(REACTION_S)
            self.call("Browser.getVersion")
            while self.is_loading:
                self.read()
            frame = self.call("HeadlessExperimental.beginFrame", **options)
        return {"screenshot": base64.b64decode(frame["screenshotData"])}

    def call(self, method, **params):
        call = {"id": next(self.ids), "method": method, "params": params, **self.session}
        self.pipe.sendall(json.dumps(call).encode() + b"\0")
        while (message := self.read()).get("id") != call["id"]:
            pass
        return message["result"]

    def read(self):
        while b"\0" not in self.unread:
            self.unread += self.pipe.recv(1 << 20)
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if (event := message.get("method")) == "Page.frameNavigated":
            self.url = message["params"]["frame"]["url"]
        elif event in ("Page.frameStartedLoading", "Page.frameStoppedLoading"):
            self.is_loading = event == "Page.frameStartedLoading"
        return message
