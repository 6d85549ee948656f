"""Any agent's records, from the policy to the exports. The actors are threads."""

import asyncio
import base64
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import rollout
from rollout import Decision, ModelCall
from rollout.cli.run import run_command
from rollout.cli.stored.export import export_command
from rollout.core.decisions import pictures_of, plain_decision
from rollout.core.messages import data_url, image_part, pictures_in
from rollout.core.trajectory import EPISODE_KEYS, trajectories
from rollout.play.runner import Runner
from tests.support.model_server import ModelServer, completion, refusal
from tests.support.simulated import SETTINGS, actors

pytestmark = pytest.mark.usefixtures("cluster")
TASK = "test.simulated"
TOO_LONG = refusal(400, "This model's maximum context length is 100 tokens.")


def config(policy, folder=None, length=1, **more):
    tasks = [{"id": TASK, "kwargs": {"length": length}}]
    return {
        **SETTINGS,
        "tasks": tasks,
        "policy": policy,
        "seeds": 1,
        "output": folder,
        "observation": ["axtree", "screenshot"],
        **more,
    }


def exported(folder, form="trajectories", **options):
    export_command(str(folder), form, None, False, [], **options)
    return [
        json.loads(x) for x in (folder / f"export/{form}/{form}.jsonl").read_text().splitlines()
    ]


class TwoCalls:
    closed = []

    def __init__(self):
        self.messages = [
            {"role": "user", "content": [{"type": "image", "image": np.ones((2, 2, 3), np.uint8)}]}
        ]

    async def act(self, obs):
        await asyncio.sleep(0)
        plan = ModelCall(
            messages=self.messages,
            response="a plan",
            reasoning="hm",
            usage={"prompt_tokens": 1200, "completion_tokens": 7},
        )
        self.messages.append({"role": "user", "content": f"step {obs['step']}"})
        ids = np.array([1, 2])
        act = ModelCall(
            messages=self.messages,
            response="go",
            prompt_token_ids=ids,
            response_token_ids=[3],
            logprobs=[-0.5],
        )
        return Decision(
            "click('1')", {key: obs[key] for key in ("episode_id", "task_id", "seed")}, [plan, act]
        )

    async def close(self):
        self.closed.append(len(self.messages))
        raise OSError("the score stands")


def test_two_calls_in_a_step_come_back_from_the_folder(tmp_path, capsys):
    assert run_command([config({"target": TwoCalls}, tmp_path, length=2)]) == 0
    assert "2,404" in capsys.readouterr().out and TwoCalls.closed == [3]
    first, second, _ = pd.read_parquet(tmp_path / "steps").itertuples()
    plan, act = first.model_calls
    assert (plan["response"], plan["reasoning"], act["response"], first.response) == (
        "a plan",
        "hm",
        "go",
        "go",
    )
    assert [len(json.loads(x["messages"])) for x in (plan, act)] == [1, 2]
    assert list(act["prompt_token_ids"]) == list(first.prompt_token_ids) == [1, 2]
    assert json.loads(first.policy_info) == {
        "episode_id": first.episode_id,
        "task_id": TASK,
        "seed": 0,
    }
    assert [len(x["pictures"]) for step in (first, second) for x in step.model_calls] == [
        1,
        0,
        0,
        0,
    ]
    lines = exported(tmp_path, "tokens")
    assert [pictures_in(x["messages"]) for x in lines] == [
        [data_url(plan["pictures"][0]["data"])]
    ] * 4
    assert "a plan" in (tmp_path / "report.html").read_text()


@dataclass
class AgentInfo:
    think: str


@pytest.mark.parametrize("info", [{"think": "so"}, AgentInfo("so")])
def test_a_policy_and_a_session_take_an_action_with_info(info):
    with rollout.Pool(config({"target": lambda obs: ("click('1')", info)}), actors(1)) as pool:
        (played,) = pool.submit(TASK, 0).result(10).episodes
        with pool.session(TASK) as session:
            assert session.reset(0)[0]["step"] == 0
            with pytest.raises(ValueError, match="prompt_token_ids is a flat list"):
                session.step(Decision("noop(0)", calls=[ModelCall(prompt_token_ids=[[1]])]))
            talk = session.conversation()
            assert "click(bid)" in talk.messages(session.observation)[0]["content"]
            session.step(talk.decision("So: noop(0)", prompt_token_ids=[1], response_token_ids=[2]))
            session.step(("click('1')", info))
    for episode in (played, session.episode):
        assert episode.success and episode.steps[-1].policy_info == '{"think": "so"}'
    assert [x["loss_mask"] for x in session.episode.trajectories()] == [[0, 1]]


