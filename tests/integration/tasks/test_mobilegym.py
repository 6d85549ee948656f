"""The suite `mobilegym`, on a small checkout with its interface."""

import json
import os
import shutil
import zlib

import gymnasium as gym
import pytest

import rollout
from rollout.cli.prepare import prepare_command
from rollout.config.choices import SuiteChoice
from rollout.suites.mobilegym.build import build
from rollout.suites.mobilegym.task import MobileGymTask
from rollout.tasks.suite import load_suite
from tests.support import need
from tests.support.checkouts import write_checkout

NAMES = ["home.Lamp", "home.Broken", "home.Free"]
LAMP, AWAY, DONE = "tap(150, 150)", "tap(150, 450)", "end_episode('success')"


def entries_of(checkout, **choice):
    return load_suite(
        SuiteChoice(suite="mobilegym", options={"checkout": str(checkout)}, **choice)
    )[0]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = write_checkout(tmp_path_factory.mktemp("mobilegym"), "mobilegym")
    with pytest.raises(rollout.ConfigError, match="rollout prepare mobilegym"):
        entries_of(folder)
    (folder / "npm").write_text("#!/bin/sh\nmkdir -p dist && cp phone.html dist/index.html\n")
    (folder / "npm").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        prepare_command("mobilegym", folder, [])
    return folder


@pytest.fixture(scope="module")
def env(checkout, chromium):
    rollout.register_task(
        "small-phone", lambda seed: MobileGymTask(5, checkout, NAMES[seed], False)
    )
    with gym.make("rollout/small-phone", observation=["screenshot"], max_steps=4) as made:
        yield made


def play(env, *actions):
    env.reset(seed=0)
    return [env.step(each) for each in actions][-1]


def test_tasks_have_their_splits_tags_and_limits_and_one_without_data_is_left_out(checkout):
    (lamp,) = entries_of(checkout, split="test")
    assert (lamp.id, lamp.max_steps, lamp.tags["difficulty"]) == ("mobilegym.home.Lamp", 4, "L1")
    left_out = {each.id: each.left_out for each in entries_of(checkout) if each.left_out}
    assert left_out == {"mobilegym.home.Buy": "the data of shop is missing"}


def test_a_task_is_paid_if_it_is_solved_cleanly_and_the_agent_says_so(env):
    first, _ = env.reset(seed=0)
    assert str(5 ^ zlib.crc32(b"home.Lamp:0")) in first["goal"]
    assert first["screenshot"].shape == (2400, 1080, 3)
    assert play(env, LAMP, DONE)[1] == 1
    assert play(env, DONE)[1] == 0
    assert play(env, LAMP, "open_app('时钟')", DONE)[1] == 0
    assert play(env, LAMP, "open_app('clock')", "go_home()", DONE)[1] == 1
    assert play(env, LAMP, *["noop(0)"] * 3)[1:4] == (0, False, True)


def test_an_agent_cannot_leave_the_phone(env):
    assert "no app" in play(env, "open_app('bank')")[0]["last_action_error"]
    assert play(env, AWAY)[0]["url"].startswith("http://phone.localhost/")
    assert play(env, AWAY, LAMP, DONE)[1] == 1


def test_its_databases_are_kept_only_after_an_episode_that_wrote_to_none(env):
    def was_imported():
        env.reset(seed=0)
        return env.unwrapped.page.evaluate("window.imported")

    env.reset(seed=0)
    assert not was_imported()
    env.unwrapped.page.evaluate(
        "database.transaction('files', 'readwrite').objectStore('files').put('x', 1)"
    )
    assert was_imported()
    env.unwrapped.page.evaluate("document.body.append(document.createElement('iframe'))")
    assert was_imported()
    env.unwrapped.page.reload()
    assert was_imported() and not was_imported()


def test_a_judge_that_raises_is_a_failure_and_so_is_a_task_that_passes_untouched(env):
    env.reset(seed=1)
    with pytest.raises(rollout.EpisodeFailure, match="no such key"):
        env.step(DONE)
    with pytest.raises(rollout.EpisodeFailure, match="passes untouched"):
        env.reset(seed=2)


def test_the_build_asks_the_users_registry_whichever_the_lock_file_names(
    tmp_path, monkeypatch, site, other_site
):
    need(shutil.which("npm"), "npm is not installed")
    package = {"name": "phone", "dependencies": {"part": "1.0.0"}}
    part = {"version": "1.0.0", "resolved": other_site.url("/part/-/part-1.0.0.tgz")}
    lock = {"lockfileVersion": 3, "packages": {"": package, "node_modules/part": part}}
    (tmp_path / "package.json").write_text(json.dumps(package))
    (tmp_path / "package-lock.json").write_text(json.dumps(lock))
    monkeypatch.setenv("npm_config_registry", site.url())
    monkeypatch.setenv("npm_config_cache", str(tmp_path / "cache"))
    with pytest.raises(rollout.ConfigError, match="`npm ci"):  # neither registry has it
        build(tmp_path)
    assert "/part/-/part-1.0.0.tgz" in site.requests and not other_site.requests
