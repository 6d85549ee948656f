"""A stand-in for Chromium that only waits, for tests and benchmarks of what lies above it.

List this module in `imports`, and set browser.pw_chromium_kwargs.channel=simulated.
"""

import random
import time

from rollout import AbstractBrowserTask, register_task
from rollout.actions.sets import Actions, ActionSet, action
from rollout.backends.base import Backend
from rollout.env import make
from rollout.episodes import runner
from rollout.errors import FailureKind

SETTINGS = {
    "imports": ["tests.support.simulated"],
    "tasks": ["test.simulated"],
    "observation": ["axtree"],
    "browser": {"pw_chromium_kwargs": {"channel": "simulated"}},
}


class Clicks(Actions):
    @action("bid", "click('1')")
    def click(self, bid: str) -> None:
        """Click."""
        self.screen.clicked.append(bid)


class Simulated(Backend):
    name, failure_kind, launch_s = "browser", FailureKind.BROWSER, 10
    action_set = ActionSet(Clicks)
    handle = property(lambda self: self)

    def prepare(self, task_id, seed, task, kinds):
        self.clicked = []

    def actions(self, chat):
        actions = Clicks(chat)
        actions.screen = self
        return actions

    def setup(self, task):
        return task.setup(self)

    def perform(self, actions, name, arguments):
        getattr(actions, name)(**arguments)

    def observe(self, kinds):
        return {
            "url": "simulated",
            "axtree_txt": "[1] button 'ONE'\n[2] button 'TWO'\n[3] button 'SIX'",
        }

    def settle(self):
        return ""

    def step_facts(self):
        return {}

    costly_facts = step_facts
    now = staticmethod(time.monotonic)
    launch = fault = abort = close = lambda self: None


class Waiting(AbstractBrowserTask):
    """Click the named button, `length` times. Delays and faults are drawn afresh at each call."""

    def __init__(self, seed, length=1, reset_s=0, step_s=0, slow_s=0, crashes=0, hangs=0, breaks=0):
        super().__init__(seed)
        vars(self).update(locals())
        self.wanted = self.random.randint(3)

    def setup(self, screen):
        draw = random.random()
        if draw < self.crashes:
            raise RuntimeError("crashed on purpose")
        time.sleep(600 if draw > 1 - self.hangs else self.reset_s)
        return f"Click button {('ONE', 'TWO', 'SIX')[self.wanted]}.", {}

    def validate(self, screen, chat_messages):
        if random.random() < self.breaks:
            raise RuntimeError("broken on purpose")
        time.sleep(self.slow_s if self.slow_s and random.random() < 0.05 else self.step_s)
        done = len(screen.clicked) >= self.length
        return float(done and screen.clicked[-1] == str(self.wanted + 1)), done, "", {}


def make_backend(name, config):
    return (
        Simulated()
        if config.browser.pw_chromium_kwargs == {"channel": "simulated"}
        else make.make_backend(name, config)
    )


register_task("test.simulated", Waiting)
runner.make_backend = make_backend
