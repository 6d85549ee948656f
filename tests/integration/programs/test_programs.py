"""Agents that are programs of their own, in real Chromium. The actors are threads."""

import asyncio
import json
import re
import sys
import time
import uuid

import httpx2
import psutil
import pytest
from mcp import Client

import rollout
from rollout.core.errors import Cause
from tests.support import ROOT, cli
from tests.support.model_server import ModelServer, completion, refusal
from tests.support.served import serving
from tests.support.site import Site
from tests.support.tutorials import steps_of

pytestmark = pytest.mark.usefixtures("cluster", "chromium")
PEERS = ROOT / "tests/support/peers"


class Errand(rollout.AbstractBrowserTask):
    """Pays for the answer `x` or `6`, and ends at it."""

    reads_page = False

    def __init__(self, seed, url, goal):
        super().__init__(seed)
        self.url, self.goal, self.viewport = url, goal, {"width": 400, "height": 300}

    def setup(self, page):
        page.goto(self.url)
        return self.goal, {}

    def validate(self, page, chat_messages):
        answer = rollout.first_answer(chat_messages)
        return float(answer in ("x", "6")), answer is not None, "", {}


rollout.register_task("test.errand", Errand)


@pytest.fixture
def errands(site):
    site.pages |= {"/": "<a href=/second>On</a>", "/second": "Two", "/third": "Three"}

    def of(*goals):
        tasks = [{"id": "test.errand", "kwargs": {"url": site.url(), "goal": x}} for x in goals]
        return {"tasks": tasks, "seeds": 1, "output": None, "browser": {"actors": 2}}

    return of


def by_goal(*sources):
    return {each.goal: each for each in rollout.run(*sources)}


def with_ids(text, number, *tools):
    calls = [
        {"id": "a", "type": "function", "function": {"name": x, "arguments": json.dumps(y)}}
        for x, y in tools
    ]
    reply = completion(text, prompt_token_ids=[number] * 3, token_ids=[number + 1])
    body = json.loads(reply.body)
    body["choices"][0]["message"]["tool_calls"] = calls
    return refusal(200, body)


def test_an_mcp_client_solves_a_task_and_each_streamed_call_is_a_step(errands, monkeypatch):
    def click(request):
        bid = re.search(r"\[(\w+)\] link 'On'", request["messages"][0]["content"])[1]
        return with_ids("", 10, ("click", {"bid": bid}), ("goto", {"url": "file:///etc/passwd"}))

    monkeypatch.setenv("REAL_KEY", "made-up")
    script = click, with_ids("", 20, ("fly", {})), with_ids("x", 30)
    with ModelServer(*script) as server:
        command = [sys.executable, str(PEERS / "mcp_agent.py")]
        policy = server.policy | {"command": command, "api_key_env": "REAL_KEY"}
        (episode,) = rollout.run(errands("Go on."), {"policy": policy})
    assert episode.total_reward == 1, episode.log
    assert [x.action.partition("(")[0] for x in episode.steps] == [
        *("click", "goto", "invalid_reply", "end_episode")
    ]
    assert [x.response_token_ids for x in episode.steps] == [[11], None, [21], [31]]
    assert "Blocked" in episode.steps[1].action_error and all(x.screenshot for x in episode.steps)
    assert [x["input_ids"][-1] for x in episode.trajectories(1.0)] == [11, 21, 31]
    assert "stdout: key None" in episode.log and set(server.keys) == {"Bearer made-up"}
    sent = server.seen[0]
    assert (sent["model"], sent["temperature"], "stream" in sent) == ("scripted", 1, False)


