"""The suite `android-world`, on a small checkout with its interface, and the real adbd."""

import hashlib
import os
import random
from pathlib import Path

import gymnasium as gym
import pytest

import rollout
from rollout.cli.prepare import prepare_command
from rollout.config.choices import SuiteChoice
from rollout.config.schema import RunConfig
from rollout.suites.android_world.apps import set_up_apps
from rollout.suites.android_world.task import AndroidWorldTask
from rollout.tasks.suite import load_suite
from tests.support.android import stand_in_only
from tests.support.checkouts import write_checkout

pytestmark = stand_in_only
NAMES, DONE = ["WriteNote", "ReadText", "Search"], "end_episode('success')"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return write_checkout(tmp_path_factory.mktemp("world"), "android_world")


@pytest.fixture(scope="module")
def env(checkout, android_sdk):
    def make(seed):
        return AndroidWorldTask(30, checkout, NAMES[seed], ["notes", "settings"])

    rollout.register_task("small-world", make, backend="android")
    with gym.make("rollout/small-world", observation=["axtree"], max_steps=3).unwrapped as made:
        with pytest.raises(rollout.ConfigError) as refusal:
            made.reset(seed=0)
        made.refusal = str(refusal.value)
        with pytest.MonkeyPatch.context() as patch:  # the stand-in keeps nothing between boots
            patch.setattr(AndroidWorldTask, "install", lambda _, x: set_up_apps(x, checkout))
            made.reset(seed=0)
        yield made


def test_tasks_have_their_limits_and_tags_and_each_checks_the_apps_of_all_chosen(checkout):
    def chosen(**choice):
        options = {"checkout": str(checkout)}
        return load_suite(SuiteChoice(suite="android-world", options=options, **choice))[0]

    (note,) = chosen(where={"difficulty": "easy"})
    assert (note.id, note.max_steps) == ("android-world.WriteNote", 3)
    assert note.frozen_kwargs["apps"] == ["notes"] and note.tags["skills"] == "data_entry"
    assert [each.frozen_kwargs["apps"] for each in chosen()] == [["notes", "settings"]] * 3


def test_a_device_without_the_apps_is_refused_with_the_mend(env):
    for part in ("notes (org.small.editor) is not", "settings has no snapshot", "rollout prepare"):
        assert part in env.refusal


def test_a_seed_gives_its_own_runners_goal_and_leaves_the_callers_draws_alone(env):
    own_seed = int(hashlib.sha256(b"30_WriteNote_0").hexdigest(), 16) % 2**32
    before = random.getstate()
    goal = env.reset(seed=0)[0]["goal"]
    assert random.getstate() == before
    numbers = [random.Random(own_seed).randrange(end) for end in (10**6, 100)]
    assert goal == "{} {}".format(*numbers) and "Oct 15 15:34" in env.device.read("date")


def test_a_true_goal_is_paid_only_if_the_agent_says_that_it_is_done(env):
    for actions, reward in (([DONE], 1), (["noop(0)"] * 3, 0)):
        env.device.push(env.reset(seed=0)[0]["goal"].encode(), "/sdcard/note")
        assert [env.step(each)[1] for each in actions][-1] == reward
    env.reset(seed=0)
    assert env.step(DONE)[1] == 0  # the note has been torn down


def test_a_text_comes_through_the_console_and_the_last_answer_counts(env):
    for answers, reward in (("87", 1), ("78", 0)):
        env.reset(seed=1)
        assert [env.step(f"send_msg_to_user('{each}')")[1] for each in answers] == [0, 0]
        assert env.step(DONE)[1] == reward
    assert "555 It is 7" in env.device.read("cat /data/inbox")


def test_apps_open_by_its_names_and_a_judge_reads_the_screen(env):
    env.reset(seed=2)
    assert env.step("open_app('notes')")[0]["activity"].startswith("org.small.editor/")
    env.device.type_text("hi")
    assert env.step(DONE)[1] == 1


def test_a_judge_that_cannot_read_the_screen_gives_no_score(env):
    env.reset(seed=2)
    env.device.shell("touch /data/no-tree")
    with pytest.raises(rollout.EpisodeFailure, match="the judge got no UI tree"):
        env.step(DONE)


def test_its_limits_replace_the_defaults_but_not_those_of_other_tasks():
    config = RunConfig(tasks=[suite := {"suite": "android-world"}])
    assert (config.max_steps, config.limits.episode_s) == (None, 3600)
    with pytest.raises(ValueError, match="Set max_steps"):
        RunConfig(tasks=[suite, "miniwob.click-test"])


def test_prepare_boots_the_avd_so_that_it_is_written(checkout, android_sdk, capsys):
    prepare_command("android-world", checkout, [])
    launches = Path(os.environ["ANDROID_AVD_HOME"], "pixel.avd/launches").read_text().split()
    assert launches[-1] == "writable" and "has every app" in capsys.readouterr().out
