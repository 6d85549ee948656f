"""The tutorials, followed as they are written. test_job.py follows the one about clusters."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, archives
from tests.support.model_server import ModelServer, completion
from tests.support.tutorials import steps_of


def test_the_tutorial_gets_a_windowed_batch_on_a_recorded_site(
    cluster, tmp_path, monkeypatch, capsys
):
    page = (ROOT / "docs/archives.md").read_text()
    (tmp_path / "tasks.csv").write_text(re.search(r"```text\n(goal,.*?)```", page, re.S)[1])
    archives.write(tmp_path / "site.wacz", [archives.exchange("https://example.com/", "Hello")])

    def answer(request):
        is_first = "assistant" not in [each["role"] for each in request["messages"]]
        call = (
            {"action": "left_click", "coordinate": [9, 9]}
            if is_first
            else {"action": "answer", "text": "Example Domain"}
        )
        text = json.dumps({"name": "computer_use", "arguments": call})
        return completion(f"<tool_call>{text}</tool_call>", prompt_token_ids=[1, 2], token_ids=[3])

    monkeypatch.chdir(tmp_path)
    with ModelServer(answer) as server:
        monkeypatch.setattr(sys, "argv", ["window.py", server.url("/v1")])
        exec(steps_of("training")[0]["window.py"], names := {})
    assert all(each.success for each in names["group"].episodes)
    assert capsys.readouterr().out.count("3 tokens, 2 pictures") == 4


@pytest.mark.parametrize("name", ["first-run", "own-task", "own-app", "own-agent", "training"])
def test_a_tutorial_works(name, ray_cluster, tmp_path):
    files, commands = steps_of(name)
    for file, text in files.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(text)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "RAY_ADDRESS": ray_cluster.partition("=")[2]}
    assert commands
    for command in commands:
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "  0%" not in done.stdout, "a task was never solved"