def test_programs_that_misbehave_are_scored_once_and_leave_nothing_running(errands):
    mark = f"1000.{uuid.uuid4().int % 10**9}"
    scripts = {
        "hang": f"trap '' TERM; sleep {mark}",
        "crash": "echo x; echo why >&2; kill -SEGV $$",
        "flood": "head -c 100000000 /dev/zero | tr '\\0' a; echo; echo x",
        "children": f"(setsid sleep {mark} &); sleep {mark} & echo x",
        "group": "kill -KILL 0",
    }
    policy = {"policy": {"command": 'eval "$ROLLOUT_GOAL"'}}
    found = by_goal(errands(*scripts.values()), policy, "limits.episode_s=6")
    episodes = {name: found[script] for name, script in scripts.items()}
    assert {name: (x.stop_reason, x.total_reward, x.attempts) for name, x in episodes.items()} == {
        "hang": ("time_limit", 0, 1),
        "crash": ("agent_crashed", 0, 1),
        "flood": ("task_done", 1, 1),
        "children": ("task_done", 1, 1),
        "group": ("agent_crashed", 0, 1),
    }
    assert "stderr: why" in episodes["crash"].log and len(str(episodes["flood"].log)) < 10_000
    assert not [x for x in psutil.process_iter(["cmdline"]) if mark in (x.info["cmdline"] or ())]


@pytest.mark.parametrize("command", ["no_such", "python no_such.py", "python -c 'import no_such'"])
def test_a_command_that_cannot_start_stops_the_run(errands, command):
    with pytest.raises(rollout.ConfigError, match=r"(?s)cannot be run.*no_such"):
        list(rollout.run(errands("Go."), {"policy": {"command": command}}))


ASK = """
import os, sys, time, openai
def ask(**options):
    return openai.OpenAI(max_retries=0, **options).chat.completions.create(model='m', messages=[{'role': 'user', 'content': 'a'}])
for options in eval(os.environ['ROLLOUT_GOAL']):
    try:
        print(ask(**options).choices[0].message.content)
    except openai.OpenAIError as error:
        print(type(error).__name__)
"""


def test_only_replies_that_the_program_got_are_steps_and_an_outage_is_not_scored(errands):
    def late(request):
        time.sleep(1)
        return "late"

    with ModelServer(late, refusal(400, "maximum context length"), "x") as server:
        policy = {"policy": server.policy | {"command": ["python", "-c", ASK], "timeout_s": 3}}
        (episode,) = rollout.run(errands("[{'api_key': 'b'}, {'timeout': 0.5}, {}, {}]"), policy)
        errors = ["AuthenticationError", "APITimeoutError", "BadRequestError"]
        assert episode.log == [f"stdout: {each}" for each in (*errors, "x")]
        assert [each.response for each in episode.steps] == ["x"]
        server.script = [refusal(503, "down", **{"Retry-After": "9"})]
        (episode,) = rollout.run(errands("[{}]"), policy, "limits.retries=0")
    assert (episode.total_reward, episode.failures[0].cause) == (None, Cause.MACHINE)


def test_a_program_is_not_scored_for_its_servers_faults_and_cannot_cause_one(errands):
    def play(goal, *script):
        with ModelServer(*script) as server:
            policy = server.policy | {"command": ["python", "-c", ASK], "timeout_s": 2}
            (episode,) = rollout.run(errands(goal), {"policy": policy}, "limits.retries=0")
            return episode

    def slow(request):
        time.sleep(1)
        return "late"

    def chokes(request):
        return "up" if request.get("max_tokens") == 1 else refusal(500, "bad history")

    with pytest.raises(rollout.ConfigError, match="tools are off"):
        play("[{}]", refusal(400, "tools are off"))
    gave_up = play("[{'timeout': 0.5}]", refusal(503, "down"), slow)
    assert (gave_up.total_reward, gave_up.stop_reason) == (None, "machine_fault")
    assert play("[{}, {}]", "first", chokes).total_reward == 0


def test_a_crash_whose_last_step_breaks_the_task_earns_no_second_try(errands, monkeypatch):
    monkeypatch.setattr(Errand, "validate_end", lambda *given: 1 / 0, raising=False)
    (episode,) = rollout.run(errands("Go."), "policy.command='exit 1'")
    assert (episode.stop_reason, episode.attempts) == ("broke_environment", 1)


