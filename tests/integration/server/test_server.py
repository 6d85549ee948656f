"""The server and its client, over real sockets. The actors are threads."""

import http.client
import json
import os
import socket
import threading
import tracemalloc
from concurrent import futures

import numpy as np
import pytest
import websocket

import rollout
from rollout import ConfigError, RemotePool
from rollout.cli.serve import serve_command
from rollout.core.errors import Cause, FailureKind
from rollout.remote.http import HttpClient
from tests.support import eventually, free_port
from tests.support.model_server import ModelServer, completion
from tests.support.served import serving
from tests.support.simulated import SETTINGS, Waiting, actors, click

pytestmark = pytest.mark.usefixtures("cluster")
TASK = "test.simulated"
CONFIG = {**SETTINGS, "tasks": [TASK, "test.touchy"], "policy": {"target": click}}
TOKEN = "made-up-for-this-test"


@pytest.fixture
def url():
    with serving(CONFIG, actors(1), "observation=[axtree,screenshot]") as address:
        yield address


def call(url, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    named = {key.replace("_", "-"): value for key, value in headers.items()}
    connection.request(
        method, path, body and json.dumps(body), {"Content-Type": "application/json", **named}
    )
    response = connection.getresponse()
    text = response.read().decode()
    return response.status, json.loads(text) if text.startswith(("[", "{")) else text


def connect(url, **options):
    return websocket.create_connection(url.replace("http", "ws") + "/ws", 10, **options)


def say(socket, kind, **data):
    socket.send(json.dumps({"type": kind, "data": data}))
    return json.loads(socket.recv())["data"]


def test_a_remote_session_is_like_a_local_one(url):
    def play(pool):
        with pool, pool.session(TASK) as session:
            first, _ = session.reset(0)
            talk = session.conversation(inputs=["screenshot"])
            talk.messages(first)
            last = session.step(
                talk.decision(
                    "click('1')", prompt_token_ids=[1], response_token_ids=[2], logprobs=[-np.inf]
                )
            )
            with pytest.raises(RuntimeError, match="call reset"):
                session.step("noop(0)")
            last[4]["timings"] = set(last[4]["timings"])  # the seconds differ
            return first, last[1:], session.episode

    remote, local = (
        play(RemotePool(url)),
        play(rollout.Pool(CONFIG, "observation=[axtree,screenshot]")),
    )
    assert {k: type(v) for k, v in remote[0].items()} == {k: type(v) for k, v in local[0].items()}
    assert np.array_equal(remote[0]["screenshot"], local[0]["screenshot"])
    assert remote[1] == local[1] and remote[2].trajectories() == local[2].trajectories() != []
    assert remote[2].steps[0].model_calls == local[2].steps[0].model_calls


def test_an_ended_episode_and_a_lost_client_free_their_actor(url):
    first, second, waiting, third = (connect(url) for _ in range(4))
    assert "call reset" in say(first, "step", action_str="noop(0)")["message"]
    seen = say(first, "reset", task_name=TASK, seed=0, a_column_of_the_trainers=1)["observation"]
    assert seen["text"] == seen["axtree_txt"] and seen["screenshot"].startswith("iVBOR")
    assert say(first, "step", action_str="click('1')")["reward"] == 1
    assert say(second, "reset", task=TASK)["reward"] is None
    assert say(third, "reset", task=TASK, wait_s=0.2)["code"] == "CAPACITY_REACHED"
    waiting.send(json.dumps({"type": "reset", "data": {"task": TASK}}))
    waiting.shutdown()
    second.shutdown()
    assert say(third, "reset", task=TASK)["done"] is False
    assert say(first, "state")["step_count"] == 1
    metrics = call(url, "GET", "/metrics")[1]
    assert 'rollout_episodes_total{stop_reason="task_done"} 1' in metrics
    assert f'rollout_task_success{{task="{TASK}"}} 1.0' in metrics


def test_the_task_list_has_splits_and_tags():
    class Tagged(rollout.Suite, name="test-tagged"):
        def __init__(self):
            self.add_task("a", Waiting, splits="test", tags={"site": "shop"}, backend="simulated")

    with serving(CONFIG | {"tasks": [{"suite": "test-tagged"}]}, actors(1)) as url:
        (task,) = call(url, "GET", "/tasks")[1]
    assert (task["split"], task["tags"]["site"]) == ("test", "shop")


def test_a_fault_is_an_error_and_never_a_reward(url, monkeypatch):
    socket, session = connect(url), RemotePool(url).session("test.touchy")
    session.reset(0)
    with pytest.raises(rollout.EpisodeFailure) as raised:
        session.step("click('2')")
    assert raised.value.cause == "episode" and session.episode.broke_environment

    def lost(*arguments):
        raise rollout.EpisodeFailure(FailureKind.BROWSER, "gone", Cause.MACHINE)

    monkeypatch.setattr(Waiting, "validate", lost)
    say(socket, "reset", task=TASK)
    answer = say(socket, "step", action_str="click('1')")
    assert (answer["code"], answer["cause"]) == (
        "EXECUTION_ERROR",
        "machine",
    ) and "reward" not in answer
    assert "call reset" in say(socket, "step", action_str="click('1')")["message"]


def test_bad_messages_get_an_error_and_the_connection_goes_on(url):
    socket = connect(url)
    for text in ("", "[]", "[" * 100_000, '{"data": 1}'):
        socket.send(text)
        assert json.loads(socket.recv())["data"]["code"] == "INVALID_JSON"
    assert say(socket, "jump")["code"] == "UNKNOWN_TYPE"
    for data in (
        {},
        {"task": "os:system"},
        {"task": TASK, "seed": -1},
        {"task": TASK, "task_kwargs": {"length": 2}},
    ):
        assert say(socket, "reset", **data)["code"] == "VALIDATION_ERROR"
    say(socket, "reset", task=TASK, seed=0)
    for data in (
        {},
        {"action_str": 1},
        {"action_str": "", "calls": [{"x": 1}]},
        {"action_str": "", "calls": [{"logprobs": "x"}]},
    ):
        assert say(socket, "step", **data)["code"] == "VALIDATION_ERROR"
    assert say(socket, "step", action_str="click('1')")["reward"] == 1


def test_lost_answers_lose_no_group_and_double_none(url, monkeypatch):
    """Every request reaches the server twice, and only the second answer arrives."""
    request = HttpClient.request

    def twice(self, *arguments, **options):
        request(self, *arguments, **options)
        return request(self, *arguments, **options)

    monkeypatch.setattr(HttpClient, "request", twice)
    with RemotePool(url) as pool:
        for seed in range(40):
            pool.submit(TASK, seed % 20)
        ids = [group.episodes[0].episode_id for group in pool.groups()]
    assert len(set(ids)) == len(ids) == 40 and {each[-2:] for each in ids} == {"-0", "-1"}
    assert 'stop_reason="task_done"} 40' in call(url, "GET", "/metrics")[1]


def test_a_request_can_name_only_what_is_configured():
    with (
        ModelServer(completion("click('1')")) as model,
        serving(CONFIG | {"policy": model.policy}, "serve.models=lora-*") as url,
    ):
        pool = RemotePool(url)
        for asked, complaint in [
            ({"base_url": model.url("/other")}, "not among the server's"),
            ({"task_kwargs": {"length": 2}}, "those of an entry"),
            ({"policy_options": {"lora_path": "/weights"}}, "cannot be set"),
            ({"policy_options": {"model": "../weights"}}, "no slash"),
            ({"policy_options": {"model": "gpt2"}}, "serve.models"),
            ({"size": 10**6}, "size"),
        ]:
            with pytest.raises(ConfigError, match=complaint):
                pool.submit(TASK, 0, **asked)
        assert not model.seen
        options = {"model": "lora-7", "temperature": 0.5}
        pool.submit(TASK, 0, policy_options=options, base_url=model.policy["base_url"]).result(10)
        assert model.seen[0].items() >= options.items()
        status, answer = call(
            url, "PUT", "/queues/a/groups/b", {"task": TASK, "seed": 0, "imports": ["os"]}
        )
        assert status == 422 and "imports: unknown key" in answer["detail"]


def test_sizes_and_queues_have_limits():
    with serving(CONFIG, "serve={max_groups: 1, max_connections: 1, keep_s: 1}") as url:
        group = {"task": TASK, "seed": 0}
        assert call(url, "PUT", "/queues/a/groups/1", group) == (200, {"is_new": True})
        assert call(url, "PUT", "/queues/a/groups/1", group | {"seed": 1})[0] == 409
        assert call(url, "PUT", "/queues/a/groups/2", group)[0] == 429
        assert call(url, "PUT", "/queues/a/groups/2", Content_Length=str(2**21))[0] == 413
        held = connect(url)
        say(held, "state")
        assert json.loads(connect(url).recv())["data"]["code"] == "CAPACITY_REACHED"
        assert eventually(lambda: call(url, "PUT", "/queues/b/groups/1", group)[0] == 200)
        assert call(url, "POST", "/queues/a/results", {"wait_s": 0})[0] == 410


def test_web_pages_are_refused(url):
    assert (
        call(url, "GET", "/tasks")[0] == call(url, "GET", "/docs", Sec_Fetch_Site="none")[0] == 200
    )
    for headers in (
        {"Origin": "http://page.test"},
        {"Origin": "null"},
        {"Host": "rebound.test"},
        {"Sec_Fetch_Site": "none"},
    ):
        assert call(url, "POST", "/pause", **headers)[0] == 403
    for options in (
        {"origin": "http://page.test"},
        {"host": "rebound.test", "origin": "http://rebound.test"},
    ):
        with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
            connect(url, **options)
    assert call(url, "GET", "/status")[1]["is_paused"] is False


def test_a_token_is_needed_wherever_one_is_set(monkeypatch):
    with serving(CONFIG, token=TOKEN) as url:
        assert call(url, "GET", "/health")[0] == 200
        with pytest.raises(ConfigError, match="401"):
            RemotePool(url, token=TOKEN.upper())
        with pytest.raises(websocket.WebSocketBadStatusException):
            connect(url)
        monkeypatch.setenv("ROLLOUT_TOKEN", TOKEN)
        assert RemotePool(url).session(TASK).reset(0)[0]["seed"] == 0


@pytest.mark.parametrize("has_tables", [True, False])
def test_without_a_token_it_serves_its_own_user_alone(url, has_tables, monkeypatch, tmp_path):
    if not has_tables:
        monkeypatch.setattr("rollout.programs.peers._TABLES", tmp_path)
    assert call(url, "GET", "/tasks")[0] == 200
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)  # the server is another user's
    assert call(url, "GET", "/health")[0] == 200
    assert call(url, "GET", "/tasks")[0] == call(url, "POST", "/pause")[0] == 403
    with pytest.raises(websocket.WebSocketBadStatusException):
        connect(url)


