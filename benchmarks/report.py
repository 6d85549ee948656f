"""Writes and opens the report of 100,000 episodes, and pictures a real one as docs/report.png."""

import dataclasses
import random
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import rollout
from rollout.analysis.report import write_report
from rollout.backends.browser.executable import find_chromium
from rollout.config.schema import RunConfig
from rollout.policies.heuristic import HeuristicPolicy
from rollout.store.writer import RunWriter

EPISODES, PART = 100_000, 2000
NAMES = "choose-list click-button click-checkboxes click-dialog click-option enter-text"
TASKS = [f"miniwob.{name}" for name in (*NAMES.split(), "login-user", "focus-text-2")]


class Erring(HeuristicPolicy):
    """So that the picture has outcomes of both kinds."""

    def act(self, observation):
        if random.random() < 0.15:
            return "report_infeasible('I give up.')"
        return super().act(observation)


def write_copies(episodes, folder):
    writer = RunWriter(str(folder), RunConfig())
    for first in range(0, EPISODES, PART):
        writer.commit(
            [
                dataclasses.replace(episodes[n % len(episodes)], seed=n, episode_id=str(n))
                for n in range(first, first + PART)
            ]
        )
    writer.close()
    return writer.reader


def main(folder):
    config = {"tasks": TASKS, "seeds": 20, "max_steps": 8, "output": folder / "example"}
    config |= {"policy": {"target": Erring}}
    reader = write_copies(list(rollout.run(config)), folder / "long")
    started = time.perf_counter()
    write_report(reader)
    path, writing_s = folder / "long/report.html", time.perf_counter() - started
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        started = time.perf_counter()
        page.goto(path.as_uri())
        page.get_by_text(f"{EPISODES:,}").first.wait_for()
        print(f"{EPISODES} episodes: {path.stat().st_size / 2**20:.1f} MB,", end=" ")
        print(f"written in {writing_s:.1f} s, shown in {time.perf_counter() - started:.2f} s")
        page.goto((folder / "example/report.html").as_uri())
        page.locator("#list button:has(.solved)", has_text="login-user").first.click()
        page.get_by_role("button", name="Next").click(click_count=2)
        page.locator(".target").wait_for()
        page.screenshot(path="docs/report.png", full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