def by_characters(text):
    """A server whose tokens are characters, so that a longer conversation extends a shorter one."""

    def answer(request):
        parts = (
            x["content"] if isinstance(x["content"], str) else "<picture>"
            for x in request["messages"]
        )
        logprobs = {"content": [{"logprob": -ord(x) / 100} for x in text]}
        return completion(
            text,
            prompt_token_ids=list(map(ord, "|".join(parts) + "|")),
            token_ids=list(map(ord, text)),
            logprobs=logprobs,
        )

    return answer


def test_an_appended_episode_is_one_line_whose_mask_covers_the_sampled_tokens(tmp_path):
    replies = ["One: click('2')", "Two: click('3')", "click('1')"]
    with ModelServer(*map(by_characters, replies)) as server:
        policy = {**server.policy, "context": "append", "inputs": ["screenshot"]}
        with rollout.Pool(config(policy, tmp_path, length=3)) as pool:
            group = pool.submit(TASK, 0).result(10)
    (line,) = exported(tmp_path)
    tokens = list(zip(line["input_ids"], line["loss_mask"], line["logprobs"], strict=True))
    assert "".join(chr(x) for x, sampled, _ in tokens if sampled) == "".join(replies)
    assert all(logprob == (-x / 100 if sampled else 0) for x, sampled, logprob in tokens)
    assert (line["steps"], line["advantage"], line["total_reward"]) == ([0, 1, 2], 0, 1)
    assert line["images"] == pictures_in(server.seen[-1]["messages"]) and len(line["images"]) == 3
    assert group.trajectories() == [line]
    steps = exported(tmp_path, by="step")
    assert steps == group.trajectories(by="step")
    assert [(x["steps"], len(x["images"]), sum(x["loss_mask"])) for x in steps] == [
        ([step], step + 1, len(reply)) for step, reply in enumerate(replies)
    ]
    # The picture is the step's own screenshot, so it is not stored again.
    stored = [
        x
        for calls in pd.read_parquet(tmp_path / "steps").model_calls
        for call in calls
        for x in call["pictures"]
    ]
    assert [x["data"] for x in stored] == [None]


def test_a_session_sends_a_windows_picture_once_and_stores_it_in_each(tmp_path, monkeypatch):
    arrived, advance = [], Runner.advance

    def watched(self, answer, *others):
        arrived.extend(x for x in pictures_of(answer) if x.startswith("data:"))
        return advance(self, answer, *others)

    monkeypatch.setattr(Runner, "advance", watched)
    noisy = {"tasks": [{"id": TASK, "kwargs": {"length": 4, "noise": [8, 8]}}]}
    with rollout.Pool(config("random", tmp_path) | noisy) as pool, pool.session(TASK) as session:
        session.reset(0)
        talk, windows = session.conversation(inputs=["screenshot"], screenshots=3), []
        while session.episode is None:
            windows.append(pictures_in(talk.messages(session.observation)))
            session.step(talk.decision("click('1')", prompt_token_ids=[1], response_token_ids=[2]))
    assert [len(each) for each in windows] == [1, 2, 3, 3]
    assert arrived == [each[-1] for each in windows]
    for lines in (session.episode.trajectories(by="step"), exported(tmp_path, by="step")):
        assert [line["images"] for line in lines] == windows


def test_a_batch_that_lacks_token_ids_is_not_empty_in_silence():
    with ModelServer("noop(0)") as server:
        (episode,) = rollout.run(SETTINGS, {"policy": server.policy, "seeds": 1, "max_steps": 1})
    with pytest.warns(UserWarning, match="no token ids"):
        assert episode.trajectories(1.0) == []


