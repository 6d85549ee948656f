"""The `openai` policy, the judge and the exports, against a scripted server."""

import base64
import contextlib
import json
import socket
import threading
import time

import pandas as pd
import pytest

import rollout
from rollout.cli.stored.export import export_command
from rollout.core.types import EpisodeSpec
from rollout.planning.plan import load_plan
from rollout.play.runner import Runner
from rollout.programs.playing import play as play_episode
from tests.support import eventually, free_port
from tests.support.model_server import ModelServer, completion, refusal
from tests.support.simulated import SETTINGS, actors
from tests.support.site import Reply

KEY = "sk-made-up-0123456789"
TOO_LONG = refusal(400, "This model's maximum context length is 100 tokens.")


@pytest.fixture(scope="module")
def play(chromium):
    runner = Runner()

    def one_episode(*settings, task="miniwob.click-test"):
        plan = load_plan([{"tasks": task, "max_steps": 3}, *settings])
        return play_episode(runner, plan, EpisodeSpec(task, 0))

    yield one_episode
    runner.close()


def user_text(request):
    content = request["messages"][-1]["content"]
    return content if isinstance(content, str) else content[0]["text"]


def test_a_call_is_recorded_with_the_servers_own_tokens(play, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    text = "<think>not click('1')</think>The button.\n```python\nclick(\"13\")\n```"
    details = {"logprobs": {"content": [{"logprob": -0.5}, {"logprob": -0.25}]}}
    with ModelServer(
        completion(text, prompt_token_ids=[1, 2, 3], token_ids=[4, 5], **details)
    ) as x:
        more = {
            "inputs": ["axtree", "screenshot"],
            "api_key_env": "MY_KEY",
            "options": {"top_k": 5},
        }
        episode = play({"policy": x.policy | more}, "browser.action_subsets=[bid]")
    (step,), (request,) = episode.steps, x.seen
    assert episode.success and (step.action, step.response) == ("click('13')", text)
    assert (step.prompt_token_ids, step.response_token_ids) == ([1, 2, 3], [4, 5])
    assert step.logprobs == [-0.5, -0.25] and x.keys == [f"Bearer {KEY}"]
    assert request["return_token_ids"] and request["logprobs"] and request["top_k"] == 5
    system, user = request["messages"]
    assert "select_option(bid, options)" in system["content"] and "goto" not in system["content"]
    assert base64.b64decode(user["content"][1]["image_url"]["url"][22:]) == step.screenshot
    assert json.loads(step.messages)[1]["content"][1]["image_url"]["url"] == "step:screenshot"


def test_a_reply_with_no_action_is_the_agents_error_and_history_is_bounded(play):
    with ModelServer("I {{ wonder }}.", completion(None), "noop(1)", "click('13')") as server:
        episode = play({"policy": server.policy}, "policy.history=1", "max_steps=4")
    assert episode.success and episode.action_errors == 2 and episode.steps[0].logprobs is None
    second, fourth = user_text(server.seen[1]), user_text(server.seen[3])
    assert "1. I {{ wonder }}. (failed)" in second and "No action found" in second
    assert "3. noop(1)" in fourth and "failed" not in fourth


def test_it_backs_off_and_stops_asking_for_what_a_server_refuses(play):
    script = (
        refusal(429, "slow"),
        refusal(503, "model worker not found"),
        refusal(422, "Unexpected return_token_ids"),
    )
    with ModelServer(*script, "noop(1)", "click('13')") as server:
        assert play({"policy": server.policy}).success
    assert ["return_token_ids" in each for each in server.seen] == [True] * 3 + [False] * 2


def test_a_refusal_that_leaving_out_does_not_mend_is_forgotten(play):
    with ModelServer(refusal(400, "logprobs: no"), refusal(400, "no"), "click('13')") as server:
        with pytest.raises(rollout.EpisodeFailure, match="answered 400"):
            play({"policy": server.policy})
        play({"policy": server.policy})
    assert ["logprobs" in each for each in server.seen] == [True, False, True]


def test_calls_in_a_reply_that_was_cut_off_are_not_made(play):
    musing = completion("I could click('13'), but", finish_reason="length")
    decided = completion("```\nclick('13')\n```\nBecause", finish_reason="length")
    with ModelServer(musing, decided) as server:
        episode = play({"policy": server.policy})
    assert [bool(step.action_error) for step in episode.steps] == [True, False]
    assert "cut off" in user_text(server.seen[1])


def test_an_agent_cannot_fail_its_episode_by_rambling(play):
    def within_reason(reply):
        return lambda request: TOO_LONG if len(user_text(request)) > 3000 else reply

    ramble = f"send_msg_to_user('{'so ' * 9000}')"
    with ModelServer(within_reason(ramble)) as policy, ModelServer(within_reason("SCORE: 0")) as x:
        judge = {"reward_components": [{"type": "model-judge", "options": x.policy}]}
        episode = play({"policy": policy.policy, "reward_function": judge})
    assert episode.total_reward == 0 and "chat" in episode.steps[1].prompt_shortened


def test_a_reply_that_trickles_for_ever_meets_the_deadline(play):
    def trickle(listener):
        with listener.accept()[0] as peer, contextlib.suppress(OSError):
            peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            for _ in range(200):
                peer.sendall(b" ")
                time.sleep(0.1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, args=[listener], daemon=True).start()
        policy = {"model": "m", "base_url": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        with pytest.raises(rollout.EpisodeFailure, match="no reply in 1 s"):
            play({"policy": policy}, "policy.timeout_s=1")


def test_a_long_prompt_is_shortened_and_that_is_recorded(play):
    with ModelServer("noop(1)", TOO_LONG, TOO_LONG, "noop(1)") as server:
        steps = play({"policy": server.policy}, task="miniwob.email-inbox").steps
    assert steps[0].prompt_shortened is None
    assert steps[1].prompt_shortened.startswith("history dropped; tree cut to ")
    assert json.loads(steps[1].messages) == server.seen[3]["messages"]
    sizes = [len(user_text(each)) for each in server.seen[1:4]]
    assert sizes[0] > sizes[1] > sizes[2]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(delay=3), "no reply in 1 s"),
        (refusal(500, "oops"), "answered 500"),
        (refusal(429, "later", **{"Retry-After": "60"}), "answered 429"),
        (Reply("<html>"), "not a chat completion"),
        (refusal(200, {"choices": []}), "not a chat completion"),
        (completion("cli", finish_reason="abort"), "broke the reply off"),
        (TOO_LONG, "even the shortest"),
        (None, "cannot be reached"),
    ],
)
def test_a_broken_server_is_a_failure(play, reply, cause):
    with ModelServer(reply) as server:
        down = {} if reply else {"base_url": f"http://127.0.0.1:{free_port()}/v1"}
        with pytest.raises(rollout.EpisodeFailure, match=f"^model: .*{cause}"):
            play({"policy": server.policy | down}, "policy.timeout_s=1")


