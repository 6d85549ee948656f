"""In each format, a scripted model solves a task with a scroll, a picker, a dialog and a tab."""

import json
import re

import gymnasium as gym
import pytest

from rollout import AbstractBrowserTask, register_task
from rollout.models.formats import FORMATS
from tests.support.chat_policy import chat_policy
from tests.support.formats import qwen, tagged, tars
from tests.support.hosted import HostedServer, message, response
from tests.support.window import place_of

SCREEN = (1280, 704)
PAGE = """<!doctype html><style>body { margin: 0; height: 1104px }
    input, button { position: absolute; left: 100px; top: 720px; width: 200px; height: 30px;
      box-sizing: border-box }</style><input id=day type=date value=2031-04-01>
    <button style="left: 600px" onclick="confirm(`Book ${day.value}?`) && window.open(`/ticket?${day.value}`)">
    Book</button>"""


class Booking(AbstractBrowserTask):
    url = ""

    def __init__(self, seed):
        super().__init__(seed)
        self.viewport = dict(zip(("width", "height"), SCREEN, strict=True))

    def setup(self, page):
        page.goto(self.url)
        return "Book 17 April, close the ticket, and tell me its code.", {}

    def validate(self, page, chat_messages):
        done = "K-2031-04-17" in chat_messages[-1]["message"] and len(page.context.pages) == 1
        return float(done), done, "", {}


register_task("test.booking", Booking)


def in_qwens_words(write):
    return {
        "scroll": lambda: write("scroll", pixels=-5),
        "click": lambda x, y: write("left_click", coordinate=[x, y]),
        "keys": lambda *keys: write("key", keys=keys),
        "answer": lambda text: write("answer", text=text),
    }


UI_TARS = {
    "scroll": lambda: tars("scroll(direction='down')"),
    "click": lambda x, y: tars(f"click(start_box='<|box_start|>({x},{y})<|box_end|>')"),
    "keys": lambda *keys: tars(f"hotkey(key='{' '.join(keys)}')"),
    "answer": lambda text: tars(f"finished(content='{text}')"),
}
WORDS = {
    "qwen2.5-vl": in_qwens_words(qwen),
    "qwen3-vl": in_qwens_words(qwen),
    "qwen3.5": in_qwens_words(tagged),
    "fara": in_qwens_words(qwen) | {"answer": lambda text: f"{text}\n{qwen('terminate')}"},
    "ui-tars": UI_TARS,
    "ui-tars-1.5": UI_TARS,
    "openai-computer": {
        "scroll": lambda: response(
            {"type": "scroll", "x": 9, "y": 9, "scroll_x": 0, "scroll_y": 600}
        ),
        "click": lambda x, y: response({"type": "click", "button": "left", "x": x, "y": y}),
        "keys": lambda *keys: response({"type": "keypress", "keys": [x.upper() for x in keys]}),
        "answer": lambda text: response(text=text),
    },
    "anthropic-computer": {
        "scroll": lambda: message(("scroll", {"scroll_direction": "down", "scroll_amount": 5})),
        "click": lambda x, y: message(("left_click", {"coordinate": [x, y]}), ("screenshot", {})),
        "keys": lambda *keys: message(("key", {"text": "+".join(keys)})),
        "answer": lambda text: message(text=text),
    },
}
#: Of the picture, where it is not the screen's, or of the format's grid.
SIZES = dict.fromkeys(("qwen2.5-vl", "fara", "ui-tars-1.5"), (1288, 700))
SIZES |= dict.fromkeys(("qwen3-vl", "qwen3.5", "ui-tars"), (1000, 1000))


@pytest.fixture(scope="module")
def env(chromium):
    with gym.make("rollout/test.booking", observation="screenshot", dialogs="agent") as made:
        yield made.unwrapped


def script(name, env):
    words, size = WORDS[name], SIZES.get(name, SCREEN)
    codes = []

    def click(*point):
        return words["click"](
            *(round(x * y / z) for x, y, z in zip(point, size, SCREEN, strict=True))
        )

    def close_the_ticket(request):
        codes.extend(re.findall(r"K-[\d-]+", json.dumps(request)))
        return words["keys"]("ctrl", "w")

    return [
        words["scroll"](),
        click(288, 335),
        lambda request: click(*place_of(env, "17")),
        click(700, 335),
        lambda request: words["keys"]("enter" if "Book 2031-04-17?" in str(request) else "esc"),
        close_the_ticket,
        lambda request: words["answer"](f"It is {codes[-1]}."),
    ]


@pytest.mark.parametrize("name", FORMATS)
def test_a_model_books_from_screenshots_alone(env, site, name):
    site.pages["/"], Booking.url = PAGE, site.url()
    site.pages["/ticket"] = "<script>document.title = `K-${location.search.slice(1)}`</script>"
    with HostedServer(name, *script(name, env)) as server:
        seen, total, is_over = env.reset(seed=0)[0], 0, False
        decide = chat_policy(server.policy)
        while not is_over:
            seen, reward, is_over, *_ = env.step(decide(seen).action)
            total += reward
            assert not seen["last_action_error"] and len(server.seen) <= 7
    assert total == 1
    server.check_requests()
