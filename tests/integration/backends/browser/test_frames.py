"""A page stops drawing while its agent thinks, and goes on with the next step."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from rollout import ConfigError
from rollout.backends.browser.settings import _rests
from rollout.config.schema import BrowserConfig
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
    assert eventually(lambda: len(site.requests) > 13)
    return set(site.requests[8:])


def test_a_waiting_page_stands_still_while_its_timers_go_on(browse, site):
    site.pages["/inner"] = ANIMATED.replace("/beat", "/inner-beat").replace("Go", "Stay")
    visit = browse(f"{ANIMATED}<iframe src=/inner></iframe>")
    assert len(beats_while_waiting(site)) == 2
    state = "[drawn, wheel.getAnimations()[0].currentTime]"
    frames, turned_ms = visit.js(state)
    assert "drawn" in visit.click("Go")
    # Fourteen beats of the two frames took that long.
    assert visit.js(state)[0] > frames and visit.js(state)[1] > turned_ms + 500


def test_a_step_skips_a_transitions_frames_and_keeps_the_order_of_its_events(browse):
    visit = browse("""<p id=bar style="width: 0; transition: width 0.7s linear">o</p><script>
        log = [];
        function go() {
          bar.style.width = '1000px';
          setTimeout(() => {
            log.push(bar.offsetWidth > 950);
            bar.ontransitionend = () => log.push(`ended at ${bar.offsetWidth}`);
          }, 400);
        }</script><button onclick="go()">Go</button>""")
    visit.click("Go")
    assert visit.js("log") == [True, "ended at 1000"]


def test_a_task_can_ask_for_frames_while_it_waits(browse, site):
    browse(ANIMATED, frames="continuous")
    assert len({beat.partition("%20")[0] for beat in beats_while_waiting(site)}) > 1
    with pytest.raises(ConfigError, match="frames is 'always'"):
        browse(ANIMATED, frames="always")


@pytest.mark.parametrize(
    ("settings", "task", "rests"),
    [
        ({}, "auto", True),
        ({"headless": False}, "auto", False),
        ({"record_video_dir": "films"}, "auto", False),
        ({"record_video_dir": "films"}, "on_demand", True),
        ({"frames": "continuous"}, "on_demand", False),
        ({"frames": "on_demand"}, "continuous", True),
    ],
)
def test_a_page_that_is_watched_draws_on_and_the_config_has_the_last_word(settings, task, rests):
    assert _rests(BrowserConfig(**settings), SimpleNamespace(frames=task)) is rests


def test_a_tasks_own_calls_get_the_frames_that_they_need(browse, site):
    page = browse(ANIMATED).env.page
    beats_while_waiting(site)
    page.get_by_role("button").click()
    page.wait_for_function("wheel.textContent == 'drawn'")
    assert page.evaluate("new Promise(requestAnimationFrame)") > 0


def test_a_screenshot_alone_has_the_same_pixels_and_leaves_the_page_unmarked(browse, site):
    marked = browse("<h1>Title</h1><input autofocus style='caret-color: transparent'>")
    with gym.make("rollout/test.open", observation=["screenshot"]) as env:
        visit = Visit(env.unwrapped, site.url())
        assert np.array_equal(visit.obs["screenshot"], marked.obs["screenshot"])
        assert visit.js("document.querySelectorAll('[bid]').length") == 0
        assert not visit.step(f"fill({marked.obs['focused_element_bid']!r}, 'by bid')")
        assert visit.js("document.activeElement.value") == "by bid"