def test_another_address_needs_a_token_and_a_taken_port_is_named(monkeypatch):
    monkeypatch.delenv("ROLLOUT_TOKEN", raising=False)
    with pytest.raises(ConfigError, match="set ROLLOUT_TOKEN"):
        serve_command(["serve.host=0.0.0.0"])
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ConfigError, match=r"serve\.port"),
    ):
        serve_command([f"serve.port={taken.getsockname()[1]}"])


def test_a_server_that_has_gone_fails_sessions_and_groups():
    with serving(CONFIG) as url:
        pool = RemotePool(url, reconnect_s=0.2)
        pool.pause()
        future, session = pool.submit(TASK, 0), pool.session(TASK)
        session.reset(0)
    with pytest.raises(rollout.EpisodeFailure) as raised:
        session.step("click('1')")
    assert raised.value.cause == "machine" and isinstance(future.exception(30), ConnectionError)


def test_a_queue_that_the_server_has_lost_fails_its_groups_and_no_later_one(url):
    with RemotePool(url) as pool:
        pool.submit(TASK, 0).result(10)
        pool.pause()
        lost = pool.submit(TASK, 1)
        call(url, "DELETE", pool._transport.queue.path)
        later = pool.submit(TASK, 2)
        pool.resume()
        assert later.result(10).seed == 2 and futures.wait([lost], 10).done
    call(url, "PUT", "/queues/a/groups/1", {"task": TASK, "seed": 0})
    assert call(url, "POST", "/queues/a/results", {"after": 1})[0] == 410
    assert call(url, "POST", "/queues/a/results")[1][0]["advantages"] == [0]


