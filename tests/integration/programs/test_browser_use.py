"""browser-use as released, in a venv of its own, on the shop. A script stands in for its model."""

import json
import re

import pytest

import rollout
from tests.support import ROOT, cli, need
from tests.support.model_server import ModelServer, completion

PYTHON = ROOT / ".venv-browser-use/bin/python"


def next_action(text):
    """Changes the last name, or finds a price, from what browser-use has put into its prompt."""
    state = text.rpartition("<browser_state>")[2]

    def index(pattern):
        return int(re.search(rf"\[(\d+)\]<{pattern}", state)[1])

    if name := re.search(r"last name in my profile to ([\w-]+)", text):
        if "id_last_name" in state:
            typing = {"index": index(r"input[^>]*id_last_name"), "text": name[1], "clear": True}
            return [{"input": typing}, {"send_keys": {"keys": "Enter"}}]
        label = "Edit profile" if "Edit profile" in state else "Account"
        return [{"click": {"index": index(rf"a[^\[]*{label}\s")}}]
    title = re.search(r"What does the (.+?) cost\?", text)[1]
    if "Products matching" in state or "Found" in state:
        return [
            {
                "done": {
                    "text": re.search(r"£[\d.]+", state.partition("Found")[2])[0],
                    "success": True,
                }
            }
        ]
    return [
        {"input": {"index": index("input[^>]*name=q"), "text": f'"{title}"'}},
        {"send_keys": {"keys": "Enter"}},
    ]


def answer(request):
    content = request["messages"][-1]["content"]
    text = content if isinstance(content, str) else "\n".join(x.get("text", "") for x in content)
    notes = dict.fromkeys(("thinking", "evaluation_previous_goal", "memory", "next_goal"), "-")
    reply = json.dumps(notes | {"action": next_action(text)})
    ids = {"prompt_token_ids": list(text.encode()[-50:]), "token_ids": list(reply.encode())}
    return completion(reply, **ids)


@pytest.mark.long
@pytest.mark.timeout(900)
def test_eight_at_a_time_solve_shop_tasks_and_each_model_call_is_a_step(tmp_path, monkeypatch):
    need(PYTHON.exists(), "run `make .venv-browser-use/ready`")
    monkeypatch.setenv("ANONYMIZED_TELEMETRY", "false")
    monkeypatch.setenv("BROWSER_USE_CONFIG_DIR", str(tmp_path / "config"))
    monkeypatch.setenv("BROWSER_USE_VERSION_CHECK", "false")
    command = [str(PYTHON), str(ROOT / "tests/support/peers/browser_use_agent.py")]
    with ModelServer(answer) as server:
        config = {
            "imports": ["tasks.oscar"],
            "tasks": ["oscar.change-name", "oscar.find-price"],
            "seeds": 2,
            "group_size": 2,
            "max_steps": 8,
            "policy": server.policy | {"command": command},
            "browser": {"cdp": True, "actors": 8},
            "limits": {"step_s": 120},
            "output": str(tmp_path / "run"),
        }
        episodes = list(rollout.run(config))
    assert [each.total_reward for each in episodes] == [1] * 8, "\n".join(
        min(episodes, key=lambda x: x.total_reward or 0).log
    )
    assert max(x.started_at for x in episodes) < min(x.started_at + x.duration_s for x in episodes)
    steps = [step for each in episodes for step in each.steps]
    assert len(steps) == len(server.seen)
    assert all(x.screenshot and bytes(x.response_token_ids).decode() == x.response for x in steps)
    cli("export", tmp_path / "run", "--format", "trajectories", "--to", tmp_path / "out")
    lines = [json.loads(x) for path in (tmp_path / "out").glob("*.jsonl") for x in path.open()]
    assert len(lines) == len(steps) and all(x["images"] and x["advantage"] == 0 for x in lines)
