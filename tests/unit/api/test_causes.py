"""What follows a break, by its cause, for runs, groups and sessions. The actors are threads."""

import contextlib
import errno
import itertools
import json
import re
import time

import duckdb
import pandas as pd
import pytest

import rollout
from rollout.cli.run import run_command
from rollout.cli.stored.export import export_command
from rollout.core.errors import Cause, FailureKind
from rollout.store.files.location import Location
from tests.support.model_server import ModelServer
from tests.support.simulated import SETTINGS, Simulated, Touchy, actors, click, err_every_other_time

pytestmark = pytest.mark.usefixtures("cluster")
TASK = "test.touchy"
WRONG = {"bid": "2"}  # for seed 0


def config(target=click, options=None, **task):
    policy = {"target": target, "options": options or {}}
    tasks = [{"id": TASK, "kwargs": task}]
    return {**SETTINGS, "tasks": tasks, "policy": policy, "seeds": 1, "output": None}


def raise_at(monkeypatch, calls, error):
    """Makes these calls of `validate` raise, counted over all attempts and diagnoses."""
    count, validate = itertools.count(), Touchy.validate

    def flaky(self, *arguments):
        if next(count) in calls:
            raise error
        return validate(self, *arguments)

    monkeypatch.setattr(Touchy, "validate", flaky)


def test_a_wrong_answer_that_raises_gets_no_second_draw(tmp_path, capsys):
    draws = []
    settings = config(lambda obs: draws.append(obs) or err_every_other_time(obs))
    assert run_command([settings | {"seeds": 200, "output": tmp_path}]) == 1
    stored = pd.read_parquet(tmp_path / "episodes")
    assert len(draws) == 200 and set(stored.attempts) == {1}
    assert stored.success.mean() == 0.5
    broke = stored[stored.total_reward.isna()]
    assert set(broke.stop_reason) == {"broke_environment"} and set(broke.status) == {"failed"}
    shown = capsys.readouterr().out
    assert f" {stored.success.mean():.0%} " in shown
    assert f"{len(broke)} broke their environment" in shown


def test_a_break_can_be_traced_from_the_folder(tmp_path):
    (episode,) = rollout.run(config(options=WRONG, length=2), f"output={tmp_path}")
    ((failure,),) = pd.read_parquet(tmp_path / "episodes").failures
    assert failure["cause"] == "episode"
    assert 'raise KeyError("a wrong answer")' in failure["traceback"]
    query = f"select attempt, step, action, reward, task_info from '{tmp_path}/attempts/*.parquet'"
    assert duckdb.sql(query).fetchall() == [
        (1, 0, "click('2')", 0, '{"clicks": 1}'),
        (1, 1, "click('2')", None, None),
    ]
    assert pd.read_parquet(tmp_path / "steps").empty
    log = (tmp_path / "run.log").read_text()
    assert f"[{episode.episode_id}] KeyError: 'a wrong answer'" in log
    assert "[driver] test.touchy seed 0, attempt 1" in log
    assert "raise KeyError" in (tmp_path / "report.html").read_text()


def test_the_tasks_info_and_the_stop_reason_are_kept(tmp_path):
    list(rollout.run(config(), f"output={tmp_path}"))
    (row,) = pd.read_parquet(tmp_path / "episodes").itertuples()
    assert json.loads(row.task_info) == {"wanted": "ONE", "api_key": "<hidden>", "clicks": 1}
    assert row.stop_reason == "task_done"


@pytest.mark.parametrize(
    ("action", "overrides", "reason", "status"),
    [
        ("noop(0)", ["max_steps=2"], "max_steps", "truncated"),
        ("noop(200)", ["limits.episode_s=0.3"], "time_limit", "truncated"),
        ("report_infeasible('no')", [], "infeasible", "terminated"),
        (
            "noop(0)",
            [
                "reward_function.reward_components=[{type: url-match, options: {pattern: sim, reward: 0, terminal: true}}]"
            ],
            "terminal_reward",
            "terminated",
        ),
    ],
)
def test_each_way_to_stop_is_scored(action, overrides, reason, status):
    (episode,) = rollout.run(config(lambda obs: action), *overrides)
    assert (episode.stop_reason, episode.status, episode.total_reward) == (reason, status, 0)


def test_slow_thinking_is_scored_unless_one_call_passes_its_timeout():
    settings = config(lambda obs: time.sleep(0.2) or "noop(0)")
    (episode,) = rollout.run(settings, "limits.episode_s=0.1")
    assert (episode.stop_reason, episode.total_reward, len(episode.steps)) == ("time_limit", 0, 1)
    (episode,) = rollout.run(settings, "policy.timeout_s=0.1", "limits.retries=0")
    assert "policy.timeout_s" in episode.failure


