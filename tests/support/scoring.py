"""Scores a stored run anew with its own rewards, and compares the two."""

import pandas as pd
import pyarrow.parquet as pq

from rollout.cli.stored.score import score_command
from rollout.rewards.base import AbstractReward


def rewards(*components):
    return {"reward_function": {"reward_components": list(components)}}


def length_of_chat(state, last_action_response):
    return (
        len(state["chat_messages"]) + len(state["dialogs"]) + len(last_action_response.parameters)
    )


def every_built_in(judge, text, log_pattern):
    """`judge` is a ModelServer, `text` is on the last screen, and `log_pattern` in the log."""
    options = {
        "url-match": {"pattern": "."},
        "screen-text": {"text": text, "sticky": True},
        "state-value": {"path": "step", "delta": True},
        "log-event": {"pattern": log_pattern},
        "function": {"target": "tests.support.scoring:length_of_chat"},
        "model-judge": judge.policy,
        "trajectory-judge": judge.policy,
    }
    known = AbstractReward._registry.items()
    names = [name for name, each in known if each.__module__.startswith("rollout.")]
    return rewards(*({"type": x, "weight": 0.3, "options": options.get(x, {})} for x in names))


def assert_scores_alike(folder):
    """Returns what each component has paid in all."""
    again = folder.with_name(f"{folder.name}-again")
    assert score_command(str(folder), [f"output={again}"]) == 0
    for name in ("episodes", "steps"):
        before, now = (_rows(each / name) for each in (folder, again))
        assert before and now == before
    return pd.DataFrame(dict(x["reward_components"] or ()) for x in now).sum()


def _rows(folder):
    rows = [row | {"steps_file": None} for row in pq.read_table(folder).to_pylist()]
    return sorted(rows, key=lambda row: (row["episode_id"], row.get("step")))
