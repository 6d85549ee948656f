"""Fara-7B: Qwen's tool calls, with a browser's actions."""

from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import quote_plus

from pydantic import AliasChoices, Field

from rollout.actions.parser import ActionCall
from rollout.models.formats.keys import press
from rollout.models.formats.pointing import Arguments, as_action, end, unknown, wait
from rollout.models.formats.qwen import web_address
from rollout.models.formats.tool_calls import (
    Keys,
    Numbers,
    ToolCallFormat,
    before_the_calls,
    read_tool_calls,
)
from rollout.models.formats.tool_prompt import FLAG, LIST, NUMBER, POINT, STATUS, TEXT, tool_prompt

_ACTIONS = {
    "key": "Press `keys` together.",
    "type": "Click at `coordinate` and type `text`. Enter follows, unless `press_enter` is false.",
    "mouse_move": "Move the mouse to `coordinate`.",
    "left_click": "Click at `coordinate`.",
    "scroll": "Scroll up if `pixels` is positive, and down if it is negative.",
    "visit_url": "Open `url`.",
    "web_search": "Search the web for `query`.",
    "history_back": "Go to the previous page.",
    "pause_and_memorize_fact": "Keep `fact` for later.",
    "wait": "Wait for `time` seconds.",
    "terminate": "End the task, with its `status`. What you say before it is your answer.",
}
_PARAMETERS = {
    "keys": LIST,
    "coordinate": POINT,
    **dict.fromkeys(("text", "url", "query", "fact"), TEXT),
    **dict.fromkeys(("press_enter", "delete_existing_text"), FLAG),
    **dict.fromkeys(("pixels", "time"), NUMBER),
    "status": STATUS,
}
_SCROLL_PIXELS = 400
_LONGEST_URL, _LONGEST_FACT = 100, 2000


class _Arguments(Arguments):
    coordinate: Numbers | None = None
    keys: Keys | None = None
    text: str | None = Field(None, validation_alias=AliasChoices("text", "text_value"))
    press_enter: bool = True
    delete_existing_text: bool = False
    pixels: float | None = None
    url: str | None = None
    query: str | None = None
    fact: str | None = None
    time: float = Field(3, validation_alias=AliasChoices("time", "duration"))
    status: Literal["success", "failure"] = "success"


class Fara(ToolCallFormat):
    factor = 28
    min_pixels, max_pixels = 4 * 28**2, 16384 * 28**2

    def __init__(self, is_phone: bool) -> None:
        super().__init__(is_phone)
        self._facts: list[str] = []

    def system_prompt(self) -> str:
        name = "computer_use"
        example = self.write_call(name, {"action": "wait", "time": 1})
        return tool_prompt("a web browser", name, self.picture, _ACTIONS, _PARAMETERS, example)

    def notes(self, observation: Mapping[str, Any]) -> list[str]:
        # The facts are repeated, since a window drops the replies that held them.
        url = observation["url"].partition("?")[0][:_LONGEST_URL]
        return [*(f"You have memorized: {each}" for each in self._facts), f"Current URL: {url}"]

    def parse(self, reply: str) -> str:
        given = [_Arguments.read(each) for each in read_tool_calls(reply)]
        thoughts = before_the_calls(reply)
        return as_action(call for each in given for call in self._calls(each, thoughts))

    def _calls(self, given: _Arguments, thoughts: str) -> list[ActionCall]:
        match given.action:
            case "left_click" | "click":
                return [self.click(given.need("coordinate"))]
            case "mouse_move" | "hover":
                return [self.move(given.need("coordinate"))]
            case "type" | "input_text":
                text, replaces = given.need("text"), given.delete_existing_text
                return self.fill(given.coordinate, text, replaces, given.press_enter)
            case "key" | "keypress":
                return [press(given.need("keys"), self.is_phone)]
            case "scroll":
                sign = (given.need("pixels") < 0) - (given.need("pixels") > 0)
                return [self.scroll(given.coordinate, 0, sign * _SCROLL_PIXELS)]
            case "visit_url":
                url = given.need("url").strip()
                is_query = " " in url and web_address(url) != url
                return [_search(url) if is_query else ActionCall("goto", (web_address(url),))]
            case "web_search":
                return [_search(given.need("query"))]
            case "history_back":
                return [ActionCall("go_back")]
            case "pause_and_memorize_fact":
                self._facts.append(given.need("fact")[:_LONGEST_FACT])
                return [wait(0)]
            case "wait" | "sleep":
                return [wait(given.time)]
            case "terminate" | "stop":
                return [end(given.status, thoughts)]
        raise unknown("action", given.action, _ACTIONS)


def _search(query: str) -> ActionCall:
    return ActionCall("goto", (f"https://www.bing.com/search?q={quote_plus(query)}&FORM=QBLH",))
