"""Made-up runs, and a browser that fails a test on any console error."""

import contextlib
import io
import re
import subprocess
import sys

import httpx2
from PIL import Image
from playwright.sync_api import sync_playwright

from rollout import Episode, ModelCall, Step
from rollout.backends.browser.chromium.executable import find_chromium
from rollout.config.schema import RunConfig
from rollout.core.types import EpisodeSpec, Status, StopReason
from rollout.store.writer import RunWriter
from tests.support import ROOT

MARKUP = "</script><img src=x onerror='window.hit=1'><b id=hit>{{ script }} <!--"


def episode(seed, task="a", index=0, success=None, **first_step):
    made = Episode.of(EpisodeSpec(task, seed, group_index=index))
    made.success = seed % 4 == 0 if success is None else success
    made.status, made.goal, made.stop_reason = (
        Status.TERMINATED,
        f"goal {MARKUP}",
        StopReason.TASK_DONE,
    )
    made.total_reward, made.started_at, made.duration_s = float(made.success), 1e9 + seed / 10, 1
    Image.new("RGB", (200, 100)).save(picture := io.BytesIO(), "PNG")
    seen = {"url": MARKUP, "screenshot": picture.getvalue()}
    call = ModelCall(
        messages=[{"role": "user", "content": f"prompt {MARKUP}"}],
        response=f"<think>thought {MARKUP}</think>reply {MARKUP}",
    )
    first = {
        "axtree_txt": f"tree {MARKUP}\n\t[7] button 'Go'",
        "action": "click('7')",
        "targets": [{"call": 0, "box": [100, 50, 20, 10], "scrolled": False}],
        "model_calls": [call],
        "reward": 0.5,
        "reward_components": {"task": 1.0, MARKUP: -0.5},
    }
    made.steps = [Step(0, **seen, **first | first_step)]
    made.final = Step(1, **seen, axtree_txt=f"tree {MARKUP}\n\t[8] alert 'Gone'")
    return made


def store(folder, episodes):
    with contextlib.closing(RunWriter(str(folder), RunConfig(seeds=10**6))) as writer:
        writer.commit(episodes)
    return writer.reader


@contextlib.contextmanager
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium())


@contextlib.contextmanager
def strict_page(browser):
    problems = []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda x: re.match(r"file:|http://127", x.url) or problems.append(x.url))
        yield page
        assert not page.evaluate("window.hit") and not page.inner_text("#trouble")
    assert problems == []


@contextlib.contextmanager
def serving(*arguments):
    """Runs `rollout view` or `rollout play`, and gives its address."""
    command = [sys.executable, "-m", "rollout", *map(str, arguments), "--port=0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(x[0] for line in server.stdout if (x := re.search(r"http://\S+/", line)))
        finally:
            server.terminate()
    assert server.returncode == 0


def post(url, **body):
    return httpx2.post(url, json=body, timeout=60, trust_env=False).raise_for_status().json()
