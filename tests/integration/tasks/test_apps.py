"""`rollout.App`."""

import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import psutil
import pytest

import rollout
from rollout import App, ConfigError
from tests.support import ROOT, eventually, is_running

SERVER = """
import os, pathlib, subprocess, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        count = pathlib.Path("count")
        if self.path == "/crash":
            os._exit(1)
        if self.path == "/add":
            count.write_text(str(int(count.read_text()) + 1))
        self.send_response(404 if self.path == "/nowhere" else 200)
        self.end_headers()
        self.wfile.write(f"{count.read_text()} {os.getpid()} {child.pid} {self.headers['Host']}".encode())

def serve(port, state=None):
    global child
    child = subprocess.Popen(["sleep", "60"])
    HTTPServer(("127.0.0.1", port), Handler).serve_forever()

if __name__ == "__main__":
    serve(int(sys.argv[1]))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (made := tmp_path / "my app's").mkdir()
    (made / "counter.py").write_text(SERVER)
    (tmp_path / "outside").write_text("0")
    (tmp_path / "outside").chmod(0o755)
    (made / "count").symlink_to(tmp_path / "outside")
    monkeypatch.syspath_prepend(made)
    return made


def get(copy, path="/"):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        copy.url + path
    ) as reply:
        count, *pids, host = reply.read().decode().split()
    assert copy.url == f"http://{host}"
    return int(count), [psutil.Process(int(each)) for each in pids]


def working_under(folder):
    found = psutil.Process().children(recursive=True)
    return [
        x
        for x in found
        if is_running(x)
        and Path(x.cwd()).parent.parent == folder.parent.parent
        and "app-" in x.cwd()
    ]


@pytest.mark.parametrize(
    "how",
    [
        {"command": "python {state}/counter.py $PORT"},
        {"command": ["python", "counter.py", "{port}"]},
        {"python": "counter:serve"},
    ],
)
def test_copies_are_private_start_ahead_and_leave_nothing(folder, how):
    def add(times):
        with app.start() as copy:
            seen = [get(copy, "/add") for _ in range(times)]
        assert not copy.state.exists() and eventually(lambda: not any(map(is_running, seen[0][1])))
        return seen[-1][0], copy

    with closing(App(state=folder, **how)) as app:
        _, first = add(1)
        waiting = eventually(lambda: [x for x in working_under(first.state) if x.net_connections()])
        with app.start() as second:
            assert second.url == first.url and get(second)[1][0] in waiting
        with ThreadPoolExecutor(3) as threads:
            assert [count for count, _ in threads.map(add, (1, 2, 3))] == [1, 2, 3]
    assert (
        eventually(lambda: not working_under(first.state)) and (folder / "count").read_text() == "0"
    )


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ({"command": "echo no database; exit 3"}, r"(?s)it exited.*no database"),
        ({"command": ["no-such-program"]}, "No such file"),
        ({"command": "sleep 30", "start_s": 0.2}, r"start_s=0.2.*\$PORT"),
        (
            {"command": "python counter.py {port}", "ready": "/nowhere", "start_s": 3},
            "answers with 404",
        ),
        ({"command": "true", "state": "gone"}, "gone is not a folder"),
        ({"python": "counter:missing"}, r"(?s)its import failed.*no attribute 'missing'"),
        ({"python": "counter.serve"}, "module:function"),
        ({}, "either a command"),
    ],
)
def test_an_app_that_cannot_start_says_why(folder, how, said):
    error = rollout.EpisodeFailure if "start_s" in how else ConfigError
    with pytest.raises(error, match=said), closing(App(**{"state": folder, **how})) as app:
        app.start()


@pytest.mark.parametrize("how", ["'python counter.py {port}'", "python='counter:serve'"])
def test_no_copy_outlives_a_killed_run(folder, how):
    code = f"""import rollout, sys, time
sys.path.append(sys.argv[1])
print(rollout.App({how}, state=sys.argv[1]).start().state, flush=True)
time.sleep(60)"""
    with psutil.Popen(
        [sys.executable, "-c", code, folder], cwd=ROOT, stdout=subprocess.PIPE, text=True
    ) as run:
        state = Path(run.stdout.readline().strip())
        assert eventually(lambda: [x.name() for x in run.children(True)].count("sleep") == 2)
        started = run.children(recursive=True)
        run.kill()
    assert eventually(lambda: not any(map(is_running, started)) and not state.exists())


def test_a_copy_that_has_crashed_leaves_no_child(folder):
    with closing(App(python="counter:serve", state=folder)) as app:
        with app.start() as copy:
            _, processes = get(copy)
            with pytest.raises(OSError):
                get(copy, "/crash")
            assert eventually(copy.fault)
        assert eventually(lambda: not any(each.is_running() for each in processes[:1]))
        assert eventually(lambda: not any(map(is_running, processes)))


def counting_task(folder):
    class Count(rollout.AbstractBrowserTask):
        app = App(python="counter:serve", state=folder)

        def setup(self, page):
            page.goto(self.app.url)
            return "Add one.", {}

        def validate(self, page, chat_messages):
            done = (self.app.state / "count").read_text() == "1"
            return float(done), done, "", {}

    return Count


@pytest.mark.usefixtures("chromium")
def test_episodes_start_warm_at_one_address_with_a_new_copy(folder):
    rollout.register_task("test.count", counting_task(folder))
    with gym.make("rollout/test.count", observation="axtree") as env:
        url = env.reset(seed=0)[0]["url"]
        for _ in range(2):
            state = env.unwrapped.task.app.state
            assert [env.step(f"goto('{url}{path}')")[1] for path in ("", "add")] == [0, 1]
            seen, info = env.reset(seed=0)
            assert (seen["url"], info["cold_start"], state.exists()) == (url, None, False)
    assert eventually(lambda: not working_under(state))


@pytest.mark.usefixtures("chromium", "cluster")
def test_an_agent_that_crashes_its_copy_earns_no_second_try(folder):
    class Crashing(counting_task(folder)):
        def setup(self, page):
            goal = super().setup(page)
            page.evaluate(
                "document.body.innerHTML = '<a href=/crash style=\"position: fixed; inset: 0\">Crash</a>'"
            )
            return goal

    rollout.register_task("test.crashing", Crashing)
    policy = {"target": lambda obs: "mouse_click(9, 9)"}
    config = {"tasks": "test.crashing", "seeds": 1, "policy": policy, "browser": {"actors": 1}}
    (episode,) = rollout.run(config)
    assert episode.broke_environment and episode.total_reward is None and episode.attempts == 1
