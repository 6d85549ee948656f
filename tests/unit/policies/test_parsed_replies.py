"""A server's parsers take a reply apart. The action and the history are as the model wrote them."""

import json

import pytest

from rollout.models.client import Endpoint, PromptTooLong
from tests.support.chat_policy import chat_policy
from tests.support.formats import qwen, seen, tagged
from tests.support.hosted import HostedServer, message, response
from tests.support.model_server import ModelServer, completion, refusal

TYPED = "keyboard_type('é')"
PROSE = "Action: Go on."


def parsed(content=PROSE, choice=(), **fields):
    choices = [{"message": {"content": content, **fields}, **dict(choice)}]
    return refusal(200, {"choices": choices, "prompt_token_ids": [1]})


def byte_by_byte(text):
    entries = [{"token": "?", "bytes": [each], "logprob": -1} for each in text.encode()]
    return {"logprobs": {"content": entries}}


@pytest.mark.parametrize(("name", "write"), [("qwen3-vl", qwen), ("qwen3.5", tagged)])
def test_a_call_that_the_server_has_taken_out_is_put_back(name, write):
    whole = write("type", text="é")
    arguments = json.dumps({"action": "type", "text": "é"})
    tool_calls = [{"id": "1", "function": {"name": "computer_use", "arguments": arguments}}]
    script = [
        parsed(choice=byte_by_byte(f"Hm.</think>\n\n{whole}<|im_end|>")),
        parsed(choice={"token_ids": [5]}),
        parsed(tool_calls=tool_calls),
    ]
    with ModelServer(*script) as server:
        server.pages["/detokenize"] = lambda _: refusal(200, {"prompt": f"{whole}<|im_end|>"})
        options = {"logprobs": False, "return_token_ids": False}
        decide = chat_policy({**server.policy, "format": name, "options": options})
        decisions = [decide(seen()) for _ in script]
    assert [each.action for each in decisions] == [TYPED] * 3
    first, second, third = (each.calls[0] for each in decisions)
    assert first.response == second.response == whole and second.response_token_ids is None
    assert third.tool_calls == tool_calls
    assert third.response.partition("\n")[2] == whole.partition("\n")[2].replace("\\u00e9", "é")
    assert [x["content"] for x in server.seen[-1]["messages"][2::2]] == [whole] * 2
    assert server.seen[0]["return_token_ids"] and "temperature" not in server.seen[0]


@pytest.mark.parametrize(("name", "write"), [("qwen3-vl", qwen), ("qwen3.5", tagged)])
def test_an_appended_prompt_keeps_the_reasoning_where_qwens_template_looks_for_it(name, write):
    """That template keeps it only after the last message that is not a tool's response."""
    with ModelServer(parsed(write("wait"), reasoning="\nIt loads.\n")) as server:
        decide = chat_policy({**server.policy, "format": name, "context": "append"})
        first, second = (decide(seen()).calls[0].messages for _ in range(2))
    *before, reply, screen = second
    assert before == first and "tool_response" not in str(first)
    assert reply["content"] == f"<think>\nIt loads.\n</think>\n\n{write('wait')}"
    assert [x.get("text") for x in screen["content"]] == [
        "<tool_response>\n",
        None,
        "\n</tool_response>",
    ]


@pytest.mark.parametrize(
    "complaint",
    ["Image count 9 exceeds limit 8 per request.", "Request exceeds the KV memory budget"],
)
def test_sglangs_words_for_a_full_context_are_known(complaint):
    with (
        ModelServer(refusal(400, complaint), completion("")) as server,
        pytest.raises(PromptTooLong),
    ):
        Endpoint("base", server.url("/v1"), "NO_KEY", 5).complete([], {}, {})


def test_a_call_that_is_only_considered_or_named_is_not_taken():
    thought = f"I could write {tagged('terminate')}, but"
    script = (
        parsed("", byte_by_byte(thought), reasoning=thought),
        f"A <tool_call>: {tagged('wait')}",
    )
    with ModelServer(*script) as server:
        decide = chat_policy({**server.policy, "format": "qwen3.5"})
        assert decide(seen()).action.startswith("invalid_reply")
        assert decide(seen()).action == "noop(1000)"


HALF = "\ud83d"
_HALF_TYPED = {"name": "computer_use", "arguments": json.dumps({"action": "type", "text": HALF})}


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("qwen3-vl", lambda: parsed(tool_calls=[{"function": _HALF_TYPED}])),
        ("fara", lambda: qwen("pause_and_memorize_fact", fact=HALF)),
        ("openai-computer", lambda: response({"type": "wait"}, call_id="HALF")),
        ("anthropic-computer", lambda: message(("screenshot", {}), text="HALF")),
    ],
)
def test_half_a_surrogate_pair_does_not_break_the_next_request(name, reply):
    if not isinstance(given := reply(), str):
        given.body = given.body.replace("HALF", "\\ud83d")
    with HostedServer(name, given) as server:
        decide = chat_policy(server.policy)
        decide(seen())
        decide(seen())
    assert len(server.seen) == 2