def test_a_devtools_address_reaches_its_episode_alone_and_a_crash_earns_no_second_try(
    errands, site, tmp_path
):
    with ModelServer(with_ids("Go.", 10)) as server, Site() as private:
        command = [sys.executable, str(PEERS / "devtools_agent.py")]
        config = errands("playwright", "crash", "close", private.url())
        config |= {"policy": server.policy | {"command": command}, "output": str(tmp_path / "run")}
        found = by_goal(config, "browser.cdp=true")
        (again,) = rollout.run(config | errands("playwright"), "browser.cdp=true")
        assert not private.requests
    driven = found["playwright"]
    assert driven.total_reward == again.total_reward == 1, driven.log
    assert [x.url for x in driven.steps] == [site.url(x) for x in ("/", "/second", "/third")]
    assert [x.response_token_ids for x in driven.steps] == [[11]] * 3
    assert driven.tags["rollout.not_replayable"] == "true"
    assert (found["crash"].stop_reason, found["crash"].attempts) == ("broke_environment", 1)
    assert (found["close"].total_reward, found["close"].attempts) == (0, 1), found["close"].log
    assert found[private.url()].total_reward == 1, found[private.url()].log
    assert "not replayable" in cli("replay", tmp_path / "run", f"imports={__name__}").stderr


def test_devtools_need_a_verdict_that_no_script_can_forge():
    config = {"tasks": ["miniwob.click-button"], "policy": {"command": "true"}, "output": None}
    with pytest.raises(rollout.ConfigError, match=r"miniwob.click-button.*cdp_trusted"):
        rollout.run(config, "browser.cdp=true")
    rollout.run(config, "browser.cdp=true", "browser.cdp_trusted=[miniwob.*]").close()
    with pytest.raises(rollout.ConfigError, match="browser of its own"):
        rollout.run(config, "browser={cdp: true, episodes_per_actor: 2}")


def test_the_server_offers_an_episodes_tools(errands):
    async def solve(address):
        async with Client(address) as client:
            assert "click" in {each.name for each in (await client.list_tools()).tools}
            assert "Go on." in (await client.call_tool("observe")).content[0].text
            assert (await client.call_tool("click", {"bid": 5})).is_error
            assert (
                "over"
                in (await client.call_tool("send_msg_to_user", {"text": "x"})).content[0].text
            )
            assert (await client.call_tool("noop")).is_error

    with serving(errands("Go on.")) as url:
        kwargs = errands("Go on.")["tasks"][0]["kwargs"]
        begin = {"task": "test.errand", "task_kwargs": kwargs}
        solved, left = (httpx2.post(f"{url}/episodes", json=begin, timeout=60).json() for _ in "ab")
        asyncio.run(solve(url + solved["mcp"]))
        ends = [
            httpx2.delete(f"{url}/episodes/{x['id']}").json()["episode"] for x in (solved, left)
        ]
    assert [(x["total_reward"], len(x["steps"])) for x in ends] == [(1, 2), (0, 1)]


def test_a_served_episode_that_is_left_alone_is_scored(errands):
    config = errands("Go on.")
    with serving(config, "serve.lease_s=2") as url:
        begin = {"task": "test.errand", "task_kwargs": config["tasks"][0]["kwargs"]}
        name = httpx2.post(f"{url}/episodes", json=begin, timeout=60).json()["id"]
        time.sleep(2.5)
        episode = httpx2.delete(f"{url}/episodes/{name}").json()["episode"]
    assert (episode["total_reward"], episode["stop_reason"]) == (0, "time_limit")


def test_the_tutorial_gets_a_batch(tmp_path, monkeypatch, capsys):
    def answer(request):
        page = request["messages"][-1]["content"]
        label = re.search(r'Goal: .*"(.*)"', page)[1]
        return with_ids(
            "", 10, ("click", {"bid": re.search(rf"\[(\w+)\] button '{label}'", page)[1]})
        )

    files, _ = steps_of("existing-agent")
    (tmp_path / "agent.py").write_text(files["agent.py"])
    monkeypatch.chdir(tmp_path)
    with ModelServer(answer) as server:
        monkeypatch.setattr(sys, "argv", ["batch.py", server.url("/v1")])
        exec(files["batch.py"], names := {})
    assert all(each.success for each in names["group"].episodes)
    assert capsys.readouterr().out.count("4 tokens, with the advantage 0") == 4
