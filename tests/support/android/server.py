"""A stand-in for uiautomator2's server, with the calls and replies of its source at 0.4.

Files in /data set its faults.
"""

import json
import os
import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

sys.path.insert(0, "/system")
import commands

flags, clipboard = 0, None
is_root = os.path.exists("/data/rooted") and os.environ.get("SU_USER") != "shell"


def call(method, params):
    global flags, clipboard
    while os.path.exists("/data/server-slow"):
        time.sleep(0.1)
    with commands.device_state() as state:
        match method, params:
            case "setConfigurator", [dict(settings)]:
                flags = settings.get("uiAutomationFlags", flags)
                return settings
            case "dumpWindowHierarchy", [bool(), int(depth), *_]:
                state["services suppressed"] = flags != 1
                is_empty = os.path.exists("/data/no-tree")
                dotted = {**state, "typed": re.sub("[\U00010000-\U0010ffff]", "..", state["typed"])}
                return (
                    '<hierarchy rotation="0" />' if is_empty else commands.hierarchy(dotted, depth)
                )
            case "getClipboard", []:
                return clipboard
            case "setClipboard", [_, str(text)] if not is_root:
                clipboard = text
                commands.log("UIAutomatorStub", f"clipboard changes to: {text}")
            case "pasteClipboard", []:
                commands.insert(state, clipboard)
            case "clearInputText", []:
                state["typed"] = ""
            case _:
                raise LookupError


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/jsonrpc/0"
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])).decode("ascii"))
        try:
            reply = {"result": call(request["method"], request["params"])}
        except LookupError:
            reply = {"error": {"code": -32601, "message": "method not found"}}
        body = json.dumps(
            {"jsonrpc": "2.0", "id": request["id"], **reply}, ensure_ascii=False
        ).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


assert sys.argv[1:4] == ["/", "com.wetest.uia2.Main", "-p"]
with open(os.environ["CLASSPATH"], "rb") as jar:
    assert b"classes.dex" in jar.read()
if os.path.exists("/data/server-absent"):
    sys.exit("java.lang.IllegalStateException: UiAutomationService already registered!")
with commands.device_state() as state:
    state["services suppressed"] = True
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[4])), Handler).serve_forever()
