"""A heavy page: React, Material UI and Chart.js, with fonts, a consent banner and analytics.

The fonts and the last two come from a second host, with the headers that such hosts send.
"""

import contextlib
import json
import mimetypes
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).parent
PACKAGES = HERE.parents[1] / ".tools/widgets"
NAMES = "Okafor Lindqvist Tanaka Moreau Novak Silva Haddad Kowalski".split()
ORDERS = [
    {"id": 1000 + number, "customer": NAMES[number % 8], "total": 20 + number * 37 % 400}
    for number in range(200)
]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path = self.path.partition("?")[0]
        if path.startswith("/npm/"):
            file = PACKAGES / path.removeprefix("/npm/")
            scope = "private" if self.headers["Host"].startswith("localhost") else "public"
            self.answer(file.read_bytes(), file.name, f"{scope}, max-age=86400")
        elif path == "/orders.json":
            self.answer(json.dumps(ORDERS).encode(), path)
        else:
            file = HERE / ("app.js" if path == "/app.js" else "index.html")
            other = f"http://localhost:{self.server.server_port}"
            self.answer(file.read_text().replace("OTHER_HOST", other).encode(), file.name)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(b"1", "answer.json")

    def answer(self, body, name, caching="no-cache"):
        self.send_response(200)
        self.send_header("Content-Type", mimetypes.guess_type(name)[0] or "font/woff2")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", caching)
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Access-Control-Allow-Origin", self.headers["Origin"] or "*")
        self.send_header("Access-Control-Allow-Credentials", "true")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def dashboard():
    """Serves the page from this process, and gives its address."""
    assert (PACKAGES / "@mui").exists(), "`make bench` fetches the page's packages."
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
