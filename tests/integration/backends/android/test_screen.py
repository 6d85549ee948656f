"""The tree, the screenshot, typing and the stock tasks, where a device makes them difficult."""

import json
import random

import gymnasium as gym
import pytest

from rollout import ConfigError, EpisodeFailure
from rollout.actions.sets import CHEAT
from rollout.backends.android.actions import AndroidActions
from rollout.backends.android.logs import LogReader
from rollout.backends.tree import parse_tree
from rollout.tasks import registry, stock
from tests.support.android import settings, stand_in_only, take_commands
from tests.support.hostile import hostile_action

SEARCH = "start -W -a android.settings.APP_SEARCH_SETTINGS"
FAULTS = "no-tree never-idle secure server-slow server-absent deep"


@pytest.fixture(scope="module")
def shared(android_sdk):
    keys = {"observation": ["axtree", "screenshot"], "limits": {"step_s": 12, "reset_s": 120}}
    with gym.make("rollout/stock.auto-rotate", android=settings(), **keys) as env:
        yield env.unwrapped


@pytest.fixture
def env(shared):
    shared.reset(seed=0)
    shared.device.am(SEARCH)
    yield shared
    shared.device.shell(f"cd /data; rm -f {FAULTS}", check=False)


def look(env, action="noop(0)"):
    return env.step(action)[0]


def field_of(seen):
    return next(each for each in parse_tree(seen["axtree_txt"]) if each.role == "textbox")


def kill_server(env):
    env.device.shell("kill -9 $(cat /data/local/tmp/rollout-u2.pid)")


@pytest.mark.parametrize(
    "text", ["café 日本語 😀", "one two three four five six seven 100%s", "ab " * 19 + "c"]
)
def test_any_text_arrives_whole_and_in_order(env, text):
    seen = look(env, f"fill({field_of(look(env)).bid!r}, {text!r})")
    assert (field_of(seen).value, seen["last_action_error"]) == (text.replace("😀", ".."), "")


def test_keys_straight_after_a_tap_arrive_and_the_clipboard_is_kept(env):
    bid, server = field_of(look(env)).bid, env.device.tree.server
    server.call("setClipboard", None, "mine", timeout_s=5)
    seen = look(env, f"fill({bid!r}, '')\nclick({bid!r})\nkeyboard_type('ab')\nkeyboard_type('é')")
    assert field_of(seen).value == "abé" and server.call("getClipboard", timeout_s=5) == "mine"
    env.reset(seed=0)
    assert not server.call("getClipboard", timeout_s=5)


def test_a_server_that_is_killed_in_an_episode_comes_back(env):
    kill_server(env)
    assert field_of(look(env)) and env.device.tree.has_server


@stand_in_only
def test_a_screen_that_cannot_be_read_from_the_start_is_the_devices_fault(android_sdk):
    for fault, kind, cause in (
        ("no-tree", "axtree", "no UI tree"),
        ("secure", "screenshot", "screencap"),
    ):
        with gym.make("rollout/stock.auto-rotate", observation=kind) as env:
            env.reset(seed=0)
            env.unwrapped.device.shell(f"touch /data/{fault}")
            with pytest.raises(EpisodeFailure, match=f"device: {cause}"):
                env.reset(seed=0)


@stand_in_only
def test_a_device_that_goes_straight_after_an_input_may_be_the_agents_doing(android_sdk):
    with gym.make("rollout/stock.auto-rotate", observation="axtree") as env:
        env.reset(seed=0)
        device = env.unwrapped.device
        device._boot_id = b"before a restart"
        device.disconnect()
        with pytest.raises(EpisodeFailure, match="has restarted") as failure:
            env.step("tap(1, 1)")
    assert failure.value.cause == "unknown"


@stand_in_only
def test_a_field_may_format_its_text_but_not_cut_it_short(env):
    assert (
        "value='(202) 555-0142'" in (seen := look(env, "keyboard_type('2025550142')"))["axtree_txt"]
    )
    assert not seen["last_action_error"]
    assert "The field holds" in look(env, f"keyboard_type({'é' * 70!r})")["last_action_error"]


