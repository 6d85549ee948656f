"""Qwen's vision models, and those trained from them: `computer_use` and `mobile_use`."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal

from rollout.actions.parser import ActionCall
from rollout.models.formats.keys import are_modifiers, holding, press
from rollout.models.formats.pointing import (
    DIRECTIONS,
    WHEEL_CLICK,
    Arguments,
    as_action,
    end,
    unknown,
    wait,
)
from rollout.models.formats.tool_calls import Keys, Numbers, ToolCallFormat, read_tool_calls
from rollout.models.formats.tool_prompt import LIST, NUMBER, POINT, STATUS, TEXT, tool_prompt

_ON_EITHER = {
    "wait": "Wait for `time` seconds.",
    "answer": "Give `text` as your final answer, which ends the task.",
    "terminate": "End the task, with its `status`.",
}
_ON_A_COMPUTER = {
    "key": "Press `keys` together.",
    "type": "Type `text` into the focused field. With `coordinate`, click there first, replace "
    "the field's text, and press Enter.",
    "mouse_move": "Move the mouse to `coordinate`.",
    "left_click": "Click at `coordinate`.",
    "right_click": "Click the right button at `coordinate`.",
    "middle_click": "Click the middle button at `coordinate`.",
    "double_click": "Click twice at `coordinate`.",
    "triple_click": "Click three times at `coordinate`.",
    "left_click_drag": "Drag from where the mouse is to `coordinate`.",
    "scroll": "Scroll by `pixels`. Positive is up, and negative is down.",
    "hscroll": "Scroll sideways by `pixels`. Positive is right.",
    "navigate": "Open `url`.",
    "go_back": "Go to the previous page.",
    **_ON_EITHER,
}
_ON_A_PHONE = {
    "key": "Press the key that `text` names, such as volume_up.",
    "type": "Type `text` into the focused field.",
    "click": "Tap `coordinate`.",
    "long_press": "Touch `coordinate` for `time` seconds.",
    "swipe": "Move a finger from `coordinate` to `coordinate2`.",
    "system_button": "Press `button`.",
    "open": "Open the app that `text` names.",
    **_ON_EITHER,
}
_BUTTONS = {"type": "string", "enum": ["Back", "Home", "Menu", "Enter"]}
#: A smaller `pixels` counts clicks of the wheel, as in Qwen's own harnesses.
_FEWEST_PIXELS = 50
#: WebGym scrolls from this point, by a screen less this many pixels.
_CORNER, _OVERLAP = (10, 10), 50


class _Arguments(Arguments):
    coordinate: Numbers | None = None
    coordinate2: Numbers | None = None
    start_coordinate: Numbers | None = None
    keys: Keys | None = None
    text: str | None = None
    pixels: float | None = None
    direction: str | None = None
    url: str | None = None
    time: float | None = None
    duration: float | None = None
    button: str | None = None
    status: Literal["success", "failure"] = "success"

    @property
    def seconds(self) -> float:
        return next(each for each in (self.time, self.duration, 1) if each is not None)


def web_address(url: str) -> str:
    """The harnesses take an address without a scheme for a secure one."""
    has_scheme = re.match(r"(?i)[a-z][a-z0-9+.-]*://|about:", url := url.strip())
    return url if has_scheme else f"https://{url}"


class Qwen25(ToolCallFormat):
    factor = 28
    min_pixels, max_pixels = 4 * 28**2, 16384 * 28**2

    @property
    def _actions(self) -> dict[str, str]:
        return _ON_A_PHONE if self.is_phone else _ON_A_COMPUTER

    def system_prompt(self) -> str:
        device, name = (
            ("a phone", "mobile_use") if self.is_phone else ("a computer", "computer_use")
        )
        on_a_phone = {"coordinate2": POINT, "button": _BUTTONS}
        on_a_computer = {"keys": LIST, "pixels": NUMBER, "url": TEXT}
        own = on_a_phone if self.is_phone else on_a_computer
        parameters = {"coordinate": POINT, **own, "text": TEXT, "time": NUMBER, "status": STATUS}
        size = (self.grid, self.grid) if self.grid else self.picture
        example = self.write_call(name, {"action": "wait", "time": 1})
        return tool_prompt(device, name, size, self._actions, parameters, example)

    def parse(self, reply: str) -> str:
        given = [_Arguments.read(each) for each in read_tool_calls(reply)]
        return as_action(call for each in given for call in self._calls(each))

    def _calls(self, given: _Arguments) -> list[ActionCall]:
        if given.action not in self._actions:
            raise unknown("action", given.action, self._actions)
        match given.action:
            case "type":
                is_webgyms = given.coordinate is not None and not self.is_phone
                return self.fill(given.coordinate, given.need("text"), is_webgyms, is_webgyms)
            case "wait":
                return [wait(given.seconds)]
            case "answer":
                return [end("success", given.need("text"))]
            case "terminate":
                return [end(given.status, given.text or "")]
            case "key":
                named = [given.text] if given.text else given.keys
                return [press(given.keys or named or [], self.is_phone)]
            case "navigate":
                return [ActionCall("goto", (web_address(given.need("url")),))]
            case "go_back":
                return [ActionCall("go_back")]
        if self.is_phone:
            return [self._on_a_phone(given)]
        # Qwen3.5 names the keys to hold in `text`, where other models may name their target.
        named = [given.text] if given.text and are_modifiers([given.text]) else []
        return holding(given.keys or named, [self._with_the_mouse(given)])

    def _with_the_mouse(self, given: _Arguments) -> ActionCall:
        match given.action:
            case "left_click_drag" if given.coordinate2:
                return self.drag(given.need("coordinate"), given.coordinate2)
            case "left_click_drag":
                return self.drag(given.start_coordinate, given.need("coordinate"))
            case "mouse_move":
                return self.move(given.need("coordinate"))
            case "scroll" | "hscroll":
                return self._scroll(given)
        button, count = self.clicks[given.action]
        if given.button and given.button.lower() != button:
            raise unknown("argument", "button", ["coordinate"])
        return self.click(given.coordinate, button, count)

    def _scroll(self, given: _Arguments) -> ActionCall:
        if given.direction is None:
            x, y = (1, 0) if given.action == "hscroll" else (0, -1)
            distance = _in_pixels(given.need("pixels"))
            return self.scroll(given.coordinate, x * distance or 0, y * distance or 0)
        if (way := given.direction.lower()) not in DIRECTIONS:
            raise unknown("direction", way, DIRECTIONS)
        (x, y), (width, height) = DIRECTIONS[way], self.screen
        if given.pixels is not None:
            distance = abs(_in_pixels(given.pixels))
            return self.scroll(given.coordinate, x * distance or 0, y * distance or 0)
        at = self.at(given.coordinate) if given.coordinate else _CORNER
        return ActionCall("scroll_at", (*at, x * (width - _OVERLAP), y * (height - _OVERLAP)))

    def _on_a_phone(self, given: _Arguments) -> ActionCall:
        match given.action:
            case "system_button":
                button = given.need("button")
                return press(["AppSwitch" if button.lower() == "menu" else button], is_phone=True)
            case "open":
                return ActionCall("open_app", (given.need("text"),))
            case "long_press":
                at = self.at(given.need("coordinate"))
                return ActionCall("swipe", (*at, *at, round(1000 * given.seconds)))
            case "swipe":
                return self.drag(given.need("coordinate"), given.need("coordinate2"))
        return self.click(given.need("coordinate"))


class Qwen3(Qwen25):
    factor = 32
    min_pixels, max_pixels = 64 * 32**2, 16384 * 32**2
    screenshots = 5
    tool_responses = "after reasoning"

    def __init__(self, is_phone: bool) -> None:
        super().__init__(is_phone)
        self.grid = 999 if is_phone else 1000


class Qwen35(Qwen3):
    tool_responses = "always"  # type: ignore[assignment]

    def write_call(self, name: str, arguments: Mapping[str, Any]) -> str:
        lines = [f"<function={name}>"]
        for key, value in arguments.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            lines += [f"<parameter={key}>", text, "</parameter>"]
        return "\n".join([*lines, "</function>"])


def _in_pixels(pixels: float) -> float:
    return pixels * WHEEL_CLICK if abs(pixels) < _FEWEST_PIXELS else pixels
