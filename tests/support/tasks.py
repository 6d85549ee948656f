"""Tasks and policies for tests. Actors import this module too."""

import json
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil

from rollout import AbstractAndroidTask, AbstractBrowserTask, register_task
from rollout.backends.tree import parse_tree


class OpenPage(AbstractBrowserTask):
    """Opens whatever `OpenPage.next` says."""

    next = {}

    def __init__(self, seed, **attributes):
        super().__init__(seed)
        self.viewport = {"width": 500, "height": 400}
        self.before = lambda page: None
        vars(self).update(self.next, **attributes)

    def setup(self, page):
        self.before(page)
        page.goto(self.url)
        return "Look around.", {}

    def validate(self, page, chat_messages):
        return 0, False, "", {"url": page.url}


register_task("test.open", OpenPage)


class Noisy(AbstractBrowserTask):
    """Its screenshots take some 300 KB."""

    def setup(self, page):
        page.set_content("""<button>Go</button><canvas id=c width=320 height=320></canvas><script>
            const image = new ImageData(320, 320);
            image.data.forEach((_, at) => { image.data[at] = at % 4 < 3 ? 256 * Math.random() : 255; });
            c.getContext('2d').putImageData(image, 0, 0);</script>""")
        return "Look.", {}

    def validate(self, page, chat_messages):
        time.sleep(0.4)
        return 0, False, "", {}


register_task("test.noisy", Noisy)


class Visit:
    """An episode of `test.open`, with short ways to act and look."""

    def __init__(self, env, url, **attributes):
        OpenPage.next = {"url": url, **attributes}
        self.env = env
        self.obs, self.info = env.reset(seed=0)

    def step(self, action):
        self.obs, _, _, _, self.info = self.env.step(action)
        return self.obs["last_action_error"]

    def do(self, action):
        error = self.step(action)
        assert not error, error
        return self.text

    def bid(self, name):
        return next(each.bid for each in parse_tree(self.text) if each.name == name and each.bid)

    def click(self, name):
        return self.do(f"click({self.bid(name)!r})")

    def js(self, expression):
        return self.env.page.evaluate(expression)

    @property
    def text(self):
        return self.obs["axtree_txt"]


def own_processes(marker):
    children = psutil.Process().children(recursive=True)
    return [
        each
        for each in children
        if each.status() != "zombie" and marker in " ".join(each.cmdline())
    ]


def strike(fault):
    """Break something that this process started, or the process itself."""
    verb, _, victim = fault.partition("-")
    markers = {
        "browser": "--rollout-instance",
        "driver": "run-driver",
        "tab": "--type=renderer",
        "emulator": "emulator.py",
    }
    if verb == "raise":
        raise RuntimeError("broken on purpose")
    if verb == "hang":
        time.sleep(600)
    me = psutil.Process()
    if victim == "node":  # only in the chaos run, whose nodes are the test's own
        assert "ROLLOUT_TEST_MARK" in os.environ and me.parent().name() == "raylet"
        victims = [me.parent(), *(each for each in me.parent().children() if each != me), me]
    else:
        victims = [me] if victim == "actor" else own_processes(markers[victim])
    for process in victims:
        process.send_signal(signal.SIGKILL if verb == "kill" else signal.SIGSTOP)


class Striking:
    """`faults` maps a seed to "<hook>:<fault>", which strikes `times` times."""

    def __init__(self, seed, faults=None, folder=None, times=1, gate=None, offset=0):
        super().__init__(seed)
        self.viewport = {"width": 200, "height": 100}
        self.seed, self.folder, self.times, self.gate = seed + offset, folder, times, gate
        self.hook, _, self.fault = (faults or {}).get(str(self.seed), "").partition(":")

    def maybe_strike(self, hook):
        if hook == self.hook:
            struck = list(Path(self.folder).glob(f"struck-{self.seed}-*"))
            if len(struck) < self.times:
                pids = [os.getpid(), *(each.pid for each in own_processes(""))]
                record = {"fault": f"{hook}:{self.fault}", "pids": pids, "raylet": os.getppid()}
                Path(self.folder, f"struck-{self.seed}-{len(struck)}").write_text(
                    json.dumps(record)
                )
                strike(self.fault)


class FaultyDevice(Striking, AbstractAndroidTask):
    """Any step earns 1, if the device answers."""

    def setup(self, device):
        return "Wait.", {}

    def validate(self, device, chat_messages):
        self.maybe_strike("validate")
        try:
            return float(device.read("echo 1")), True, "", {}
        except Exception:
            return 0, True, "", {}


def click_or_wait(obs):
    return "noop(0)" if obs["goal"] == "Wait." else "click('3')"


class Faulty(Striking, AbstractBrowserTask):
    """One click earns 1."""

    reusable_page = True

    def setup(self, page):
        page.goto("about:blank")
        page.set_content("<button onclick='this.id=\"done\"'>Go</button>")
        self.maybe_strike("setup")
        while self.gate and self.seed == 0 and not Path(self.gate).exists():
            time.sleep(0.05)
        return "Click the button.", {}

    def validate(self, page, chat_messages):
        self.maybe_strike("validate")
        try:
            done = page.evaluate("!!document.getElementById('done')")
        except Exception:
            # As careless tasks do: the engine must still not take this for a score.
            return 0, True, "", {}
        return float(done), done, "", {}

    def teardown(self):
        self.maybe_strike("teardown")


register_task("test.faulty", Faulty)
register_task("test.faulty-device", FaultyDevice)


def broken_policy(obs):
    raise KeyError("no such field")


def not_a_number(state, last_action_response):
    return float("nan")


class CountingAgent:
    def __init__(self, prefix):
        self.prefix, self.count = prefix, 0

    def act(self, obs):
        self.count += 1
        return f"send_msg_to_user('{self.prefix}{self.count} {obs['screenshot'].shape}')"


def leave_a_file(obs, note):
    Path(note).write_text(tempfile.mkdtemp())
    time.sleep(60)


def follow_links(obs):
    return next(f"click('{x.bid}')" for x in parse_tree(obs["axtree_txt"]) if x.role == "link")


class Touchy(Striking, AbstractBrowserTask):
    """A wrong answer raises."""

    reusable_page = True

    def setup(self, page):
        page.set_content("<script>console.error('from the page')</script>")
        print("from the task", file=sys.stderr)
        return "Say yes.", {}

    def validate(self, page, chat_messages):
        self.maybe_strike("validate")
        return {"yes": 1}[chat_messages[-1]["message"]], True, "", {}


register_task("test.touchy-page", Touchy)


def flip_a_coin(obs, log):
    answer = random.choice(["yes", "no"])
    with open(log, "a") as file:
        print(answer, file=file)
    return f"send_msg_to_user('{answer}')"
