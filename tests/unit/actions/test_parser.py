import ast
import contextlib
import gc
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollout.actions.parser import ActionCall, parse_calls
from rollout.actions.sets import ActionSet
from rollout.backends.browser.acting.actions import BrowserActions
from rollout.core.errors import ActionError, ConfigError

ACTIONS = ActionSet(BrowserActions)


def parsed(text):
    return [str(call) for call in parse_calls(text, ACTIONS.types)]


def test_all_33_actions_are_offered_and_their_examples_parse():
    unlisted = {name for name, kind in ACTIONS.types.items() if not kind.listed}
    assert unlisted == {"end_episode", "invalid_reply", "mouse_triple_click"}
    assert len(ACTIONS.types.keys() - unlisted - {"accept_dialog", "dismiss_dialog"}) == 33
    for name, kind in ACTIONS.types.items():
        assert ACTIONS.parse(kind.example)[0][0] == name


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("click('1')\nfill('2', 'a')", ["click('1')", "fill('2', 'a')"]),
        ("click('1'); click('2')  # click('3')", ["click('1')", "click('2')"]),
        ("I'll click (the red one), see f(x): click('1'). Done.", ["click('1')"]),
        ("Not click('1') but\n```python\nclick('2')\n```", ["click('2')"]),
        ("### Action: click('1')", ["click('1')"]),
        ("<action>click(bid='1',\n button='right')</action>", ["click(bid='1', button='right')"]),
        ("fill('1', 'a) click(\"2\") ``` #')", ["fill('1', 'a) click(\"2\") ``` #')"]),
        ('fill("1", "\\ud83d\\ude00")', ["fill('1', '😀')"]),
        ("scroll(0, -1.5)\r\n", ["scroll(0, -1.5)"]),
    ],
)
def test_calls_are_found(text, calls):
    assert parsed(text) == calls


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "No action found"),
        ("clik('1')\nclick('2')", "Did you mean 'click'"),
        ("__import__('os').system('true')", "Unknown action"),
        ("click(open('x').read())", "literals"),
        ("click(f'{1}')", "literals"),
        ("click(**{'bid': '1'})", "literals"),
        ("fill('1', 'open", "quote"),
        ("fill('1', '\\ud83d')", "literals"),
        ("click(" + "[" * 500, "nested"),
        ("noop()\n" * 101, "at most 100"),
        ("x" * 300_000, "longer"),
        ("click(12)", "bad bid"),
        ("click('1', button='top')", "bad button"),
        ("fill('1')", "Usage: fill"),
        ("mouse_move(1e999, 0)", "bad x"),
        (None, "is text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_actions_say_what_is_wrong(text, complaint):
    with pytest.raises(ActionError, match=complaint):
        ACTIONS.parse(text)


def test_subsets_narrow_the_set():
    assert set(ActionSet(BrowserActions, ["nav"]).types) == {
        "noop",
        "end_episode",
        "invalid_reply",
        "goto",
        "go_back",
        "go_forward",
    }
    with pytest.raises(ConfigError, match="Did you mean 'coord'"):
        ActionSet(BrowserActions, ["coords"])


@given(st.lists(st.text(), min_size=1, max_size=4), st.sampled_from(["{}", "So:\n```\n{}\n```"]))
def test_any_text_survives_as_an_argument(values, wrapper):
    calls = [ActionCall("fill", ("1", value)) for value in values]
    assert parse_calls(wrapper.format("\n".join(map(str, calls))), ["fill"]) == calls


PIECES = ["click(", "fill(", "'1'", ")", ",", "'", '"""', "\\", "\n", "#", "```", "[", "x=", "\0"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join))
def test_any_text_gives_known_calls_or_an_action_error(text):
    with contextlib.suppress(ActionError):
        calls = ACTIONS.parse(text)
        assert calls and all(name in ACTIONS.types for name, _ in calls)


def test_a_call_is_read_though_other_code_parses_python_meanwhile():
    """A collection can run other code, or another thread, in the middle of `ast.parse`."""
    interruptions = []

    def interrupt(phase, info):
        if sys._getframe(1).f_code is ast.parse.__code__ and not interruptions:
            interruptions.append(ast.parse("1"))

    options = [str(number) for number in range(5000)]
    gc.callbacks.append(interrupt)
    try:
        assert parsed(f"select_option('1', {options})") == [f"select_option('1', {options})"]
    finally:
        gc.callbacks.remove(interrupt)
    assert interruptions
