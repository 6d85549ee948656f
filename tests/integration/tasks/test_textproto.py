"""Task files and emulators' life cycle, on the stand-in."""

import contextlib
import os
import subprocess
import threading
from pathlib import Path

import gymnasium as gym
import psutil
import pytest

from rollout import ConfigError, EpisodeFailure, register_android_task
from tests.support import eventually, is_running
from tests.support.android import install_sdk, stand_in_only, take_commands
from tests.support.tasks import own_processes

pytestmark = [stand_in_only, pytest.mark.usefixtures("android_sdk")]
CALCULATOR = "com.google.android.calculator/com.android.calculator2.Calculator"
START = f'reset_steps {{ adb_request {{ start_activity {{ full_activity: "{CALCULATOR}" }} }} }}'


@pytest.fixture
def make(tmp_path, request):
    with contextlib.ExitStack() as stack:

        def make_env(text, observation=(), **arguments):
            (tmp_path / "t.textproto").write_text(text)
            task_id = register_android_task(tmp_path / "t.textproto", id=tmp_path.name)
            env = gym.make(f"rollout/{task_id}", observation=list(observation), **arguments)
            return stack.enter_context(env).unwrapped

        yield make_env


REQUESTS = {
    'install_apk { filesystem { path: "my app.apk" } }': "pm install -r -t -g /data/local/tmp/rollout.apk",
    'start_activity { full_activity: "com.android.settings/.Settings$Wifi" force_stop: true '
    'extra_args: ["--es", \'"A B"\', \'"{\\\\"c\\\\":1}"\'] }': 'am start -S -W -n com.android.settings/.Settings$Wifi --es A B {"c":1}',
    'start_screen_pinning { full_activity: "com.android.settings/.Settings$Wifi" }': "am stack list|am task lock 7",
    'force_stop { package_name: "a.b" }': "am force-stop a.b",
    "tap { x: 1 y: 2 }": "input tap 1 2",
    "press_button { button: ENTER }": "input keyevent KEYCODE_ENTER",
    'uninstall_package { package_name: "my.app" }': "pm list packages|pm uninstall my.app",
    "get_current_activity {}": "dumpsys activity activities",
    "get_orientation {}": "dumpsys input",
    'push { content: "x" path: "/sdcard/x" }': "",
    'pull { path: "/sdcard/x" }': "",
    'input_text { text: "a%sb;c" }': "input text a%sb;c",
    'settings { name_space: GLOBAL delete_key { key: "k" } }': "settings delete global k",
    'generic { args: ["shell", "input", "tap 3", "4"] }': "input tap 3 4",
    'package_manager { grant { package_name: "p" permissions: ["a", "b"] } }': "pm grant p a|pm grant p b",
    'dumpsys { service: "s" args: "a" timeout_ms: 5 priority: HIGH proto: true }': "dumpsys -T 5 --priority HIGH s a --proto",
    'send_broadcast { action: "a" component: "p/.R" }': "am broadcast -a a -n p/.R",
}


def test_all_17_requests_and_setup_runs_once(make, tmp_path):
    from android_env.proto.adb_pb2 import AdbRequest

    assert {each.split()[0] for each in REQUESTS} == {
        x.name for x in AdbRequest.DESCRIPTOR.oneofs[0].fields
    }
    (tmp_path / "my app.apk").write_text("apk my.app\n")
    env = make("\n".join(f"setup_steps {{ adb_request {{ {each} }} }}" for each in REQUESTS))
    env.reset()
    expected = [line for each in REQUESTS.values() for line in each.split("|") if line]
    sent = [" ".join(each) for each in take_commands(env.device)]
    assert sent[sent.index(expected[0]) :][: len(expected)] == expected
    assert {"logcat -G 2M", "settings put system screen_off_timeout 2147483647"} < set(sent)
    env.reset()
    env.step("noop(0)")
    assert {each[0] for each in take_commands(env.device)} == {"logcat", "dumpsys"}


def test_a_step_that_never_succeeds_fails_the_episode(make):
    env = make(
        """reset_steps { sleep { time_sec: 0.01 } } reset_steps { success_condition {
          check_install { package_name: "absent" timeout_sec: 0.1 } num_retries: 4 } }"""
    )
    with pytest.raises(EpisodeFailure, match="step 2 of reset_steps failed 4 times: absent is not"):
        env.reset()


def test_log_rewards_are_paid_once_and_not_for_the_reset(make):
    rules = """log_parsing_config { filters: "Calculator:I" log_regexps {
        reward: "result: (.*)" episode_end: "result" reward_event { event: "key 1" reward: 0.25 } } }"""
    components = [
        {"type": "task"},
        {"type": "log-event", "options": {"pattern": "^key", "reward": 10}},
    ]
    env = make(START + rules, reward_function={"reward_components": components})
    env.reset()
    env.device.shell("log -t Other 'result: 99'")
    assert env.step("tap(400, 500) tap(400, 500)")[1:3] == (20.5, False)
    assert env.step("noop(0)")[1:3] == (0, False)
    _, reward, terminated, _, info = env.step("tap(900, 1900)")
    assert (reward, terminated, info["success"]) == (11, True, True)


