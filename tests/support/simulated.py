"""A back end that only waits, for tests and benchmarks of what lies above the screen.

It is registered as any user's would be: list this module in `imports`.
"""

import functools
import io
import itertools
import random
import time

import numpy as np
from PIL import Image

from rollout import register_backend, register_task
from rollout.backends import ActionError, Actions, Backend, Screenshot, action

SETTINGS = {
    "imports": ["tests.support.simulated"],
    "tasks": ["test.simulated"],
    "observation": ["axtree"],
}
NAMES = ("ONE", "TWO", "SIX")


def actors(count):
    return f"backends.simulated.actors={count}"


@functools.lru_cache(8)
def noise(width, height, seed):
    """A PNG that does not compress."""
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels).save(picture := io.BytesIO(), "PNG", compress_level=0)
    return picture.getvalue()


class Clicks(Actions):
    @action("bid", "click('1')")
    def click(self, bid: str) -> None:
        """Click."""
        if bid not in ("1", "2", "3"):
            raise ActionError(f"There is no element {bid}.")
        self.screen.clicked.append(bid)
        self.target_box = [0, 10 * int(bid), 40, 10]


class Simulated(Backend):
    """Three buttons."""

    actions_class = Clicks
    launch_s = 10
    handle = property(lambda self: self)
    broken = None

    def prepare(self, task_id, seed, task, kinds):
        self.clicked, self.url, self.noise = [], "simulated", getattr(task, "noise", None)

    def actions(self, chat):
        actions = Clicks(chat)
        actions.screen = self
        return actions

    def observe(self, kinds):
        seen = {"url": self.url}
        if "axtree" in kinds:
            focus = dict.fromkeys(self.clicked[-1:], ", focused")
            lines = (
                f"[{x}] button '{y}'{focus.get(x, '')}" for x, y in zip("123", NAMES, strict=True)
            )
            seen["axtree_txt"] = "\n".join(lines)
        if "screenshot" in kinds and self.noise:
            seen["screenshot"] = Screenshot(png=noise(*self.noise, len(self.clicked) % 8))
        elif "screenshot" in kinds:
            Image.new("RGB", (40, 40)).save(picture := io.BytesIO(), "PNG")
            seen["screenshot"] = Screenshot(png=picture.getvalue())
        return seen

    def fault(self):
        return self.broken

    launch = abort = lambda self: None


class Waiting:
    """Click the named button, `length` times. Delays and faults are drawn afresh at each call."""

    def __init__(
        self,
        seed,
        length=1,
        reset_s=0,
        step_s=0,
        slow_s=0,
        crashes=0,
        hangs=0,
        breaks=0,
        noise=None,
    ):
        vars(self).update(locals())
        self.wanted = np.random.RandomState(seed).randint(3)

    def setup(self, screen):
        draw = random.random()
        if draw < self.crashes:
            raise RuntimeError("crashed on purpose")
        time.sleep(600 if draw > 1 - self.hangs else self.reset_s)
        return f"Click button {NAMES[self.wanted]}.", {}

    def validate(self, screen, chat_messages):
        if random.random() < self.breaks:
            raise RuntimeError("broken on purpose")
        time.sleep(self.slow_s if self.slow_s and random.random() < 0.05 else self.step_s)
        done = len(screen.clicked) >= self.length
        return float(done and screen.clicked[-1] == str(self.wanted + 1)), done, "", {}

    def cheat(self, screen, chat_messages):
        screen.clicked += [str(self.wanted + 1)] * self.length


class Touchy(Waiting):
    """A wrong answer raises. With `changes`, its pages are never the same twice."""

    def __init__(self, seed, changes=False, **arguments):
        super().__init__(seed, **arguments)
        self.changes = changes

    def setup(self, screen):
        screen.url = f"simulated/{random.random() if self.changes else ''}"
        return super().setup(screen)[0], {"wanted": NAMES[self.wanted], "api_key": "hunter2"}

    def validate(self, screen, chat_messages):
        reward, done, _, _ = super().validate(screen, chat_messages)
        if done and not reward:
            raise KeyError("a wrong answer")
        return reward, done, "", {"clicks": len(screen.clicked)}


_calls = itertools.count()


def err_every_other_time(obs):
    """A coin could err ten times at the start, which stops a run."""
    right = 1 + NAMES.index(obs["goal"][-4:-1])
    return f"click('{right % 3 + 1 if next(_calls) % 2 else right}')"


def click(obs, bid="1", log=None):
    if log:
        with open(log, "a") as file:
            file.write("x")
    return f"click('{bid}')"


register_backend("simulated", Simulated)
register_task("test.simulated", Waiting, backend="simulated")
register_task("test.touchy", Touchy, backend="simulated")
