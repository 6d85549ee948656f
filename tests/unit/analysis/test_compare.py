"""`rollout compare`, and the episodes that an export chooses."""

import json

import numpy as np
import pytest

import rollout
from rollout.cli.stored.compare import compare_command
from rollout.cli.stored.export import export_command
from rollout.core.ranking import Outcome, pass_at
from rollout.offline.compare import difference
from tests.support.simulated import SETTINGS, actors, click

SOLVED, UNSOLVED = Outcome(1, True), Outcome(0)
LOST, BROKE = Outcome(None), Outcome(None, broke=True)
TASK = "test.simulated"


def test_pass_at_k_is_what_counting_the_draws_gives():
    problems = [[SOLVED, UNSOLVED, UNSOLVED, BROKE], [SOLVED, SOLVED, UNSOLVED, LOST]]
    # Of the first one's 6 pairs, 3 hold its success. All 3 pairs of the second hold one.
    wanted = {1: (1 / 4 + 2 / 3) / 2, 2: (3 / 6 + 1) / 2, 4: 1, 5: None}
    assert {k: pass_at(k, problems) for k in wanted} == pytest.approx(wanted)


@pytest.mark.parametrize(("problems", "size"), [(30, 8), (100, 1)])
def test_the_interval_covers_the_truth_95_times_in_100(problems, size):
    draw, trials, covered = np.random.default_rng(0), 1500, 0
    for _ in range(trials):
        # Most problems are nearly always or nearly never solved, and a fifth are learned.
        before = draw.beta(0.5, 0.5, problems)
        after = np.where(draw.random(problems) < 0.2, 1, before)
        runs = (
            {
                n: [SOLVED] * c + [UNSOLVED] * (size - c)
                for n, c in enumerate(draw.binomial(size, x))
            }
            for x in (before, after)
        )
        low, high = difference(*runs).interval
        covered += low <= 0.2 * 0.5 <= high
    assert 0.93 <= covered / trials <= 0.97


def test_runs_that_agree_on_a_few_problems_may_still_differ():
    same = dict.fromkeys("abcde", (SOLVED,))
    assert difference(same, same).interval == pytest.approx((-0.52, 0.52), abs=0.01)


def say(obs):
    call = rollout.ModelCall(messages=[], response="Go.")
    return rollout.Decision(click(obs), calls=[call])


def play(folder, *overrides, train=True):
    config = {**SETTINGS, "tasks": TASK, "policy": {"target": say}, "output": str(folder)}
    with rollout.Pool(config, actors(2), *overrides) as pool:
        for seed, level in enumerate(("Easy", "hard") if train else ()):
            pool.submit(TASK, seed, 2, tags={"Skill Level": level}).result()
        for version, most_steps in ((0, 1), (1, None))[: 1 + train]:
            limit = {"max_episode_steps": most_steps, "task_kwargs": {"length": 2}}
            pool.evaluate(TASK, [7, 8], 2, policy_version=version, tags={"split": "test"}, **limit)
    return str(folder)


@pytest.mark.usefixtures("cluster")
def test_the_newest_evaluations_are_compared(tmp_path, capsys):
    runs = play(tmp_path / "a", train=False), play(tmp_path / "b")
    capsys.readouterr()
    compare_command(runs, "1,2", "SPLIT", [], as_json=True)
    result = json.loads(capsys.readouterr().out)
    assert [x["pass_at"] for x in result["runs"]] == [{"1": 0, "2": 0}, {"1": 1, "2": 1}]
    assert [(x["episodes"], x["steps"]) for x in result["runs"]] == [(4, 1), (4, 2)]
    assert result["difference"]["value"] == 1 and result.pop("by") == {"test": result}
    compare_command(runs, "1", None, ["policy_version=0"], as_json=False)
    assert "+0.0 points of success over 2 shared problems" in capsys.readouterr().out
    with pytest.raises(rollout.ConfigError, match="Did you mean 'split'"):
        compare_command(runs, "1", "splt", [], as_json=False)


@pytest.mark.usefixtures("cluster")
def test_an_export_has_what_where_chooses_and_no_evaluation_unless_asked(tmp_path):
    run = play(tmp_path / "run")

    def exported(*where, evaluations=False):
        export_command(run, "tokens", None, False, [], where, evaluations)
        lines = (tmp_path / "run/export/tokens/tokens.jsonl").read_text().splitlines()
        return len({json.loads(line)["episode_id"] for line in lines})

    assert (exported(), exported("skill_level=EASY"), exported("seed=0", "seed=1")) == (4, 2, 4)
    assert exported("split=test", "policy_version=1", evaluations=True) == 4
    with pytest.raises(rollout.ConfigError, match="add --evaluations"):
        exported("split=test")