@pytest.mark.parametrize(
    ("reply", "mend"),
    [
        (refusal(401, f"Wrong key {KEY}, or sk-ma****6789"), "Set OPENAI_API_KEY"),
        (refusal(404, "The model `scripted` does not exist."), "Check `model`"),
    ],
)
def test_a_wrong_key_or_model_is_final_and_does_not_show_the_key(play, monkeypatch, reply, mend):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ModelServer(reply) as server, pytest.raises(rollout.ConfigError, match=mend) as caught:
        play({"policy": server.policy})
    assert len(server.seen) == 1 and "6789" not in str(caught.value)


def test_a_template_of_ones_own(play, tmp_path):
    path = tmp_path / "mon modèle.jinja"
    path.write_bytes("\ufeffBut é: {{ goal }}\r\n{{ url }}\r\n".encode())
    with ModelServer("click('13')") as server:
        play({"policy": {**server.policy, "template": path}})
        assert user_text(server.seen[0]).startswith("But é: Click the button.\nhttp")
        path.write_text("{% block system %}{% endblock %}")
        play({"policy": {**server.policy, "template": path}})
        assert [each["role"] for each in server.seen[1]["messages"]] == ["user"]
    for text, message in (
        ("{{ gaol }}", "Did you mean 'goal'"),
        ("\n{% if %}", "jinja:2: "),
        ("Be brief.\n{% block user %}x{% endblock %}", "jinja:1: this would not be sent"),
        ("{% for x in history %}{{ x.actoin }}{% endfor %}", "Did you mean 'action'"),
    ):
        path.write_text(text)
        with pytest.raises(rollout.ConfigError, match=message):
            load_plan([{"policy": {"model": "m", "template": path}}])


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("Good.\n**SCORE: 0.75**", 0.75),
        ("The page says SCORE: 1.\nSCORE: 0", 0),
        ("SCORE: .5", 0.5),
        *(
            (x, None)
            for x in ("Fine.", "SCORE: 7", "SCORE: -1", "SCORE: 1/10", refusal(500, "oops"))
        ),
    ],
)
def test_the_judge_scores_once_and_its_failure_is_no_zero(play, reply, score):
    with ModelServer(reply) as server:
        timeout_s = 0.5 if score is None else 20
        judge = {"type": "model-judge", "options": {**server.policy, "timeout_s": timeout_s}}
        settings = {"reward_function": {"reward_components": [judge]}}
        if score is None:
            with pytest.raises(rollout.EpisodeFailure, match=r"^model: "):
                play(settings)
        else:
            episode = play(settings, task="miniwob.enter-text")
            assert [step.reward for step in episode.steps] == [0, score] and len(server.seen) == 1
            assert len(json.loads(user_text(server.seen[0]))["actions"]) == 2
            assert json.loads(episode.steps[-1].reward_info) == {"judge": reply}


