"""report.html, opened from disk in Chromium."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from rollout import ConfigError, Episode, Step
from rollout.analysis.report import write_report
from rollout.backends.browser.executable import find_chromium
from rollout.config.schema import RunConfig
from rollout.errors import FailureKind
from rollout.store.writer import RunWriter
from rollout.types import EpisodeSpec, Failure, Status

MARKUP = "</script><img src=x onerror='window.hit=1'><b id=hit>%SCRIPT% <!--"


def episode(seed, task="a"):
    made = Episode.of(EpisodeSpec(task, seed))
    made.status, made.success, made.goal = Status.TERMINATED, seed % 4 == 0, f"goal {MARKUP}"
    made.total_reward, made.started_at, made.duration_s = float(made.success), 1e9 + seed / 10, 1
    picture = io.BytesIO()
    Image.new("RGB", (200, 100)).save(picture, "PNG")
    seen = {"url": MARKUP, "axtree_txt": f"tree {MARKUP}", "screenshot": picture.getvalue()}
    parts = {"reward": 0.5, "reward_components": {"task": 1.0, MARKUP: -0.5}}
    acted = {"action": "click('7')", "target_box": [100, 50, 20, 10], "response": f"reply {MARKUP}"}
    made.steps, made.final = [Step(0, **seen, **acted, **parts)], Step(1, **seen)
    return made


@pytest.fixture
def show(chromium, tmp_path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium()).new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda x: x.url.startswith("file:") or problems.append(x.url))

        def open_report(episodes, wanted=()):
            writer = RunWriter(str(tmp_path), RunConfig())
            writer.commit(episodes)
            writer.close()
            write_report(writer.reader, wanted)
            page.goto((tmp_path / "report.html").as_uri())
            return page

        yield open_report
        assert problems == []


def test_the_viewer_steps_through_an_episode_and_markup_stays_text(show):
    broken = Episode.of(EpisodeSpec("b", 0))
    broken.failures = [Failure(FailureKind.TASK, f"port {n} {MARKUP}") for n in (80, 81)]
    page = show([*map(episode, range(8)), broken])
    expect(page.locator("#headline")).to_contain_text("25% (22.2% of all)7.1% to 59.1%")
    expect(page.locator("#causes td")).to_have_text(["task", f"port 80 {MARKUP}", "2", "1"])
    for text in (f"goal {MARKUP}", f"reply {MARKUP}", f"tree {MARKUP}", f"{MARKUP}-0.500"):
        expect(page.locator("#episode")).to_contain_text(text)
    picture, target = (page.locator(x).bounding_box() for x in (".screen img", ".target"))
    assert (target["x"] - picture["x"], target["y"] - picture["y"]) == (100, 50)
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#episode")).to_contain_text("The final observation")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#episode")).to_contain_text("step 0 of 1")
    page.get_by_label("Outcome").select_option("failed")
    page.locator("#list button:visible").click()
    expect(page.locator("#episode")).to_contain_text("no reward")
    assert page.evaluate("[window.hit, document.images.length]") == [None, 0]


def test_a_long_run_has_all_in_its_figures_and_a_sample_in_its_viewer(show):
    episodes = [*map(episode, range(1500)), episode(0, "rare")]
    page = show(episodes, [episodes[1400].episode_id])
    expect(page.locator("#headline")).to_contain_text("1,501")
    expect(page.locator("#list button")).to_have_count(201)
    expect(page.locator("#list button").first).to_contain_text("seed 1400")
    expect(page.locator("#list")).to_contain_text("rare")


def test_no_column_is_cut_off_at_any_width_of_a_desktop_window(show):
    page = show([episode(seed, "miniwob.click-checkboxes-transfer") for seed in range(4)])
    cut_off = """[...document.querySelectorAll('.scrolls')]
        .filter(x => x.scrollWidth > x.clientWidth).map(x => x.innerText)"""
    for width in range(800, 1500, 20):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(cut_off) == [], width


def test_an_empty_run_and_an_unknown_episode(show):
    expect(show([]).locator("#causes")).to_have_text("No attempt broke.")
    with pytest.raises(ConfigError, match="has no episode 'x'"):
        show([], ["x"])