def test_a_session_is_truncated_by_the_clock_too():
    with rollout.Pool(config(), "limits.episode_s=0.1") as pool, pool.session(TASK) as session:
        session.reset(0)
        time.sleep(0.15)
        *_, truncated, info = session.step("noop(0)")
    assert truncated and info["stop_reason"] == "time_limit"


def test_broken_reward_is_the_whole_episodes(tmp_path):
    penalty = "reward_function.reward_components=[{type: action-penalty}]"
    settings = config(options=WRONG, length=3), "limits.broken_reward=-5", penalty
    (episode,) = rollout.run(*settings, f"output={tmp_path}")
    assert (episode.total_reward, episode.success, episode.broke_environment) == (-5, False, True)
    assert pd.read_parquet(tmp_path / "steps").reward.dropna().tolist() == [-1, -1, -3]
    with pytest.raises(rollout.ConfigError, match="broken_reward was -5"):
        list(rollout.run(*settings, f"output={tmp_path}", "limits.broken_reward=0"))


def test_a_break_that_does_not_come_again_starts_afresh(monkeypatch):
    raise_at(monkeypatch, {0}, OSError("a hiccup"))
    (episode,) = rollout.run(config())
    assert (episode.total_reward, episode.attempts) == (1, 2)
    assert [(x.cause, len(x.steps)) for x in episode.failures] == [("machine", 1)]


def test_on_pages_that_differ_it_fails_with_no_new_draw_and_is_counted(monkeypatch, capsys):
    raise_at(monkeypatch, {0}, OSError("a hiccup"))
    assert run_command([config(changes=True) | {"seeds": [0, 2]}]) == 1
    shown = capsys.readouterr().out
    assert "100% (50.0% of all)" in shown and "1 broke for a cause that could not be told" in shown


def test_pages_that_differ_do_not_excuse_a_break_that_comes_again():
    (episode,) = rollout.run(config(options=WRONG, changes=True))
    assert episode.broke_environment


LOST = rollout.EpisodeFailure(FailureKind.SITE, "down", Cause.MACHINE)


def test_a_fault_of_the_machine_needs_no_diagnosis(monkeypatch):
    raise_at(monkeypatch, {0}, LOST)
    (episode,) = rollout.run(config(changes=True))
    assert (episode.total_reward, episode.attempts) == (1, 2)


@pytest.mark.parametrize(
    ("lost", "reason"), [({1, 2}, "broke_environment"), ({1, 2, 3}, "unknown_fault")]
)
def test_a_fault_during_the_diagnosis_is_no_new_draw(monkeypatch, lost, reason):
    raise_at(monkeypatch, lost, LOST)
    (episode,) = rollout.run(config(options=WRONG))
    assert (episode.stop_reason, episode.attempts) == (reason, 1)


def test_a_break_in_teardown_leaves_the_score_and_a_warm_actor(monkeypatch):
    monkeypatch.setattr(Simulated, "finish", lambda self: 1 / 0)
    episodes = list(rollout.run(config(), "seeds=[0,2]", actors(1)))
    assert [(x.total_reward, x.attempts, len(x.failures)) for x in episodes] == [(1, 1, 1)] * 2
    with rollout.Pool(config(), actors(1)) as pool, pool.session(TASK) as session:
        for _ in range(2):
            session.reset(0)
            assert session.step("click('1')")[1] == 1


#: The advantages of one success and two failures.
RANKS = [2**0.5, -(0.5**0.5), -(0.5**0.5)]


def test_a_groups_broken_member_has_its_steps_and_the_worst_advantage(tmp_path):
    answers = itertools.cycle(["click('1')", "click('2')", "noop(0)"])

    def act(obs):
        return next(answers)

    with rollout.Pool(config(act), actors(1), "max_steps=1") as pool:
        group = pool.submit(TASK, 0, 3).result(10)
    by_action = dict(
        zip((x.steps[0].action for x in group.episodes), group.advantages, strict=True)
    )
    assert by_action == pytest.approx(
        dict(zip(["click('1')", "click('2')", "noop(0)"], RANKS, strict=True))
    )


@pytest.mark.parametrize("paid", [None, -2])
def test_a_session_is_told_the_cause(paid):
    with rollout.Pool(config(), {"limits": {"broken_reward": paid}}, actors(1)) as pool:
        session = pool.session(TASK)
        session.reset(0)
        with contextlib.nullcontext() if paid else pytest.raises(rollout.EpisodeFailure) as raised:
            _, reward, terminated, _, info = session.step("click('2')")
        if paid:
            assert (reward, terminated, info["stop_reason"]) == (-2, True, "broke_environment")
        else:
            assert raised.value.cause == "episode"
        assert session.episode.broke_environment and session.episode.total_reward == paid
        session.reset(0)
        assert session.step("click('1')")[1] == 1


