"""OpenAI's `computer` tool."""

import json
from typing import Any, Literal

from pydantic import BaseModel, Field

from rollout.actions.parser import ActionCall
from rollout.core.errors import ActionError
from rollout.models.apis.openai_responses import Responses, actions_of
from rollout.models.formats.hosted import EMPTY_REPLY, HostedFormat
from rollout.models.formats.keys import holding, press
from rollout.models.formats.pointing import Arguments, as_action, end, unknown, wait

_ACTIONS = "click double_click drag keypress move screenshot scroll type wait".split()
_WAIT_S = 2
_MOST_POINTS = 50


class _Point(BaseModel, defer_build=True):
    x: float
    y: float


class _Arguments(Arguments):
    action: str = Field(validation_alias="type")
    x: float | None = None
    y: float | None = None
    button: Literal["left", "right", "wheel", "back", "forward"] = "left"
    keys: list[str] = []
    path: list[_Point] | None = Field(None, min_length=2)
    scroll_x: float = 0
    scroll_y: float = 0
    text: str | None = None

    @property
    def place(self) -> list[float]:
        return [self.need("x"), self.need("y")]


class OpenAiComputer(HostedFormat):
    api = Responses
    request = {"include": ["reasoning.encrypted_content"]}
    max_pixels = 1600 * 900

    def parse(self, reply: str) -> str:
        items = json.loads(reply)
        calls = [item for item in items if item["type"] == Responses.call_type]
        # Only a person may approve these.
        for check in (each for call in calls for each in call.get("pending_safety_checks", ())):
            return str(end("failure", f"A safety check is pending: {check.get('message', '')}"))
        if not calls:
            return str(_answer([part for item in items for part in item.get("content", ())]))
        actions = actions_of(calls)
        return as_action(call for each in actions for call in self._calls(_Arguments.read(each)))

    def _calls(self, given: _Arguments) -> list[ActionCall]:
        match given.action:
            case "keypress":
                return [press(given.keys, self.is_phone)]
            case "type":
                return [ActionCall("keyboard_type", (given.need("text"),))]
            case "wait":
                return [wait(_WAIT_S)]
            case "screenshot":
                return [wait(0)]
            case "click" if given.button in ("back", "forward"):
                return [ActionCall(f"go_{given.button}")]
        return holding(given.keys, self._with_the_mouse(given))

    def _with_the_mouse(self, given: _Arguments) -> list[ActionCall]:
        match given.action:
            case "click":
                return [self.click(given.place, given.button.replace("wheel", "middle"))]
            case "double_click":
                return [self.click(given.place, count=2)]
            case "move":
                return [self.move(given.place)]
            case "scroll":
                return [self.scroll(given.place, given.scroll_x, given.scroll_y)]
            case "drag":
                return self._drag([(each.x, each.y) for each in given.need("path")])
        raise unknown("action", given.action, _ACTIONS)

    def _drag(self, path: list[tuple[float, float]]) -> list[ActionCall]:
        start, *between, last = path
        if self.is_phone or not between:
            return [self.drag(start, last)]
        down = ActionCall("mouse_down", self.at(start))
        moves = [self.move(each) for each in between[:: len(between) // _MOST_POINTS + 1]]
        return [down, *moves, ActionCall("mouse_up", self.at(last))]


def _answer(parts: list[dict[str, Any]]) -> ActionCall:
    """A reply that calls nothing is the model's last word."""
    for part in parts:
        if part["type"] == "refusal":
            return end("failure", part["refusal"])
    if text := "\n".join(part["text"] for part in parts if part["type"] == "output_text").strip():
        return end("success", text)
    raise ActionError(EMPTY_REPLY)