def test_groups_that_were_taken_or_cancelled_leave_the_server(url):
    with RemotePool(url) as pool:
        pool.pause()
        kept, dropped = pool.submit(TASK, 0), pool.submit(TASK, 1)
        assert dropped.cancel()
        pool.resume()
        assert kept.result(10).seed == 0
        assert eventually(lambda: "rollout_open_groups 0" in call(url, "GET", "/metrics")[1])
        assert 'stop_reason="task_done"} 1.0' in call(url, "GET", "/metrics")[1]


def test_a_reset_that_waits_takes_no_thread(url):
    holder, *waiting = (connect(url) for _ in range(31))
    say(holder, "reset", task=TASK)
    before = threading.active_count()
    for each in waiting:
        each.send(json.dumps({"type": "reset", "data": {"task": TASK}}))
    assert eventually(lambda: "resetting_sessions 30" in call(url, "GET", "/metrics")[1])
    assert threading.active_count() <= before


def test_a_result_that_cannot_be_read_fails_its_group_and_no_later_one(url, monkeypatch):
    with RemotePool(url) as pool:
        with monkeypatch.context() as patch:
            patch.setattr("rollout.remote.wire.write_episode", lambda episode: {})
            assert "cannot be read" in str(pool.submit(TASK, 0).exception(10))
        assert pool.submit(TASK, 1).result(10).seed == 1


