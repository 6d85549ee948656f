"""The tasks whose verifier holds before the agent has done anything."""

import hashlib
from functools import cache
from pathlib import Path

from rollout.suites.warc_bench.task import Definition

#: `benchmarks/warc_bench.py CHECKOUT flaws` writes it.
PASSING_UNTOUCHED = Path(__file__).with_name("passing_untouched.txt")


def digest_of(task: Definition) -> str:
    """Identifies a page with a verifier, so that a task which has been mended counts as new."""
    text = f"{task.env.data_path} {task.env.start_url} {task.expected}"
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=8).hexdigest()


def flaw_of(task: Definition) -> str | None:
    return "it is flawed: it passes untouched" if digest_of(task) in _known() else None


@cache
def _known() -> frozenset[str]:
    return frozenset(PASSING_UNTOUCHED.read_text().split())
