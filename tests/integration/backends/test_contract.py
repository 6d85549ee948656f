"""What every back end promises."""

import warnings

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

import tasks.android.sums
import tasks.shop  # noqa: F401
import tests.support.simulated  # noqa: F401
from rollout.actions.sets import CHEAT
from rollout.backends.tree import parse_tree
from tests.support.android import settings


@pytest.fixture(scope="module", params=["shop.order", "calculator.sum", "test.simulated"])
def env(request):
    if needed := {"shop.order": "chromium", "calculator.sum": "android_sdk"}.get(request.param):
        request.getfixturevalue(needed)
    with gym.make(f"rollout/{request.param}", max_steps=3, android=settings()) as made:
        yield made.unwrapped


def test_gymnasiums_checker(env):
    with warnings.catch_warnings(action="error", category=UserWarning):
        check_env(env, skip_render_check=True)


def test_a_seed_fixes_the_problem(env):
    first, other, again = (env.reset(seed=seed)[0] for seed in (1, 2, 1))
    assert (first["goal"], first["axtree_txt"]) == (again["goal"], again["axtree_txt"])
    assert first["goal"] != other["goal"]


def test_one_agent_can_drive_it(env):
    obs, _ = env.reset(seed=0)
    assert obs in env.observation_space
    target = next(x for x in parse_tree(obs["axtree_txt"]) if x.role in ("button", "checkbox"))
    after, _, _, _, info = env.step(f"click({target.bid!r})")
    assert after["last_action_error"] == "" and after["axtree_txt"] != obs["axtree_txt"]
    assert after in env.observation_space and len(info["target_box"]) == 4


def test_mistakes_go_on_until_the_limit_truncates(env):
    env.reset(seed=0)
    steps = [env.step(action) for action in ("click('9999')", "nonsense", "send_msg_to_user('hi')")]
    assert [bool(each[0]["last_action_error"]) for each in steps] == [True, True, False]
    assert [each[1:4] for each in steps] == [(0, False, False)] * 2 + [(0, False, True)]
    assert steps[-1][0]["chat_messages"][-1]["message"] == "hi"


def test_cheating_succeeds_and_giving_up_does_not(env):
    for action, outcome in (
        (CHEAT, (1, True, True)),
        ("report_infeasible('no')", (0, True, False)),
    ):
        env.reset(seed=0)
        _, reward, terminated, _, info = env.step(action)
        assert (reward, terminated, info["success"]) == outcome