def test_calls_merge_only_where_ids_and_pictures_extend():
    def call(ids, *pictures):
        messages = [{"role": "user", "content": list(map(image_part, pictures))}]
        return ModelCall(messages=messages, prompt_token_ids=ids, response_token_ids=[9])

    calls = [
        call([1], "a"),
        call([5]),
        call([1, 9, 2], "a", "b"),
        call([1, 9, 2, 9, 3], "b", "c"),
        call([1, 8, 2]),
        call(None),
    ]
    lines = trajectories(dict.fromkeys(EPISODE_KEYS), [(n, 0, [x]) for n, x in enumerate(calls)], 1)
    assert [x["steps"] for x in lines] == [[0, 2], [1], [3], [4]]
    assert (lines[0]["loss_mask"], lines[0]["logprobs"]) == ([0, 1, 0, 1], [0, None, 0, None])


def test_a_line_has_the_pictures_that_its_shortened_prompt_held(tmp_path):
    def answer(request):
        too_many = len(pictures_in(request["messages"])) > 2
        return TOO_LONG if too_many else completion("no", prompt_token_ids=[1], token_ids=[2])

    with ModelServer(answer) as server:
        policy = {**server.policy, "format": "ui-tars", "screenshots": 4}
        (episode,) = rollout.run(config(policy, tmp_path, max_steps=5))
    answered = [x for each in server.seen if len(x := pictures_in(each["messages"])) <= 2]
    assert [x["images"] for x in exported(tmp_path)] == answered
    assert list(map(len, answered)) == [1, 2, 1, 2, 2] and episode.action_errors == 5
    assert "no action" in episode.steps[0].action_error and episode.steps[0].response == "no"
    (picture,) = pd.read_parquet(tmp_path / "steps").model_calls[0][0]["pictures"]
    assert picture["data"] == base64.b64decode(answered[0][0].partition(",")[2])


def test_a_full_context_truncates_and_is_scored():
    last = {"type": "function", "options": {"target": lambda state, item: 5.0 * state["done"]}}
    with ModelServer("noop(0)", "noop(0)", TOO_LONG) as server:
        policy = {**server.policy, "context": "append"}
        (episode,) = rollout.run(config(policy, reward_function={"reward_components": [last]}))
    assert (episode.status, episode.stop_reason, episode.total_reward) == (
        "truncated",
        "context_full",
        5,
    )
    assert len(server.seen) == 3


@pytest.mark.parametrize(
    ("refused", "reason"),
    [
        (refusal(400, "At most 1 image(s) may be provided in one prompt."), "context_full"),
        (refusal(500, "Context size has been exceeded."), "task_done"),
    ],
)
def test_a_limit_on_pictures_is_scored_and_a_full_cache_is_waited_out(refused, reason):
    with ModelServer("noop(0)", refused, "click('1')") as server:
        (episode,) = rollout.run(config({**server.policy, "context": "append"}))
    assert (episode.stop_reason, episode.attempts) == (reason, 1)


def test_a_model_cannot_claim_a_full_context_or_void_its_episode_through_the_judge():
    with (
        ModelServer("end_episode('context_full')", "click('1')") as server,
        ModelServer(refusal(400, "filtered")) as x,
    ):
        judge = {"reward_components": [{"type": "model-judge", "options": x.policy}]}
        (episode,) = rollout.run(config(server.policy, reward_function=judge))
    assert "Unknown action" in episode.steps[0].action_error and episode.broke_environment


def test_only_a_picture_part_is_a_picture():
    tool_call = {"type": "function", "function": {"name": "goto", "arguments": {"url": "http://a"}}}
    assert pictures_in([{"tool_calls": [tool_call]}, {"content": [image_part("http://b")]}]) == [
        "http://b"
    ]


def test_mistakes_in_a_decision_are_not_stored_silently():
    with pytest.raises(TypeError, match="calls="):
        plain_decision(Decision("noop(0)", [ModelCall()]), {})
    with pytest.raises(ValueError, match="1 logprobs for 2"):
        plain_decision(
            Decision("noop(0)", calls=[ModelCall(response_token_ids=[1, 2], logprobs=[0])]), {}
        )
