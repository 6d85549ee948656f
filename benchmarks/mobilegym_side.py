"""Plays moves on MobileGym's own harness or on ours. The job comes on standard input."""

import asyncio
import contextlib
import io
import json
import sys
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import Process
from pathlib import Path
from types import SimpleNamespace

import measure
import psutil
from mobilegym_scripts import as_action
from PIL import Image

JOB = json.load(sys.stdin)
CHECKOUT, SCALE, FURTHER = Path(JOB["checkout"]), JOB["scale"], JOB.get("further", 0)
#: The first is played twice, so that start-up is left out.
EPISODES = [JOB["episodes"][0], *JOB["episodes"]]


def ours():
    import gymnasium as gym

    import rollout
    from rollout.suites.mobilegym.task import MobileGymTask

    rollout.register_task("any", lambda seed: MobileGymTask(0, CHECKOUT, EPISODES[seed][0], False))
    pictures = {
        "screenshot_scale": SCALE / 3,
        "screenshot_format": "jpeg",
        "screenshot_quality": 80,
    }
    make = partial(
        gym.make,
        "rollout/any",
        observation=["screenshot"],
        episodes_per_actor=1 + FURTHER,
        **pictures,
    )
    verdicts, readings, memory = [], [], []
    with contextlib.ExitStack() as stack:
        env = stack.enter_context(make())
        for seed, (_, moves) in enumerate(EPISODES):
            env.reset(seed=seed)
            for move in moves:
                info = env.step(as_action(move, SCALE))[4]["task_info"]
            verdicts.append([info["success"], info["goal"], info["clean"]])
            readings.append(measure.cpu_seconds())
        for count in (0, FURTHER) if FURTHER else ():
            for _ in range(count):
                stack.enter_context(make()).reset(seed=0)
            time.sleep(5)
            memory.append(measure.pss_megabytes())
    return verdicts, readings, memory


class Files(SimpleHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=86400")
        super().end_headers()

    def log_message(self, *details):
        pass


async def theirs():
    sys.path.insert(0, str(CHECKOUT))
    from bench_env.env import Action, ActionType, MobileGymEnv
    from bench_env.runner.base import BaseRunner
    from bench_env.task.registry import TaskRegistry, _instantiate
    from playwright.async_api import async_playwright

    from rollout.backends.browser.chromium.executable import find_chromium

    def action_of(kind, *given):
        points = [[3 * x, 3 * y] for x, y in zip(given[::2], given[1::2], strict=False)]
        name, data = {
            "tap": lambda: ("CLICK", {"point": points[0]}),
            "hold": lambda: ("LONG_PRESS", {"point": points[0]}),
            "swipe": lambda: ("SWIPE", {"point1": points[0], "point2": points[1]}),
            "type": lambda: ("TYPE", {"value": given[0]}),
            "open": lambda: ("AWAKE", {"value": given[0]}),
        }.get(kind, lambda: ({"done": "COMPLETE"}.get(kind, kind.upper()), {}))()
        return Action(ActionType[name], data)

    def agent_for(moves):
        def act(seen):
            picture = Image.open(io.BytesIO(seen.screenshot_bytes))
            picture.resize(
                (round(360 * SCALE), round(800 * SCALE)), Image.Resampling.BICUBIC
            ).load()
            return action_of(*next(left))

        left, nothing = iter(moves), lambda *given: None
        return SimpleNamespace(
            act=act, name="script", history=[], reset=nothing, reset_history=nothing
        )

    def task_named(name):
        return _instantiate([TaskRegistry().get_by_id(name)], 1, 0)[0]

    # In a process of its own, whose time and memory are left out.
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=CHECKOUT / "dist"))
    (serving := Process(target=server.serve_forever, daemon=True)).start()
    site, url = psutil.Process(serving.pid), f"http://localhost:{server.server_port}/"
    verdicts, readings, memory = [], [], []
    async with async_playwright() as playwright:
        options = MobileGymEnv.get_launch_args(headless=True)
        browser = await playwright.chromium.launch(executable_path=find_chromium(), **options)
        make = partial(
            MobileGymEnv, url=url, browser=browser, coord_space="physical", verbose=False
        )
        env = await make().start()
        for name, moves in EPISODES:
            result = await BaseRunner.run_episode(env, agent_for(moves), task_named(name), 99)
            assert not result.error, result.error
            verdicts.append([result.success, result.goal_success, result.no_unexpected_changes])
            readings.append(measure.cpu_seconds() - measure.cpu_seconds(site))
        for count in (0, FURTHER) if FURTHER else ():
            for _ in range(count):
                await task_named(EPISODES[0][0]).setup(await make().start())
            await asyncio.sleep(5)
            memory.append(measure.pss_megabytes() - measure.pss_megabytes(site))
    return verdicts, readings, memory


measure.adopt_orphans()
verdicts, readings, memory = ours() if JOB["side"] == "ours" else asyncio.run(theirs())
figures = {"cpu_ms": 1000 * (readings[-1] - readings[0]) / len(JOB["episodes"])}
if memory:
    figures["further_mb"] = (memory[1] - memory[0]) / FURTHER
print(json.dumps({"verdicts": verdicts[1:], **figures}))
