"""Real archives from a checkout of WARC-Bench: `archives.py CHECKOUT [misses] [cpu] [memory]`."""

import json
import multiprocessing
import os
import re
import sys
import tempfile
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import gymnasium as gym
import measure
import psutil

import rollout
from rollout.archives.index import open_archive
from tests.support import archives, eventually, free_port

#: Its other two archives are synthetic.
SITES = """capsule material_ui multiplan stvincent svelte_gantt svelte_toolbar triwest wellcare
    wellcare_form windy"""
COMPARED = ("material_ui", "stvincent", "triwest")
SCROLLS = ["scroll(0, 400)"] * 3
_ADDRESS = re.compile(rb"(?:https?:)?(\\?/\\?/)([a-z0-9-]+(?:\.[a-z0-9-]+)*\.[a-z]{2,})\b")


class Open(rollout.AbstractBrowserTask):
    def __init__(self, seed, url, archive=None, counts=False):
        super().__init__(seed)
        self.url, self.archive, self.timeout = url, archive, 30_000
        self.counts, self.requests, self.allowed_hosts = counts, [], ["*.localhost"]

    def setup(self, page):
        if self.counts:
            page.on("request", lambda request: self.requests.append(request.url))
        page.goto(self.url)
        return "Look.", {}

    def validate(self, page, chat_messages):
        return 0, False, "", {}


rollout.register_task("open", Open)


def make(block=(), **arguments):
    return gym.make(
        "rollout/open", observation=["screenshot"], task_kwargs=arguments, block=[*block]
    )


def site(checkout, name):
    paths = Path(checkout).glob("src/orby/subtask_benchmark/environments/web_archives/*/*.wacz")
    path = next(each for each in paths if each.stem.removesuffix("-archive") == name)
    pages = zipfile.ZipFile(path).read("pages/pages.jsonl").splitlines()
    return {"archive": path, "url": json.loads(pages[1])["url"]}


def misses(checkout):
    totals = []
    for name in SITES.split():
        with make(**site(checkout, name), counts=True) as env:
            env.reset(seed=0)
            missed = [
                x for each in ("noop(2000)", *SCROLLS) for x in env.step(each)[4]["unrecorded"]
            ]
            task = env.unwrapped.task
            unknown = [
                x for x in missed if not open_archive(task.archive).at_place(*x.split(" ", 1))
            ]
            asked = [each for each in task.requests if each.startswith("http")]
        totals.append((len(asked), len(missed), len(unknown)))
        print(f"{name}: {len(missed)} of {len(asked)} missed", flush=True)
    asked, missed, unknown = map(sum, zip(*totals, strict=True))
    print(
        f"{missed} of {asked}, {missed / asked:.1%}. For {unknown}, the archive has no such path."
    )


def on_loopback(content, port):
    return _ADDRESS.sub(rb"http:\1\2.localhost:%d" % port, content)


def serve(path, port):
    """The same answers with their own caching headers, each host under `*.localhost`."""
    archive, answers = open_archive(path), {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url = f"https://{self.headers['Host'].rpartition('.localhost')[0]}{self.path}"
            if url not in answers:
                found = archive.alike("GET", url) or archive.at_place("GET", url)
                status, headers, body = (found and archive.read(found[0])) or (404, [], b"")
                kept = {
                    x.lower(): y
                    for x, y in headers
                    if x.lower() in ("content-type", "cache-control", "location")
                }
                is_text = re.search("text|script|json", kept.get("content-type", ""))
                answers[url] = status, kept, on_loopback(body, port) if is_text else body
            status, headers, body = answers[url]
            self.send_response(status)
            for name, value in (
                headers | {"content-length": str(len(body)), "access-control-allow-origin": "*"}
            ).items():
                self.send_header(name, on_loopback(value.encode(), port).decode())
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *details):
            pass

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


def episode_cost(server, count=4, **arguments):
    """Returns the CPU seconds of an episode, with the server's and without."""
    # reCAPTCHA does not run under another host name, so neither side gets it.
    with make(["**/recaptcha/**"], **arguments) as env:
        readings = []
        for seed in range(1 + count):
            env.reset(seed=seed)
            for action in SCROLLS:
                env.step(action)
            readings.append((whole := measure.cpu_seconds(), whole - measure.cpu_seconds(server)))
    return [(last - first) / count for first, last in zip(readings[0], readings[-1], strict=True)]


def cpu(checkout):
    for name in COMPARED:
        recorded, port = site(checkout, name), free_port()
        child = multiprocessing.get_context("spawn").Process(
            target=serve, args=(recorded["archive"], port)
        )
        child.start()
        server = psutil.Process(child.pid)
        assert eventually(server.net_connections)
        url = on_loopback(recorded["url"].encode(), port).decode()
        rounds = [
            [episode_cost(server, **recorded)[0], *episode_cost(server, url=url)] for _ in range(3)
        ]
        child.kill()
        own, served, browser = (1000 * median(each) for each in zip(*rounds, strict=True))
        print(
            f"{name}: archive {own:.0f} ms, server {served:.0f} ms, less its own {browser:.0f} ms",
            flush=True,
        )


def memory(checkout, answers=50_000):
    """Of a whole environment, on a small archive and on one of 1 GB."""
    with tempfile.TemporaryDirectory() as folder:
        readings = []
        for count in (20, answers):
            page = "".join(
                f"<img src=/picture/{x}?size=large>" for x in range(0, count, count // 20)
            )
            with (
                zipfile.ZipFile(path := Path(folder, f"{count}.wacz"), "w") as package,
                package.open("archive/data.warc.gz", "w", force_zip64=True) as file,
            ):
                file.write(archives.warc([archives.exchange("https://site.example/", page)]))
                for index in range(count):
                    url, body = (
                        f"https://site.example/picture/{index}?size=large",
                        os.urandom(2**30 // answers),
                    )
                    file.write(archives.warc([archives.exchange(url, body, kind="image/png")]))
            with make(archive=path, url="https://site.example/") as env:
                started = time.monotonic()
                env.reset(seed=0)
                seconds = time.monotonic() - started
                assert not env.step("noop(0)")[4]["unrecorded"]
                readings.append(measure.pss_megabytes())
            print(f"{count} answers: {readings[-1]:.0f} MB, first reset {seconds:.1f} s")
    print(f"1 GB adds {readings[1] - readings[0]:.0f} MB")


if __name__ == "__main__":
    measure.adopt_orphans()
    for part in sys.argv[2:] or ("misses", "cpu", "memory"):
        globals()[part](sys.argv[1])
