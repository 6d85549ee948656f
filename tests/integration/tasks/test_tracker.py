"""The tasks on Trac."""

import gymnasium as gym
import pytest

import rollout
import tasks.tracker.tasks  # noqa: F401
from tests.support import ROOT

CONFIG = ROOT / "conf/tracker.yaml", "output=null", "seeds=1", "observation=axtree"


@pytest.mark.usefixtures("ray_cluster")
@pytest.mark.long
def test_the_oracle_solves_every_task_and_the_random_policy_none():
    assert [each.success for each in rollout.run(*CONFIG, "browser.actors=2")] == [True] * 6
    at_random = rollout.run(*CONFIG, "browser.actors=2", "policy=random", "max_steps=4")
    assert [each.total_reward for each in at_random] == [0] * 6


@pytest.mark.usefixtures("chromium")
def test_concurrent_episodes_never_see_each_others_data():
    first, second = (gym.make("rollout/tracker.file-ticket", observation="axtree") for _ in "12")
    with first, second:
        own, other = (env.reset(seed=0)[0]["url"] for env in (first, second))
        first.unwrapped.task.cheat(first.unwrapped.page, [])
        seen, reward, *_ = first.step(f"goto('{own}report/1')")
        assert reward == 1 and "at sign-in" in seen["axtree_txt"]
        seen, reward, *_, info = second.step(f"goto('{other}report/1')")
        assert "Thumbnails" in seen["axtree_txt"] and "at sign-in" not in seen["axtree_txt"]
        assert reward == 0 and info["task_info"]["tickets"] == []
        assert second.step(f"goto('{own}')")[0]["last_action_error"].startswith("Blocked")
        first.reset(seed=0)
        assert first.step("noop(0)")[1] == 0
