"""The device layer and actions, against Debian's real adbd or a real device."""

import os
import resource
import time

import gymnasium as gym
import pytest

import tasks.android.sums as sums
from rollout import EpisodeFailure
from rollout.backends.android.shell import CommandError
from rollout.backends.tree import parse_tree
from tests.support import cli
from tests.support.android import REAL_DEVICE, settings, stand_in_only, take_commands
from tests.support.hostile import MALFORMED


@pytest.fixture(scope="module")
def shared(android_sdk):
    with gym.make("rollout/calculator.sum", android=settings()) as env:
        yield env.unwrapped


@pytest.fixture
def env(shared):
    shared.first, _ = shared.reset(seed=0)
    return shared


def error_of(env, action):
    return env.step(action)[0]["last_action_error"]


def test_exit_codes_streams_and_files(env):
    result = env.device.shell("echo out; echo err >&2; exit 3", check=False)
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 3)
    with pytest.raises(CommandError, match="exited with 1"):
        env.device.pull("/no/such/file")
    content = os.urandom(3_000_000)
    env.device.push(content, "/data/local/tmp/a b é")
    assert env.device.pull("/data/local/tmp/a b é") == content


def test_a_correct_sum_earns_its_reward_and_a_wrong_one_does_not(env):
    assert env.step(sums.act(env.first))[1:3] == (1, True)
    obs, _ = env.reset(seed=0)
    assert env.step(sums.act({**obs, "goal": "0 + 0"}))[1:3] == (0, True)


def test_a_command_that_overruns_fails_the_episode_even_if_the_task_ignores_it(env):
    started = time.monotonic()
    with pytest.raises(EpisodeFailure, match=r"no answer in 0\.3 s"):
        env.device.shell("sleep 20", timeout_s=0.3)
    assert time.monotonic() - started < 15
    with pytest.raises(EpisodeFailure, match="device"):
        env.step("noop(0)")


def test_it_reconnects_even_on_a_high_descriptor(env):
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    env.device.disconnect()
    descriptors = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]
    try:
        assert env.device.read("echo back") == "back\n"
    finally:
        for each in descriptors:
            os.close(each)


@stand_in_only
def test_an_input_whose_reply_was_lost_is_not_sent_twice(env):
    device = env.device
    take_commands(device)
    device.shell("touch /data/cut")
    assert device.shell("input tap 1 1; echo REPLY", repeatable=True).stdout == "REPLY\n"
    assert len(take_commands(device)) == 2
    device.shell("touch /data/cut")
    with pytest.raises(EpisodeFailure, match="is lost"):
        device.shell("input tap 1 1; echo REPLY")
    device.fault = None
    assert take_commands(device) == [["input", "tap", "1", "1"]]


@stand_in_only
def test_a_restart_of_the_framework_fails_the_episode(env):
    env.device.shell("echo 777 > /data/framework-pid")
    with pytest.raises(EpisodeFailure, match="system_server has restarted"):
        env.step("noop(0)")


@stand_in_only
def test_text_is_typed_exactly_and_never_becomes_shell(env):
    obs = env.step("open_app('com.android.settings')")[0]
    assert obs["activity"] == "com.android.settings/com.android.settings.Settings"
    for text in ["a'; touch /data/x #", '$(touch /data/x) `id` "100%s" \\ *', ""]:
        obs = env.step(f"fill('1', {text!r})")[0]
        assert (parse_tree(obs["axtree_txt"])[1].value, obs["last_action_error"]) == (text, "")
    assert "cannot be typed" in error_of(env, "fill('1', 'a\\x00')")
    assert "The field holds" in error_of(env, f"fill('1', '{'x' * 70}')")
    assert "not a package" in error_of(env, "open_app('a; touch /data/x')")
    assert "Unknown key" in error_of(env, "keyboard_press('Enter; touch /data/x')")
    assert "Unknown action" in error_of(env, "shell('touch /data/x')")
    assert env.device.shell("test -e /data/x", check=False).exit_code == 1


@stand_in_only
def test_each_action_sends_its_input(env):
    for action, sent in {
        "click('3')": "tap 180 600",
        "long_press('3')": "swipe 180 600 180 600 800",
        "tap(5, 6.4)": "tap 5 6",
        "swipe(1, 2, 3, 4)": "swipe 1 2 3 4 300",
        "scroll(0, 5000)": "swipe 540 1200 540 0 400",
        "keyboard_type('a b')": "text a%sb",
        "keyboard_press('Backspace')": "keyevent KEYCODE_DEL",
        "go_back()": "keyevent KEYCODE_BACK",
        "go_home()": "keyevent KEYCODE_HOME",
    }.items():
        take_commands(env.device)
        assert error_of(env, action) == ""
        assert [" ".join(x[1:]) for x in take_commands(env.device) if x[0] == "input"] == [sent]
    assert "off the screen" in error_of(env, "tap(5000, 1)")
    assert "No app" in error_of(env, "open_app('com.nothing')")


def test_doctor_plays_an_episode_and_writes_its_result(shared, tmp_path):
    shared.close()
    device = f"android.devices=[{REAL_DEVICE}]" if REAL_DEVICE else "android.avd=pixel"
    done = cli("doctor", device, f"output={tmp_path}")
    timed = [line for line in done.stdout.splitlines() if line.startswith("ok") and " ms " in line]
    assert (done.returncode, len(timed)) == (0, 27), done.stdout + done.stderr
    assert timed[-1] in (tmp_path / "doctor.txt").read_text()


def test_no_action_is_more_than_an_action_error(env):
    endless = [f"keyboard_type('{'a' * 100_000}')", "swipe(1, 1, 9, 9, 1e7)", "noop(1e300)"]
    for action in [*MALFORMED, *endless, "tap(1e7, -1)", "keyboard_press('Power')"]:
        assert error_of(env, action)


def test_a_push_that_the_device_refuses_names_the_path_and_costs_no_relaunch(env):
    for content in (b"x", os.urandom(3_000_000)):
        with pytest.raises(CommandError, match=r"/proc/mine cannot be written: \w"):
            env.device.push(content, "/proc/mine")
        assert env.device.read("echo well") == "well\n"


@stand_in_only
def test_the_console_takes_one_line_and_a_refusal_is_named(env):
    with pytest.raises(CommandError, match="did not take `no such`"):
        env.device.console("no such")
    with pytest.raises(ValueError, match="line break"):
        env.device.console("sms send 1 a\nkill")
