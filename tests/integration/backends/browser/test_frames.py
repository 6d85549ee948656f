"""Chromium draws when a picture or the page needs it, and neither pages nor tasks can tell."""

import io
import shutil

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from rollout import ConfigError
from tests.support import eventually
from tests.support.tasks import Visit

ANIMATED = """<style>@keyframes turn { to { rotate: 1turn } }</style>
<p id=wheel style="animation: turn 1s infinite">o</p><button onclick="late()">Go</button><script>
drawn = 0;
requestAnimationFrame(function draw() { drawn++; requestAnimationFrame(draw); });
setInterval(() => navigator.sendBeacon(`/beat?${drawn} ${getComputedStyle(wheel).rotate}`), 100);
late = () => requestAnimationFrame(() => wheel.textContent = 'drawn');
</script>"""


def beats_while_waiting(site):
    """Gives what the page says of its animations, once it has rested, on a few of its timers."""
    site.requests.clear()
    assert eventually(lambda: len(site.requests) > 7)
    return set(site.requests[4:])


def test_a_waiting_page_gets_no_frame_and_its_timers_go_on(browse, site):
    visit = browse(ANIMATED)
    assert len({beat.partition("%20")[0] for beat in beats_while_waiting(site)}) == 1
    assert "drawn" in visit.click("Go")


def test_a_waiting_page_in_a_shared_browser_stands_still_and_then_goes_on(chromium, site):
    site.pages["/"] = ANIMATED
    with gym.make("rollout/test.open", episodes_per_actor=2) as env:
        visit = Visit(env.unwrapped, site.url())
        assert len(beats_while_waiting(site)) == 1
        before = visit.js("drawn")
        assert "drawn" in visit.click("Go")
        assert visit.js("drawn") > before
        assert visit.js("wheel.getAnimations()[0].playbackRate") == 1


def test_a_task_can_ask_for_frames_while_it_waits(browse, site):
    browse(ANIMATED, frames="continuous")
    assert len({beat.partition("%20")[0] for beat in beats_while_waiting(site)}) > 1
    with pytest.raises(ConfigError, match="frames is 'always'"):
        browse(ANIMATED, frames="always")


def test_a_tasks_own_calls_get_the_frames_that_they_need(browse):
    visit = browse(f"{ANIMATED}<div style='height: 3000px'></div>")
    page = visit.env.page
    page.get_by_role("button").click()
    page.wait_for_function("wheel.textContent == 'drawn'")
    page.mouse.move(20, 20, steps=3)
    page.mouse.wheel(0, 500)
    page.wait_for_function("scrollY == 500")
    assert Image.open(io.BytesIO(page.screenshot(full_page=True))).height > 3000
    other = page.context.new_page()
    other.set_content("<button onclick='this.remove()'>Gone</button>")
    other.get_by_role("button").click()
    assert other.get_by_role("button").count() == 0


def test_tabs_that_all_want_frames_leave_the_browser_alive(browse, site):
    site.pages["/busy"] = """<script>requestAnimationFrame(function draw(time) {
        document.documentElement.style.background = `hsl(${time} 50% 50%)`;
        for (const end = Date.now() + 5; Date.now() < end;); requestAnimationFrame(draw) })</script>"""
    visit = browse("<p>first</p>")
    pages = [visit.env.context.new_page() for _ in range(3)]
    for page in pages:
        page.goto(site.url("/busy"))
    for page in pages * 4:
        page.screenshot()
    assert not visit.step("noop(0)")


def test_a_browser_that_cannot_wait_for_frames_says_so_or_draws_by_itself(chromium, site):
    site.pages["/"] = ANIMATED
    with gym.make("rollout/test.open", frames="continuous") as env:
        visit = Visit(env.unwrapped, site.url())
        assert len(beats_while_waiting(site)) > 1
        assert "drawn" in visit.click("Go")
    full = {"frames": "on_demand", "executable": shutil.which("true")}
    with (
        pytest.raises(ConfigError, match="headless shell"),
        gym.make("rollout/test.open", **full) as env,
    ):
        env.reset()


def test_a_screenshot_alone_has_the_same_pixels_and_leaves_the_page_unmarked(browse, site):
    marked = browse("<h1>Title</h1><input autofocus style='caret-color: transparent'>")
    with gym.make("rollout/test.open", observation=["screenshot"]) as env:
        visit = Visit(env.unwrapped, site.url())
        assert np.array_equal(visit.obs["screenshot"], marked.obs["screenshot"])
        assert visit.js("document.querySelectorAll('[bid]').length") == 0
        assert not visit.step(f"fill({marked.obs['focused_element_bid']!r}, 'by bid')")
        assert visit.js("document.activeElement.value") == "by bid"
