"""The tutorials, followed as they are written. test_job.py follows the one about clusters."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.tutorials import steps_of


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
