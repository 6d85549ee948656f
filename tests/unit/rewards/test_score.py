"""`rollout score`, `validate_end` and step limits. The actors are threads."""

import json
import shutil

import pandas as pd
import pytest

import rollout
from rollout.cli.stored.replay import replay_command
from rollout.cli.stored.score import score_command
from tests.support import ROOT
from tests.support.scoring import assert_scores_alike, rewards
from tests.support.simulated import SETTINGS, Touchy, Waiting, click, err_every_other_time

pytestmark = pytest.mark.usefixtures("cluster")
TASK, PENALTY = {"type": "task"}, {"type": "action-penalty", "weight": 0.1}
TERMINAL = {"type": "screen-text", "options": {"text": "focused", "terminal": True}}


class JudgedAtTheEnd(Waiting):
    endings = []

    def validate_end(self, screen, chat_messages, ending):
        self.endings.append(ending)
        return float(screen.clicked == ["1"]), {"clicked": len(screen.clicked)}


class Brief(rollout.Suite, name="test-brief"):
    def __init__(self):
        arguments = {"backend": "simulated", "splits": "train", "max_episode_steps": 2}
        self.add_task("brief", Waiting, {"length": 9}, **arguments)


rollout.register_task("test.judged-at-end", JudgedAtTheEnd, backend="simulated")


def run(folder, task="test.simulated", components=(TASK,), target=click, **more):
    config = {"tasks": [{"id": task, "kwargs": {"length": more.pop("length", 3)}}], "seeds": 1}
    config |= {"policy": {"target": target}, "output": folder, **rewards(*components)}
    return list(rollout.run(SETTINGS | config | more))


def score(source, output, *components):
    assert score_command(str(source), [rewards(*components), f"output={output}"]) == 0
    return pd.read_parquet(output / "episodes")


def test_new_rewards_are_stored_in_a_whole_run_folder(tmp_path):
    played = run(tmp_path / "run", "test.touchy", target=err_every_other_time, seeds=12, length=1)
    for _ in range(2):  # the second time finds them there
        scored = score(tmp_path / "run", tmp_path / "new", TASK, PENALTY)
    expected = {x.episode_id: x.total_reward and 0.9 for x in played}
    assert len(scored) == 12 and set(expected.values()) == {None, 0.9}
    totals = scored.set_index("episode_id").total_reward
    assert {key: None if pd.isna(x) else x for key, x in totals.items()} == expected
    broken = (pd.read_parquet(tmp_path / name / "attempts") for name in ("run", "new"))
    assert len({tuple(sorted(zip(x.episode_id, x.action, strict=True))) for x in broken}) == 1


def test_a_terminal_reward_can_be_added_and_taken_away(tmp_path):
    run(tmp_path / "run", components=[TASK, TERMINAL | {"options": {"text": "never"}}])
    (ended,) = score(tmp_path / "run", tmp_path / "a", TERMINAL).itertuples()
    assert (ended.steps, ended.stop_reason, ended.success) == (1, "terminal_reward", True)
    (cut,) = score(tmp_path / "a", tmp_path / "b", PENALTY).itertuples()
    assert (cut.status, cut.success, cut.total_reward) == ("truncated", False, -0.1)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_an_older_folder_is_scored_or_names_what_it_lacks(name, tmp_path):
    old = shutil.copytree(ROOT / "tests/data" / name, tmp_path / "old")
    before = pd.read_parquet(old / "episodes").dropna(subset="total_reward")
    scored = score(old, tmp_path / "new", TASK, PENALTY).dropna(subset="total_reward")
    assert sorted(scored.total_reward) == pytest.approx(sorted(1 - 0.1 * before.steps))
    assert scored.success.all()
    lacking = "'screen-text' reads `screen_text`; 'elapsed-time' reads `elapsed_time`"
    with pytest.raises(rollout.ConfigError, match=lacking):
        score(old, tmp_path / "none", TASK, TERMINAL, {"type": "elapsed-time"})
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("info", "path"),
    [
        ({"token": "abc"}, "info.token"),
        ({"link": "https://a.test/?token=abc"}, "info.link"),
        ({"count": 1, "page": "x" * 2**20}, "info.count"),
        ({}, "observation.activity"),
    ],
)
def test_what_was_not_stored_is_not_taken_for_absent(tmp_path, monkeypatch, info, path):
    monkeypatch.setattr(Waiting, "validate", lambda *given: (0, True, "", info))
    run(tmp_path / "run", "test.judged-at-end")
    reading = {"type": "state-value", "options": {"path": path, "equals": "abc", "default": 0}}
    with pytest.raises(rollout.ConfigError, match=f"'state-value' reads `{path.split('.')[1]}`"):
        score(tmp_path / "run", tmp_path / "new", reading)