@stand_in_only
def test_a_screen_that_never_idles_has_a_tree_and_no_dump_is_made(env):
    env.device.shell("touch /data/never-idle")
    take_commands(env.device)
    assert field_of(look(env))
    assert "uiautomator" not in {each[0] for each in take_commands(env.device)}
    assert not json.loads(env.device.pull("/data/state"))["services suppressed"]


@stand_in_only
def test_without_a_server_there_is_the_dump_and_else_a_note(env):
    env.device.shell("touch /data/server-absent")
    kill_server(env)
    bid = field_of(look(env)).bid
    assert field_of(look(env, f"fill({bid!r}, 'one two three four five')")).value.endswith("five")
    assert "only ASCII" in look(env, f"fill({bid!r}, 'é')")["last_action_error"]

    env.device.shell("touch /data/never-idle")
    seen = look(env)
    assert "note 'This screen gives no UI tree" in seen["axtree_txt"] and seen["screenshot"].any()

    env.device.shell("rm /data/never-idle; settings put secure enabled_accessibility_services a/.B")
    take_commands(env.device)
    assert "accessibility services" in look(env)["axtree_txt"]
    assert "uiautomator" not in {each[0] for each in take_commands(env.device)}
    env.device.shell(
        "rm /data/server-absent; settings delete secure enabled_accessibility_services"
    )
    env.reset(seed=0)
    assert env.device.tree.has_server


@stand_in_only
def test_a_slow_server_costs_a_tree_at_most_and_never_the_episode(env):
    env.device.shell("touch /data/server-slow")
    look(env)
    assert field_of(look(env)) and not env.device.tree.has_server
    assert env.step(CHEAT)[1:3] == (1, True)


@stand_in_only
def test_a_secure_window_gives_a_black_frame_and_its_tree(env):
    env.device.shell("touch /data/secure; touch /data/no-tree")
    seen = look(env)
    assert seen["screenshot"].shape == (2400, 1080, 3) and not seen["screenshot"][1500:].any()
    assert "does not allow screenshots" in seen["axtree_txt"] and seen["screenshot"].any()


@stand_in_only
def test_hostile_actions_fail_no_episode(env):
    draw = random.Random(0)
    for fault in ("", "no-tree", "secure"):
        env.device.shell(f"cd /data; rm -f {FAULTS}; touch {fault or 'log'}")
        env.device.am(SEARCH)
        seen = look(env)
        for _ in range(4 if fault else 24):
            seen, reward, *_ = env.step(hostile_action(draw, seen, AndroidActions))
            assert reward == 0 and len(seen["last_action_error"]) <= 2000


@pytest.mark.parametrize("name", [*stock.SETTINGS, "add-contact"])
def test_a_stock_task_starts_unsolved_and_can_be_solved(shared, name):
    if shared.task is None:
        shared.reset(seed=0)
    (entry,), device = registry.find(f"stock.{name}"), shared.device
    task = entry.build(0, {}, None)
    for _ in range(2):  # the second time from the solved state
        task.setup(device)
        assert task.validate(device, [])[:2] == (0, False)
        task.cheat(device, [])
        assert task.validate(device, [])[:2] == (1, True)
    task.teardown()


@stand_in_only
def test_a_field_under_many_layouts_is_in_the_tree(env):
    env.device.shell("touch /data/deep")
    assert "textbox" in look(env)["axtree_txt"]


def test_what_the_agent_types_is_not_in_the_log(env):
    log = LogReader(env.device)
    env.device.type_text("café")
    env.device.shell("log -t App saved")
    messages = [line.message for line in log.new_lines()]
    assert "saved" in messages and not any("café" in each for each in messages)


@stand_in_only
def test_text_is_pasted_under_root_and_a_device_without_root_says_so(env):
    env.device.shell("touch /data/no-root")
    with pytest.raises(ConfigError, match="cannot run as root"):
        env.device.root()
    env.device.shell("rm /data/no-root")
    assert env.device.root() and not env.device.root()
    assert field_of(look(env, "keyboard_type('café')")).value == "café"
