import json
import sys

import gymnasium as gym
import pytest

from rollout import ConfigError
from rollout.core.types import EpisodeSpec
from rollout.planning.plan import load_plan
from rollout.play.runner import Runner
from rollout.programs.playing import play as play_episode
from rollout.suites.miniwob import pages
from rollout.suites.miniwob.names import NAMES
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("chromium")
sys.path.append(str(ROOT / "benchmarks"))


@pytest.fixture(scope="module")
def runner():
    runner = Runner()
    yield runner
    runner.close()


def test_every_task_starts_and_shows_what_browsergym_shows(runner):
    from agreement import digest
    from loop import tags_by_bid

    recorded = json.loads((ROOT / "tests/data/browsergym_digests.json").read_text())
    plan = load_plan([{"tasks": "miniwob.*", "observation": ["axtree", "dom"]}])
    ours = {}
    for name in NAMES:
        seen = runner.begin(plan, EpisodeSpec(f"miniwob.{name}", 1)).observation
        assert seen["goal"], name
        view = {
            "goal": seen["goal"],
            "tree": seen["axtree_txt"],
            "elements": tags_by_bid(seen["dom_object"]),
        }
        ours[f"miniwob.{name} 1"] = digest(view)
    compared = ours.keys() & recorded.keys()
    assert (len(ours), len(compared)) == (125, 121)
    assert [key for key in compared if ours[key] != recorded[key]] == []


def test_the_heuristic_solves_the_demo(runner):
    plan = load_plan([ROOT / "conf/demo.yaml"])
    solved = [
        task for task in plan.tasks if play_episode(runner, plan, EpisodeSpec(task, 101)).success
    ]
    assert len(solved) == 20


@pytest.mark.parametrize(("old_rule", "paid"), [(False, [0, 0, 1]), (True, [1, 1, 1])])
def test_a_wrong_card_is_not_a_success(old_rule, paid):
    outcomes = []
    with gym.make(
        "rollout/miniwob.find-greatest", task_kwargs={"partial_credit_is_success": old_rule}
    ) as env:
        for card in range(3):
            obs, _ = env.reset(seed=0)
            page = env.unwrapped.page
            bids = [
                each.get_attribute("bid")
                for each in (page.locator(".card").nth(card), page.locator("#submit"))
            ]
            _, reward, _, _, info = env.step("".join(f"click({bid!r})" for bid in bids))
            outcomes.append((info["task_info"]["RAW_REWARD_GLOBAL"], reward))
    assert sorted(outcomes) == list(zip([0.1, 0.1, 1], paid, strict=True))
    assert obs["screenshot"].shape == (321, 498, 3)


def test_coordinates_are_those_of_the_screenshot(monkeypatch):
    monkeypatch.setenv("MINIWOB_URL", (pages.html_folder() / "miniwob").as_uri())
    with gym.make("rollout/miniwob.click-test") as env:
        obs, _ = env.reset(seed=3)
        assert obs["url"].startswith("file://")
        x, y, width, height = obs["extra_element_properties"]["13"]["bbox"]
        assert obs["screenshot"][int(y) + 5, int(x) + 5].tolist() != [255, 255, 255]
        assert env.step(f"mouse_click({x + width - 3}, {y + height - 3})")[1] == 1


def test_a_wheel_with_another_hash_is_refused(tmp_path, monkeypatch):
    script = "import sys; open(sys.argv[-2] + '/miniwob.whl', 'w').write('x')"
    monkeypatch.setattr(pages, "_pip", lambda scratch: [sys.executable, "-c", script])
    monkeypatch.setenv("ROLLOUT_CACHE", str(tmp_path))
    with pytest.raises(ConfigError, match="SHA-256"):
        pages.html_folder.__wrapped__()
    assert list(tmp_path.iterdir()) == []


def test_loading_the_page_again_ends_the_episode():
    with gym.make("rollout/miniwob.click-test") as env:
        obs, _ = env.reset(seed=0)
        assert env.step(f"goto({obs['url']!r})")[1:3] == (0, True)