def test_validate_end_still_pays_if_its_terminal_reward_no_longer_holds(tmp_path):
    run(tmp_path / "run", "test.judged-at-end", [TASK, TERMINAL])
    never = TERMINAL | {"options": {"text": "never", "terminal": True}}
    (episode,) = score(tmp_path / "run", tmp_path / "new", TASK, never).itertuples()
    assert (episode.total_reward, episode.success) == (1, True)


@pytest.mark.parametrize(
    ("action", "more", "reason", "answer"),
    [
        ("click('1')", {"length": 1}, "task_done", None),
        ("click('1')", {"max_steps": 1}, "max_steps", None),
        ("click('1') end_episode('success', '42')", {}, "agent_done", "42"),
        ("click('1') report_infeasible('no')", {}, "infeasible", None),
        ("click('1')", {"components": [TASK, TERMINAL | {"weight": 0}]}, "terminal_reward", None),
    ],
)
def test_validate_end_is_asked_once_however_it_ends(tmp_path, action, more, reason, answer):
    JudgedAtTheEnd.endings.clear()
    folder, seeds = tmp_path / "run", [1]  # whose own `validate` does not pay for that click
    (episode,) = run(folder, "test.judged-at-end", target=lambda obs: action, seeds=seeds, **more)
    assert JudgedAtTheEnd.endings == [rollout.Ending(reason, answer)]
    assert (episode.total_reward, episode.success, episode.stop_reason) == (1, True, reason)
    assert json.loads(episode.task_info) == {"clicked": 1}
    assert_scores_alike(folder)


def test_a_replay_shows_and_stores_the_verdicts_of_a_mended_task(tmp_path, monkeypatch, capsys):
    (before,) = run(tmp_path / "run", seeds=[1], length=1)
    monkeypatch.setattr(Waiting, "validate", lambda *given: (1, True, "", {}))
    assert replay_command(str(tmp_path / "run"), [], None, None, 0) == 1
    assert "the reward of the task was 0.0, is 1.0" in capsys.readouterr().out
    assert replay_command(str(tmp_path / "run"), [f"output={tmp_path}/new"], None, None, 0) == 0
    (now,) = pd.read_parquet(tmp_path / "new/episodes").itertuples()
    assert (before.success, now.success, now.total_reward, len(now.failures)) == (False, True, 1, 0)


def test_a_suites_task_has_its_own_limit_and_its_split_and_timings_are_stored(tmp_path):
    run(tmp_path, tasks=[{"suite": "test-brief"}])
    (episode,) = pd.read_parquet(tmp_path / "episodes").itertuples()
    assert (episode.steps, episode.stop_reason) == (2, "max_steps")
    assert dict(episode.tags) == {"split": "train"} and episode.queue_s >= 0
    phases = dict(pd.read_parquet(tmp_path / "steps").timings[0])
    assert set(phases) == {"queue", "model", "act", "settle", "observe", "validate", "reward"}


def test_a_stored_replay_scores_the_episodes_that_the_task_broke_on(tmp_path, monkeypatch):
    (before,) = run(tmp_path / "run", "test.touchy", seeds=[1], length=1)
    monkeypatch.setattr(Touchy, "validate", Waiting.validate)
    assert replay_command(str(tmp_path / "run"), [f"output={tmp_path}/new"], None, None, 0) == 0
    (now,) = pd.read_parquet(tmp_path / "new/episodes").itertuples()
    assert before.broke_environment and (now.stop_reason, now.total_reward) == ("task_done", 0)
