"""Prompts and replies, with no model and no screen."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollout import ConfigError, Conversation, ReplyFormat
from rollout.actions.sets import ActionSet
from rollout.backends.browser.acting.actions import BrowserActions
from rollout.core.errors import ActionError
from rollout.core.messages import pictures_in
from rollout.models.formats import FORMATS as ALL_FORMATS
from tests.support import ROOT
from tests.support.formats import FORMATS, picture_size, qwen, seen, tagged, tars


def prompts(conversation, count, reply="noop(1)"):
    sent = []
    for number in range(count):
        sent.append(conversation.messages(seen(number)))
        conversation.action(reply)
    return sent


def test_the_default_prompt_matches_its_snapshot():
    """Renew the file when you change the prompt on purpose."""
    sent = prompts(Conversation(), 2)[1]
    assert (
        "\n".join(x["content"] for x in sent)
        == (ROOT / "tests/data/default_prompt.txt").read_text()
    )


@pytest.mark.parametrize("name", ["calls", *FORMATS])
def test_an_appended_prompt_extends_the_last(name):
    sent = prompts(Conversation(name, context="append", inputs=["axtree", "screenshot"]), 8)
    for before, now in zip(sent, sent[1:], strict=False):  # noqa: RUF007
        assert now[:-1] == [*before, {"role": "assistant", "content": "noop(1)"}]
    assert len(pictures_in(sent[-1])) == 8 and str(sent[-1]).count("Buy milk") == 1


@pytest.mark.parametrize("name", ["calls", *FORMATS])
def test_a_window_has_the_latest_pictures_and_is_shortened_by_the_oldest(name):
    talk = Conversation(name, inputs="screenshot", screenshots=4, history=2)
    newest = [pictures_in(each)[-1] for each in prompts(talk, 9)]
    whole = talk.messages(seen(9))
    assert pictures_in(whole)[:-1] == newest[-3:] and str(whole).count("Buy milk") == 1
    assert len(whole) == (2 if name == "calls" else 2 * 6)
    shorter = list(iter(talk.shorter, None))
    assert [pictures_in(each) for each in shorter] == [pictures_in(whole)[-n:] for n in (4, 2, 1)]
    assert all("Buy milk" in str(each) for each in shorter)
    assert talk.shortened == "history dropped; screenshots cut to 1"


@pytest.mark.parametrize(
    ("name", "screen", "limits", "size"),
    [
        ("qwen2.5-vl", (1280, 720), {}, (1288, 728)),
        ("qwen3-vl", (1280, 720), {}, (1280, 704)),
        ("ui-tars-1.5", (1920, 1080), {}, (1932, 1092)),
        ("ui-tars-1.5", (1920, 1080), {"max_pixels": 1280 * 28 * 28}, (1316, 728)),
        ("ui-tars", (160, 210), {}, (252, 336)),
    ],
)
def test_a_picture_gets_the_size_that_the_models_processor_would_give_it(
    name, screen, limits, size
):
    assert picture_size(Conversation(name, **limits).messages(seen(size=screen))) == size


PIECES = [
    *[
        "<tool_call>",
        "</tool_call>",
        "<function=computer_use>",
        "<parameter=action>",
        "wait</parameter>",
        '{"name": "computer_use", "arguments": ',
        "{",
        "}",
        "[" * 3000,
        ", ",
    ],
    *[
        '"action": "left_click"',
        '"action": "scroll"',
        '"action": "key"',
        '"action": "wait"',
        '"keys": []',
    ],
    *[
        '"coordinate": [1e999, 5]',
        '"coordinate": [5, 5]',
        '"time": 1e308',
        '"pixels": NaN',
        "\ud800",
    ],
    *[
        "Action: ",
        "click(",
        "hotkey(",
        "scroll(",
        "type(content='",
        "start_box='(5,5)'",
        "key=''",
        "')",
        ")",
    ],
]
ACTIONS = ActionSet(BrowserActions)


@given(st.sampled_from([*ALL_FORMATS]), st.lists(st.sampled_from(PIECES) | st.text(max_size=5)))
def test_any_reply_gives_an_action_or_an_action_error(name, pieces):
    talk = Conversation(name)
    talk.messages(seen())
    action = talk.action("".join(pieces))
    try:
        assert ACTIONS.parse(action)
    except ActionError:
        assert action.startswith(("noop", "invalid_reply", "keyboard"))


@pytest.mark.parametrize(
    ("name", "reply", "complaint"),
    [
        ("qwen3-vl", "I would noop() here.", "no action"),
        ("qwen3-vl", qwen("left_clik"), "Did you mean 'left_click'"),
        ("qwen3-vl", qwen("left_click"), "needs `coordinate`"),
        ("qwen3-vl", qwen("left_click", coordinate=[1001, 5]), "off the screen"),
        ("qwen3-vl", f"<think>{qwen('wait')}</think>", "no action"),
        ("ui-tars", tars("click(start_box='there')"), "A point is written"),
        ("ui-tars", "Thought: wait()", "no action"),
        ("ui-tars", tars("click(start_box='(5,5)', times=2)"), "Unknown argument 'times'"),
        ("qwen3-vl", qwen("scroll", amount=3), "Unknown argument 'amount'"),
        ("qwen3-vl", qwen("left_click", coordinate=[5, 5], button="right"), "'button'"),
        ("qwen3.5", tagged("wait", seconds=1), "Unknown argument 'seconds'"),
        ("fara", qwen("left_click", coordinate=[5, -1]), "off the screen"),
    ],
)
def test_a_reply_that_does_not_parse_says_why(name, reply, complaint):
    talk = Conversation(name)
    talk.messages(seen())
    ((action, arguments),) = ACTIONS.parse(talk.action(reply))
    assert action == "invalid_reply" and complaint in arguments["reason"]


class Pairs(ReplyFormat):
    grid = 100

    def system_prompt(self):
        return "Answer with x and y."

    def parse(self, reply):
        return f"mouse_click{self.point(*map(int, reply.split()))}"


def test_a_format_and_a_system_prompt_of_ones_own(tmp_path):
    talk = Conversation(Pairs)
    assert talk.messages(seen())[0]["content"] == "Answer with x and y."
    assert talk.action("50 25") == "mouse_click(32.0, 16.0)"
    talk.messages(seen())
    assert talk.action("no").startswith("invalid_reply(")
    (path := tmp_path / "exact.jinja").write_text(
        '{% block system %}{"a": {"b": "{{ width }}x{{ height }}"}}{% endblock %}'
    )
    system, user = Conversation("qwen2.5-vl", template=str(path)).messages(seen(size=(1280, 720)))
    assert system["content"] == '{"a": {"b": "1288x728"}}' and "Buy milk" in str(user)


@pytest.mark.parametrize(
    ("name", "options", "mend"),
    [
        ("qwen3vl", {}, "Did you mean 'qwen3-vl'"),
        ("json:loads", {}, "subclass of rollout.ReplyFormat"),
        ("ui-tars", {"inputs": "axtree"}, "Add screenshot"),
        ("ui-tars", {"context": "append", "screenshots": 2}, "context=window"),
        ("calls", {"max_pixels": 9}, "vision model"),
        ("calls", {"histroy": 9}, "Did you mean 'history'"),
    ],
)
def test_bad_options_name_the_mend(name, options, mend):
    with pytest.raises(ConfigError, match=mend):
        Conversation(name, **options)


def test_a_full_width_colon_and_the_phones_menu_are_read():
    talk = Conversation("ui-tars")
    talk.messages(seen(size=(100, 100)))
    assert talk.action("Action\uff1aclick(start_box='(300,200)')") == "mouse_click(30.0, 20.0)"
    talk = Conversation("qwen3-vl", backend="android")
    talk.messages(seen())
    assert talk.action(qwen("system_button", button="Menu")) == "keyboard_press('AppSwitch')"


def test_fara_is_reminded_of_its_facts():
    talk = Conversation("fara", history=0, screenshots=1)
    prompts(talk, 1, qwen("pause_and_memorize_fact", fact="It costs 9."))
    assert "It costs 9." in str(prompts(talk, 3, qwen("wait"))[-1])