def test_limits_and_leaving_the_screen_truncate(make):
    screen = f'expected_app_screen {{ activity: "{CALCULATOR}" view_hierarchy_path: ["Decor", ".*Pad"] }}'
    env = make(f"{START} {screen} max_num_steps: 5 max_episode_sec: 4")
    back = "open_app('com.google.android.calculator')"
    for actions, cause in [
        (["go_home()"] * 3, "left"),
        (["go_home()", "noop(0)", back, "go_home()", "noop(0)"], "max_episode_steps"),
        (["noop(4100)"], "max_episode_sec"),
    ]:
        env.reset()
        *earlier, last = [env.step(action) for action in actions]
        assert not any(each[3] for each in earlier) and last[3] and cause in last[4]["truncation"]


def test_a_snapshot_undoes_the_episode_and_keeps_the_setup(make):
    env = make(
        START.replace("reset_steps", "setup_steps"),
        ["axtree", "screenshot"],
        android={"reset": "snapshot"},
    )
    first, _ = env.reset()
    assert first["screenshot"].shape == (2400, 1080, 3) and first["screenshot"][0, 0].tolist() == [
        10,
        20,
        30,
    ]
    assert env.step("click('5')")[0]["axtree_txt"] != first["axtree_txt"]
    assert env.reset()[0]["axtree_txt"] == first["axtree_txt"]


def test_a_snapshot_that_was_skipped_is_noticed(make):
    with pytest.raises(EpisodeFailure, match="did not save a snapshot"):
        make(START, android={"reset": "snapshot", "emulator_args": ["-skip-snapshots"]}).reset()


def test_a_boot_waits_for_the_user_and_the_launcher(make):
    env = make(START, android={"emulator_args": ["-slow-unlock"]})
    env.reset()
    assert env.device.read("cat /data/locked /data/no-launcher") == ""


def test_the_sdk_has_to_be_whole(make, tmp_path):
    install_sdk(tmp_path)
    (tmp_path / "sdk/emulator/source.properties").write_text("Pkg.Revision=32.1.15\n")
    with pytest.raises(ConfigError, match="has no platforms/"):
        make(START, android={"sdk": str(tmp_path / "sdk")}).reset()
    (tmp_path / "sdk/platform-tools").rmdir()
    with pytest.raises(ConfigError, match="sdkmanager platform-tools"):
        make(START, android={"sdk": str(tmp_path / "sdk")}).reset()


def test_emulators_start_together_on_a_new_avd_and_leave_nothing(make, tmp_path, monkeypatch):
    monkeypatch.setenv("ANDROID_AVD_HOME", install_sdk(tmp_path)["ANDROID_AVD_HOME"])
    monkeypatch.setenv("ANDROID_HOME", "/another/sdk")
    gone, avd = subprocess.Popen(["true"]), tmp_path / "avd/pixel.avd"
    gone.wait()
    (avd / "hardware-qemu.ini.lock").write_text(str(gone.pid))
    (avd / "userdata-qemu.img").unlink()
    envs = [make(START, android={"sdk": str(tmp_path / "sdk")}) for _ in range(3)]
    starts = [threading.Thread(target=env.reset) for env in envs]
    for action in ("start", "join"):
        for thread in starts:
            getattr(thread, action)()
    assert len({env.device.address for env in envs}) == 3
    assert (avd / "launches").read_text().split() == ["writable", *["read-only"] * 3]
    emulators = own_processes("emulator.py")
    processes = [each for one in emulators for each in (one, *one.children(recursive=True))]
    folders = [Path(one.environ()["TMPDIR"]) for one in emulators]
    for env in envs:
        env.close()
    assert len(emulators) == 3 and eventually(lambda: not any(map(is_running, processes)))
    assert not any(folder.exists() for folder in folders)


def test_a_boot_has_a_deadline(make):
    with pytest.raises(EpisodeFailure, match="did not boot in 2 s"):
        make(START, android={"boot_s": 2, "emulator_args": ["-never-boot"]}).reset()
    assert not own_processes("emulator.py")


def test_a_running_device_has_one_owner(make, tmp_path):
    command = [
        f"{os.environ['ANDROID_HOME']}/emulator/emulator",
        "-avd",
        "pixel",
        "-ports",
        "5700,5701",
    ]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    running = psutil.Popen(
        [*command, "-no-window", "-read-only"], env=environment, start_new_session=True
    )
    try:
        first = make(START, android={"devices": ["127.0.0.1:5703", "localhost:5701"]})
        second = make(START, android={"devices": ["127.0.0.1:5701"], "boot_s": 1})
        first.reset()
        with pytest.raises(EpisodeFailure, match="another owner"):
            second.reset()
        first.close()
        assert second.reset()[0]["activity"] == CALCULATOR
    finally:
        os.killpg(running.pid, 9)
        running.wait()