def test_malformed_calls_are_refused_and_the_server_ends_with_its_report(tmp_path):
    with serving(CONFIG, f"output={tmp_path}") as url:
        socket = connect(url)
        say(socket, "reset", task=TASK, seed=0)
        refusal = say(socket, "step", action_str="click('1')", calls=[{"messages": 5}])
        assert refusal.get("code") == "VALIDATION_ERROR"
        assert say(socket, "step", action_str="click('1')")["reward"] == 1
    assert (tmp_path / "report.html").exists()


def test_the_report_reads_a_stored_step_with_malformed_calls(tmp_path, monkeypatch):
    def act(obs):
        return rollout.Decision("click('1')", calls=[rollout.ModelCall(messages=271828)])

    monkeypatch.setattr("rollout.core.decisions.plain_messages", lambda messages, *_: messages)
    with rollout.Pool(CONFIG | {"policy": {"target": act}}, f"output={tmp_path}") as pool:
        assert pool.submit(TASK, 0).result(10).episodes[0].success
    assert "271828" in (tmp_path / "report.html").read_text()


def test_connecting_to_a_server_of_30000_rows_takes_little_memory(cluster, tmp_path):
    cluster.answer = lambda *arguments: None  # so that no browser starts
    row = {"goal": "Say hello.", "start_url": "http://site.test", "answer": "hello"}
    (path := tmp_path / "rows.jsonl").write_text(
        "".join(json.dumps({"id": str(number), **row}) + "\n" for number in range(30_000))
    )
    with serving({"tasks": [{"dataset": str(path)}]}) as url:
        tracemalloc.start()
        try:
            pool = RemotePool(url)
            peak = tracemalloc.get_traced_memory()[1]  # of the client and the server together
        finally:
            tracemalloc.stop()
        assert len(pool.tasks) == 30_000 and peak < 30 * 2**20


def test_the_policy_version_outlasts_a_restart_of_the_server():
    port = free_port()
    with serving(CONFIG, port=port) as url:
        trainer, bystander = RemotePool(url), RemotePool(url)
        trainer.policy_version = 7
        assert bystander.policy_version == 7
    with serving(CONFIG, port=port):
        assert trainer.submit(TASK, 0).result(10).policy_version == 7
        trainer.policy_version = 2
        assert bystander.policy_version == 2
        trainer.close()
