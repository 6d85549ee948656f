"""The suite `warc-bench`, on a small checkout with the benchmark's layout."""

import json

import gymnasium as gym
import pytest

import rollout
from rollout.cli.tasks import tasks_command
from rollout.config.choices import SuiteChoice
from rollout.suites.warc_bench import flaws
from rollout.suites.warc_bench.task import Definition, WarcBenchTask
from rollout.suites.warc_bench.verifiers import VERIFIERS
from rollout.tasks.suite import load_suite
from tests.support import archives

SITE = "https://site.example/"
PAGE = """<button autofocus onclick="this.id = `pressed${new Date().getFullYear()}`">Press</button>
    <a href=https://other.example/ style="position: fixed; inset: 100px">Away</a>"""


def task(name, kind="js", expected="pressed2017 != null", archive="site.wacz"):
    return {
        "task_id": name,
        "goal": "Do it.",
        "env": {
            "data_path": f"environments/{archive}",
            "start_url": SITE,
            "timestamp": {"seconds": 1_500_000_000, "nanos": 0},
        },
        "eval": {"eval_type": f"{kind}_matcher", "evaluate_scripts": [{"script": expected}]},
    }


TEST = [
    task("online.0"),
    task("online.1", "url", "https://other.example/"),
    task("online.1", "string", "15"),
    task("online.2", expected="document.title == ''"),
    task("online.3", archive="absent.wacz"),
    task("online.4", archive="text.wacz"),
]


@pytest.fixture
def checkout(tmp_path):
    (folder := tmp_path / "src/orby/subtask_benchmark/environments").mkdir(parents=True)
    archives.write(folder / "site.wacz", [archives.exchange(SITE, PAGE)])
    (folder / "text.wacz").write_text("no archive")
    dev = [task("online.0")]
    for name, tasks in (("", [*dev, task("online_train.7")]), ("_dev", dev), ("_test", TEST)):
        (folder / f"benchmark{name}.json").write_text(json.dumps(tasks), "utf-8-sig")
    return tmp_path


def test_tasks_are_listed_by_split_and_those_left_out_with_their_cause(
    checkout, capsys, monkeypatch
):
    monkeypatch.setattr(flaws, "_known", lambda: {flaws.digest_of(Definition(**TEST[3]))})
    tasks_command([f"tasks=[{{suite: warc-bench, options: {{checkout: {checkout}}}}}]"])
    played, _, left_out = capsys.readouterr().out.partition("left out")
    ids = [word.removeprefix("warc-bench.") for word in played.split() if "." in word]
    assert ids == ["train.7", "dev.online.0", "test.online.0", "test.online.1", "test.online.1-2"]
    assert [" ".join(line.split()[1:]) for line in left_out.splitlines()[1:] if "warc" in line] == [
        "it is flawed: it passes untouched",
        "the archive absent.wacz is missing",
        "the archive text.wacz is damaged",
    ]
    with pytest.raises(rollout.ConfigError, match=r"absent.wacz is missing"):
        load_suite(
            SuiteChoice(suite="warc-bench", only=["*.3"], options={"checkout": str(checkout)})
        )
    with pytest.raises(rollout.ConfigError, match="holds src/"):
        load_suite(SuiteChoice(suite="warc-bench", options={"checkout": str(checkout / "src")}))


@pytest.mark.usefixtures("chromium")
def test_each_verifier_pays_its_solution_alone(checkout):
    choice = SuiteChoice(suite="warc-bench", split="test", options={"checkout": str(checkout)})
    entries, _ = load_suite(choice)
    rollout.register_task(
        "any-warc", lambda seed: WarcBenchTask(seed, **entries[seed].frozen_kwargs)
    )
    solutions = ["keyboard_press('Enter')", "mouse_click(300, 300)", "send_msg_to_user(' 15 ')"]
    with gym.make("rollout/any-warc", observation="axtree") as env:
        for seed, solution in enumerate(solutions):
            env.reset(seed=seed)
            assert [env.step(x)[1:3] for x in ("noop(0)", solution)] == [(0, False), (1, True)]
        env.reset(seed=2)
        assert env.step("send_msg_to_user('14')\nsend_msg_to_user('15')")[1:3] == (0, True)
        with pytest.raises(rollout.EpisodeFailure, match="passes untouched"):
            env.reset(seed=3)


@pytest.mark.parametrize(
    ("kind", "expected", "answer", "passes"),
    [
        ("string", "Zoë", "Zoë", True),
        ("string", "a\nb", r"a\nb", True),
        ("string", "a", "A", False),
        ("string", "a", "a\\", False),
        ("json", '{"a": 1, "b": "x"}', '{"b": " x", "a": "1"}', True),
        ("json", '{"a": 1}', r"{\"a\": 1}", True),
        ("json", '{"a": 1}', '{"a": 1, "b": 2}', False),
        ("json", "[1, 2, 2]", '["2", 1, 2]', True),
        ("json", "[1, 2, 2]", "[1, 1, 2]", False),
        ("json", "[]", "{}", False),
        ("json", "[]", "[" * 10**5, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_answers(kind, expected, answer, passes):
    assert VERIFIERS[f"{kind}_matcher"](expected, answer, None) is passes
