"""Anthropic's computer toolset."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from rollout.actions.parser import MAX_CALLS, ActionCall
from rollout.core.errors import ActionError
from rollout.models.apis.anthropic_messages import AnthropicMessages
from rollout.models.formats.base import Size
from rollout.models.formats.hosted import EMPTY_REPLY, HostedFormat
from rollout.models.formats.keys import holding, press
from rollout.models.formats.pointing import (
    DIRECTIONS,
    WHEEL_CLICK,
    Arguments,
    as_action,
    end,
    unknown,
    wait,
)

_ACTIONS = """key hold_key type cursor_position mouse_move left_mouse_down left_mouse_up left_click
    left_click_drag right_click middle_click double_click triple_click scroll wait screenshot
    zoom""".split()
_LONGEST_SIDE = 1568


class _Arguments(Arguments):
    coordinate: list[float] | None = None
    start_coordinate: list[float] | None = None
    region: tuple[float, float, float, float] | None = None
    text: str | None = None
    repeat: int = Field(1, ge=1, le=MAX_CALLS)
    duration: float | None = None
    scroll_direction: Literal["up", "down", "left", "right"] | None = None
    scroll_amount: float | None = None


class AnthropicComputer(HostedFormat):
    api = AnthropicMessages
    max_pixels = 1_150_000

    def __init__(self, is_phone: bool) -> None:
        super().__init__(is_phone)
        self._results: list[str] = []

    def resize(self, width: int, height: int) -> Size:
        scale = min(1, _LONGEST_SIDE / max(width, height))
        return super().resize(max(1, int(width * scale)), max(1, int(height * scale)))

    def notes(self, observation: Mapping[str, Any]) -> list[str]:
        return self._results

    def parse(self, reply: str) -> str:
        blocks, self._results = json.loads(reply), []
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text").strip()
        if any(block["type"] == "refusal" for block in blocks):
            return str(end("failure", text))
        uses = [block for block in blocks if block["type"] == AnthropicMessages.call_type]
        if not (uses or text):
            raise ActionError(EMPTY_REPLY)
        # The earlier tool, `computer`, has the action among its input.
        given = [_Arguments.read({"action": use["name"], **use["input"]}) for use in uses]
        calls = [call for each in given for call in self._calls(each)]
        if given and given[-1].action == "zoom":
            self.zoom = self._region(*given[-1].need("region"))
        elif any(each.action == "zoom" for each in given):
            self._results.append("Only a zoom that comes last is shown. This is the whole screen.")
        return as_action(calls or [end("success", text)])

    def _calls(self, given: _Arguments) -> list[ActionCall]:
        match given.action:
            case "key":
                return [press([given.need("text")], self.is_phone)] * given.repeat
            case "hold_key":
                return holding([given.need("text")], [wait(given.need("duration"))])
            case "type":
                return [ActionCall("keyboard_type", (given.need("text"),))]
            case "wait":
                return [wait(given.need("duration"))]
            case "screenshot" | "zoom":
                return [wait(0)]
            case "cursor_position":
                sizes = zip(self.at(None), self.picture, self.screen, strict=True)
                x, y = (round(at * shown / side) for at, shown, side in sizes)
                self._results.append(f"The cursor is at X={x},Y={y}.")
                return [wait(0)]
        return holding([given.text] if given.text else [], [self._with_the_mouse(given)])

    def _with_the_mouse(self, given: _Arguments) -> ActionCall:
        match given.action:
            case "mouse_move":
                return self.move(given.need("coordinate"))
            case "left_mouse_down" | "left_mouse_up":
                return ActionCall(given.action.removeprefix("left_"), self.at(given.coordinate))
            case "left_click_drag":
                return self.drag(given.start_coordinate, given.need("coordinate"))
            case "scroll":
                x, y = DIRECTIONS[given.need("scroll_direction")]
                distance = given.need("scroll_amount") * WHEEL_CLICK
                return self.scroll(given.coordinate, x * distance, y * distance)
            case name if name in self.clicks:
                return self.click(given.coordinate, *self.clicks[name])
        raise unknown("action", given.action, _ACTIONS)

    def _region(
        self, left: float, top: float, right: float, bottom: float
    ) -> tuple[int, int, int, int]:
        x0, y0, x1, y1 = map(round, (*self.point(left, top), *self.point(right, bottom)))
        if x1 <= x0 or y1 <= y0:
            raise ActionError("A region is its left, top, right and bottom, in that order.")
        return x0, y0, x1, y1
