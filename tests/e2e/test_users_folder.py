"""The product as users meet it: from their own folder, on an embedded Ray."""

import subprocess
import sys

import pandas as pd
import pytest

from tests.support import cli

pytestmark = pytest.mark.usefixtures("chromium")
TASK = """
from rollout import AbstractBrowserTask, register_task

class Mine(AbstractBrowserTask):
    def setup(self, page):
        page.set_content("<button onclick='document.title = 1'>Go</button>")
        return "Click the button.", {}

    def validate(self, page, chat_messages):
        return float(page.title() == "1"), True, "", {"bonus": 2}

register_task("mine", Mine)
"""
SCRIPT = """
import psutil, rollout

class Bonus(rollout.AbstractReward, discriminator="bonus"):
    config: "Bonus.ConfigSchema"

    class ConfigSchema(rollout.AbstractReward.ConfigSchema):
        type: str = "bonus"
        times: int

    def calculate(self, state, last_action_response):
        return self.config.times * state["info"]["bonus"]

def act(obs):
    return "click('3')"

rewards = [{"type": "task"}, {"type": "bonus", "options": {"times": 5}}]
config = {"tasks": "mine", "seeds": 1, "policy": {"target": act}, "reward_function": {"reward_components": rewards}}
for episode in rollout.run(config):
    print("reward", episode.total_reward)
    tree = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = {c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in {p.pid for p in tree}}
    print("listening", sorted({ip.removeprefix("::ffff:") for ip in listening} - {"::1"}))
    print("usage reporter", any("UsageStatsHead" in " ".join(p.cmdline()) for p in tree if p.status() != "zombie"))
"""


def test_a_tasks_package_of_the_users_own(tmp_path):
    folder = tmp_path / "mon projet é"
    (folder / "tasks").mkdir(parents=True)
    (folder / "tasks/__init__.py").write_text(TASK)
    done = cli("run", "imports=[tasks]", "tasks=mine", "seeds=2", "output=out", cwd=folder)
    assert done.returncode == 0, done.stderr
    assert "100%" in done.stdout and "\x1b" not in done.stdout
    assert pd.read_parquet(folder / "out/episodes").total_reward.tolist() == [1, 1]


def test_a_script_that_defines_everything_in_main(tmp_path):
    (tmp_path / "script.py").write_text(TASK + SCRIPT)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    expected = ["reward 11.0", "listening ['127.0.0.1']", "usage reporter False"]
    assert done.stdout.splitlines()[-3:] == expected, done.stderr


def test_doctor_plays_an_episode():
    done = cli("doctor")
    assert done.returncode == 0 and "ok   browser episode" in done.stdout