def test_secrets_in_an_error_are_not_stored(tmp_path, monkeypatch):
    secret = "hunter" + "2"
    quoted = (
        f"GET https://me:{secret}@host/?api_key={secret}&page=2 with {{'PGPASSWORD': '{secret}'}}"
        f"\n  - authorization: Bearer {secret}\n  - cookie: a=1; b={secret}"
    )
    raise_at(monkeypatch, {0, 1}, OSError(quoted))
    (episode,) = rollout.run(config(), f"output={tmp_path}")
    assert "https://host/?api_key=<hidden>&page=2" in episode.failure
    kept = pd.read_parquet(tmp_path / "episodes").to_json(date_format="iso")
    for text in (kept, *((tmp_path / name).read_text() for name in ("run.log", "report.html"))):
        assert "page=2" in text and secret not in text


def test_a_full_disk_leaves_a_table_of_what_was_stored(tmp_path, monkeypatch, capsys):
    write = Location.write

    def one_part_only(self, name, content):
        if self.names("episodes"):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(self, name, content)

    monkeypatch.setattr(Location, "write", one_part_only)
    settings = {**SETTINGS, "seeds": 5000, "policy": "random", "output": tmp_path}
    assert run_command([settings, "limits.commit_s=0.05"]) == 1
    shown = capsys.readouterr().out
    assert re.search(r"^ *all +(\d+)", shown, re.M)[1] == str(
        len(pd.read_parquet(tmp_path / "episodes"))
    )
    assert "No space left" in shown and "with report.html" not in shown


def test_an_export_gives_a_broken_episode_the_worst_advantage(tmp_path):
    replies = ["click('1')", "click('2')", "noop(0)"]
    with ModelServer(*replies) as server:
        settings = config() | {"policy": server.policy, "group_size": 3, "output": tmp_path}
        list(rollout.run(settings, actors(1), "max_steps=1"))
    export_command(str(tmp_path), "tokens", None, False, [])
    lines = pd.read_json(tmp_path / "export/tokens/tokens.jsonl", lines=True)
    assert dict(zip(lines.response, lines.advantage, strict=True)) == pytest.approx(
        dict(zip(replies, RANKS, strict=True))
    )


def raises_at_the_end(state, last_action_response):
    if state["done"] and not state["task_reward"]:
        raise KeyError("unfinished")
    return 0


def test_running_out_the_clock_earns_no_second_draw():
    reward = {"reward_components": [{"type": "function", "options": {"target": raises_at_the_end}}]}
    settings = config(lambda obs: time.sleep(0.2) or "noop(0)") | {"reward_function": reward}
    (episode,) = rollout.run(settings, "limits.episode_s=0.1")
    assert (episode.stop_reason, episode.attempts) == ("broke_environment", 1)


@pytest.mark.parametrize(
    ("error", "reason", "attempts"),
    [
        (ValueError("no action in the reply"), "unknown_fault", 1),
        (ConnectionError(), "machine_fault", 3),
    ],
)
def test_a_policy_that_raises_gets_another_draw_only_after_an_outage(error, reason, attempts):
    def act(obs):
        if obs["step"]:
            raise RuntimeError("the agent failed") from error
        return "noop(0)"

    (episode,) = rollout.run(config(act))
    assert (episode.stop_reason, episode.attempts) == (reason, attempts)


def test_two_unrelated_faults_are_not_the_episodes_doing(monkeypatch):
    raise_at(monkeypatch, {2, 3}, OSError("a hiccup"))
    (episode,) = rollout.run(config(length=3))
    assert (episode.total_reward, episode.attempts) == (1, 2)


def test_a_judge_that_hangs_is_the_machines_fault():
    with ModelServer("SCORE: 1", delay=1) as server:
        judge = {"type": "model-judge", "options": {**server.policy, "timeout_s": 0.6}}
        limits = {"step_s": 0.5, "broken_reward": -5, "retries": 0}
        (episode,) = rollout.run(
            config(), {"reward_function": {"reward_components": [judge]}, "limits": limits}
        )
    assert (episode.stop_reason, episode.total_reward) == ("machine_fault", None)


def test_a_session_whose_diagnosis_gets_no_actor_is_still_recorded(monkeypatch):
    with rollout.Pool(config(), actors(1)) as pool:
        pool.submit(TASK, 0).result(10)
        session = pool.session(TASK, wait_s=0.3)
        session.reset(0)
        monkeypatch.setattr(Simulated, "launch", lambda self: time.sleep(1))
        with pytest.raises(rollout.EpisodeFailure):
            session.step("click('2')")
        assert session.episode.stop_reason == "unknown_fault"
