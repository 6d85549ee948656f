"""A step on large pages, on many frames and on a real application, beside BrowserGym's."""

import functools
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from sides import run_side

from tasks.tracker.tasks import TrackerTask

DOCS = Path("/usr/share/doc/python3/html")
SIZES = (5_000, 15_000, 50_000)


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def serve(folder):
    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Files, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def write_pages(folder):
    counter = "<button onclick='this.nextSibling.data++'>Count</button>0"
    (folder / "frame.html").write_text(f"<!doctype html><p>A frame</p><input>{counter}")
    frames = "<iframe src=frame.html width=150 height=90></iframe>" * 60
    (folder / "frames.html").write_text(f"<!doctype html>{counter}{frames}")
    for size in SIZES:
        rows = "".join(f"<li><a href=/{n}>Item {n}</a> <b>{n}</b>" for n in range(size // 6))
        (folder / f"{size}.html").write_text(f"<!doctype html>{counter}<ul>{rows}</ul>")


def main(folder):
    longest = sorted(DOCS.glob("**/*.html"), key=lambda path: -path.stat().st_size)[:3]
    if not longest:
        sys.exit("Install Debian's python3-doc.")
    write_pages(folder)
    docs, made, tracker = serve(DOCS), serve(folder), TrackerTask.tracker.start()
    click = ("click('{}')", "button 'Count'")
    tour = [
        ("click('{}')", f"link '{x}'") for x in ("NEW TICKET", "ROADMAP", "VIEW TICKETS", "WIKI")
    ]
    pages = {
        **{
            path.name: (f"{docs}/{path.relative_to(DOCS)}", [("scroll(0, 400)", None)] * 2)
            for path in longest
        },
        "60 frames": (f"{made}/frames.html", [click] * 5),
        "Trac": (tracker.url, [*tour, ("fill('{}', 'disk')", "textbox")] * 3),
    }
    print(f"{'a step, every observation':<28}{'nodes':>8}{'BrowserGym ms':>15}{'ours ms':>9}")
    for name in sys.argv[1:] or pages:
        page = pages[name]
        theirs, ours = (run_side(x, "steps", {name: page})[name] for x in ("browsergym", "rollout"))
        ratio = theirs["ms"] / ours["ms"]
        print(f"{name:<28}{ours['nodes']:>8}{theirs['ms']:>15.0f}{ours['ms']:>9.0f}{ratio:>7.1f}x")
    tracker.close()

    def ours_on(name):
        return run_side("rollout", "steps", {name: (f"{made}/{name}.html", [click] * 5)})[name]

    empty = ours_on("frame")
    for page in map(ours_on, map(str, SIZES)):
        ms, mb = (1000 * (page[key] - empty[key]) / page["nodes"] for key in ("ms", "mb"))
        print(f"{page['nodes']:>6} nodes: {page['ms']:.0f} ms and {page['mb']:.0f} MB;", end=" ")
        print(f"over an empty page, {ms:.1f} ms and {mb:.1f} MB for each 1,000")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
