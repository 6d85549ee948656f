"""A stored step as the page shows it."""

import json
from collections import Counter
from typing import Any

import pyarrow as pa

from rollout.report.kinds import error_kinds
from rollout.report.marks import marks_of
from rollout.report.pictures import given_to
from rollout.store.reader import Row
from rollout.store.schema import error_examples

#: Enough for the list of an episode's steps.
OUTLINE = ("step", "action", "action_error", "reward")
_SHOWN = (
    *OUTLINE,
    *"url axtree_txt reward_components reward_info prompt_shortened unrecorded task_info".split(),
    "policy_info",
    "judging",
)
COLUMNS = (*_SHOWN, "screenshot", "targets", "model_calls")
_LONGEST_TEXT, _LONGEST_LINE = 50_000, 200
_MOST_CHANGES, _LONGEST_CHANGE = 200, 500


def outlined(row: Row) -> Row:
    shown = {key: _cut_short(row[key], _LONGEST_LINE) for key in OUTLINE if row[key] is not None}
    return shown | _error_kind(row)


def shown_step(row: Row, next_tree: str | None = None) -> Row:
    """Without its pictures."""
    shown = {key: _cut_short(row[key]) for key in _SHOWN if row[key] is not None}
    calls = [_shown_call(call) for call in row["model_calls"] or ()]
    if row["axtree_txt"] and next_tree:
        shown["changes"] = _changes(row["axtree_txt"], next_tree)
        shown["isTreeSame"] = row["axtree_txt"] == next_tree
    return shown | _error_kind(row) | {"calls": calls, "marks": marks_of(row)}


def _changes(before: str, after: str) -> list[Row]:
    """The lines that have come, and those that have gone, from the whole trees."""
    old, new = (Counter(map(str.strip, tree.split("\n"))) for tree in (before, after))
    parts = [list(each.elements()) for each in (new - old, old - new)]
    return [
        {"lines": [line[:_LONGEST_CHANGE] for line in lines[:_MOST_CHANGES]], "total": len(lines)}
        for lines in parts
    ]


def _error_kind(row: Row) -> Row:
    examples = error_examples([row["action_error"]])
    return {"errorKind": error_kinds(pa.array(examples))[0].as_py()} if examples else {}


def _shown_call(call: Row) -> Row:
    thought = call.get("reasoning") or _thought_in(call["response"] or "")
    stored = json.loads(call["messages"] or "[]")
    prompt = "\n\n".join(map(_message_text, stored if isinstance(stored, list) else [stored]))
    shown = {"thought": thought, "reply": call["response"], "usage": call.get("usage")}
    # A long prompt keeps its end, which has the newest observation.
    cut = f"(cut short)\n{prompt[-_LONGEST_TEXT:]}" if len(prompt) > _LONGEST_TEXT else prompt
    return {key: _cut_short(value) for key, value in shown.items()} | {
        "prompt": cut,
        "given": given_to(call),
    }


def _thought_in(reply: str) -> str | None:
    for start, end in (("<think>", "</think>"), ("Thought:", "\nAction:")):
        thought, has_end, _ = reply.partition(start)[2].partition(end)
        if has_end:
            return thought.strip()
    return None


def _message_text(message: Any) -> str:
    """A policy may have stored anything that JSON holds."""
    if not isinstance(message, dict) or "content" not in message:
        return json.dumps(message, ensure_ascii=False)
    parts = content if isinstance(content := message["content"], list) else [content]
    texts = (x.get("text", f"[{x.get('type')}]") if isinstance(x, dict) else x for x in parts)
    return "\n".join([f"{message.get('role')}:", *map(str, texts)])


def _cut_short(value: Any, longest: int = _LONGEST_TEXT) -> Any:
    is_long = isinstance(value, str) and len(value) > longest
    return f"{value[:longest]}\n(cut short)" if is_long else value