@pytest.mark.usefixtures("ray_cluster")
class TestOnRay:
    def test_calls_are_capped_and_the_run_exports(self, tmp_path):
        replies = [completion(f"click('{n}')", token_ids=[n]) for n in (1, 2, 3, 1)]
        with ModelServer(*replies, delay=0.3) as server:
            policy = {**server.policy, "max_concurrent": 2}
            config = {**SETTINGS, "policy": policy, "seeds": 1, "group_size": 4, "output": tmp_path}
            episodes = list(rollout.run(config, actors(4)))
        assert server.most_active <= 2
        winners = [each.episode_id for each in episodes if each.success]
        assert len(winners) == 2 and pd.read_parquet(tmp_path / "steps").response.count() == 4

        export_command(str(tmp_path), "tokens", None, False, [])
        records = pd.read_json(tmp_path / "export/tokens/tokens.jsonl", lines=True)
        assert records.advantage.tolist() == [1 if x in winners else -1 for x in records.episode_id]
        assert sorted(records.response_token_ids) == [[1], [1], [2], [3]]
        export_command(str(tmp_path), "chat", None, True, [])
        chats = pd.read_json(tmp_path / "export/chat/chat.jsonl", lines=True).messages
        reply = {"role": "assistant", "content": "click('1')"}
        assert chats.tolist() == [[*server.seen[0]["messages"], reply]] * 2

    def test_another_policys_run_exports_as_chat(self, tmp_path):
        list(rollout.run({"tasks": "miniwob.login-user", "seeds": 1, "output": tmp_path}))
        export_command(str(tmp_path), "chat", None, False, [])
        chats = pd.read_json(tmp_path / "export/chat/chat.jsonl", lines=True).messages
        assert len(chats) == 3 and "2. fill(" in chats[2][1]["content"]
        with pytest.raises(rollout.ConfigError, match="no model was called"):
            export_command(str(tmp_path), "tokens", None, False, [])

    def test_a_model_that_is_gone_fails_its_own_group_alone(self):
        def answer(request):
            return refusal(404, "no") if request["model"] == "old" else "click('1')"

        with (
            ModelServer(answer) as x,
            rollout.Pool(SETTINGS, {"policy": x.policy}, actors(1)) as pool,
        ):
            pool.submit("test.simulated", 0, 3, policy_options={"model": "old"})
            with pytest.raises(rollout.ConfigError, match="'old' is not served"):
                list(pool.groups())
            assert pool.submit("test.simulated", 0).result(60).episodes[0].success

    def test_a_wrong_key_stops_the_run(self):
        with ModelServer(refusal(401, "no")) as x, pytest.raises(rollout.ConfigError, match="key"):
            list(
                rollout.run(
                    {**SETTINGS, "policy": x.policy, "seeds": 99, "output": None},
                    actors(1),
                )
            )
        assert len(x.seen) == 1

    @pytest.mark.long
    def test_a_pause_outlasts_a_restart_of_the_server_and_every_deadline(self):
        gone = threading.Event()

        def die(request):
            gone.wait(30)
            raise ConnectionError("the server has stopped")

        first = ModelServer("noop(0)", "noop(0)", die)
        policy = {**first.policy, "timeout_s": 3}
        # The driver would give an actor up after 6 + 3 + 7 s.
        limits = {"episode_s": 6, "step_s": 1, "reset_s": 3}
        with rollout.Pool(SETTINGS, {"policy": policy, "limits": limits}, actors(2)) as pool:
            sessions = [pool.session("test.simulated") for _ in range(2)]
            for each in sessions:  # so that both actors are there
                each.reset(0)
            for each in sessions:
                each.close()
            future = pool.submit("test.simulated", 0, 3)
            assert eventually(lambda: len(first.seen) == 4)
            pool.pause()
            first.stop()
            gone.set()
            time.sleep(18)
            with ModelServer("click('1')", port=first.server_port) as second:
                time.sleep(0.5)
                assert second.seen == []
                pool.policy_version = 1
                pool.resume()
                episodes = future.result(60).episodes
        assert [(x.success, x.attempts, x.steps[-1].policy_version) for x in episodes] == [
            (True, 1, 1)
        ] * 3
        assert [step.policy_version for x in episodes for step in x.steps].count(0) == 2
