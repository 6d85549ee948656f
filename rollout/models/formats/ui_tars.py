"""UI-TARS: a `Thought:`, and then an `Action:` that is written as a call."""

import re
from collections.abc import Sequence

from rollout.actions.parser import MAX_CALLS, ActionCall, parse_calls
from rollout.core.errors import ActionError
from rollout.models.formats.keys import key_names, press
from rollout.models.formats.pointing import (
    DIRECTIONS,
    WHEEL_CLICK,
    PointingFormat,
    as_action,
    end,
    unknown,
)

_POINT, _SECOND_POINT = "start_box='(x,y)'", "end_box='(x,y)'"
_ON_EITHER = {
    "click": _POINT,
    "drag": f"{_POINT}, {_SECOND_POINT}",
    "type": "content='text'",
    "scroll": f"{_POINT}, direction='down or up or right or left'",
    "wait": "",
    "finished": "content='your answer, if one is asked for'",
}
_ON_A_COMPUTER = {
    **_ON_EITHER,
    "left_double": _POINT,
    "right_single": _POINT,
    "hotkey": "key='ctrl c'",
}
_ON_A_PHONE = {
    **_ON_EITHER,
    "long_press": _POINT,
    "open_app": "app_name='name'",
    "press_home": "",
    "press_back": "",
}
_PROMPT = """\
You operate {device} to carry out the user's task, one action at a time.

## Output Format
Thought: what you will do next, in a sentence or two
Action: one call from below

## Action Space
{actions}

To submit what you type, end it with \\n."""
#: The maker's parser reads these too, though its prompts leave them out.
_UNLISTED = ("call_user", "left_single", "hover", "select", "press", "keydown", "release", "keyup")
_START, _END = ("start_box", "point", "start_point"), ("end_box", "end_point")
_KEY = ("key", "hotkey", "press")
_ARGUMENTS = (*_START, *_END, *_KEY, "content", "direction", "app_name")
_WAIT_MS, _LONG_PRESS_MS = 5000, 1000
_WHEEL_CLICKS = 5
#: Of a small screen, so that no line is scrolled past unseen.
_MOST_OF_A_SCREEN = 0.85
_LABEL = r"Action[:\uff1a]"
_OWNER = re.compile(r"^\s*(?:\w+\.)+(?=\w+\()")
_BETWEEN_CALLS = re.compile(r"(?<=\))\n\n(?=[\w.]+\()")
# The models do not always escape the quotes and newlines in a text.
_LOOSE_TEXT = re.compile(r"(type|finished)\(content=(['\"])(.*)\2\)?", re.DOTALL)


class UiTars(PointingFormat):
    factor = 28
    min_pixels, max_pixels = 100 * 28**2, 16384 * 28**2
    screenshots = 5
    grid: int | None = 1000
    # Its box tokens are special ones. Without them, no later prompt would extend this reply.
    request = {"skip_special_tokens": False}

    @property
    def _actions(self) -> dict[str, str]:
        return _ON_A_PHONE if self.is_phone else _ON_A_COMPUTER

    def system_prompt(self) -> str:
        actions = "\n".join(f"{name}({arguments})" for name, arguments in self._actions.items())
        return _PROMPT.format(device="a phone" if self.is_phone else "a computer", actions=actions)

    def parse(self, reply: str) -> str:
        reply = reply.replace("[EOS]", "")
        # The last that opens a line, since a text that is typed may hold the word too.
        parts = re.split(rf"(?m)^[ \t]*{_LABEL}", reply)
        parts = parts if parts[1:] else re.split(_LABEL, reply)
        if not (parts[1:] and parts[-1].strip()):
            raise ActionError("The reply has no action. Write it after `Action:`.")
        pieces = _BETWEEN_CALLS.split(parts[-1].strip(), MAX_CALLS)
        given = [call for piece in pieces for call in self._read(_OWNER.sub("", piece))]
        return as_action(map(self._call, given))

    def _read(self, text: str) -> list[ActionCall]:
        known = {*self._actions, *_UNLISTED}
        try:
            return parse_calls(text, known)
        except ActionError:
            if loose := _LOOSE_TEXT.fullmatch(text):
                content = re.sub(r"\\([n'\"])", lambda x: x[1].replace("n", "\n"), loose[3])
                return [ActionCall(loose[1], kwargs={"content": content})]
            if text.endswith(")"):
                raise
            return parse_calls(f"{text})", known)

    def _call(self, given: ActionCall) -> ActionCall:
        for name in sorted(given.kwargs.keys() - {*_ARGUMENTS}):
            raise unknown("argument", name, _ARGUMENTS)
        match given.name:
            case "type":
                return ActionCall("keyboard_type", (_argument(given, "content"),))
            case "hotkey" | "press" | "keydown" | "release" | "keyup":
                return self._keys(given)
            case "wait":
                return ActionCall("noop", (_WAIT_MS,))
            case "finished":
                answer = _argument(given, "content") if given.args or given.kwargs else ""
                return end("success", answer)
            case "call_user":
                return end("failure")
            case "open_app":
                return ActionCall("open_app", (_argument(given, "app_name"),))
            case "press_home" | "press_back":
                return ActionCall(given.name.replace("press", "go"))
            case "scroll":
                return self._scroll(given)
        place = _place(given, _START)
        match given.name:
            case "drag" | "select":
                return self.drag(place, _place(given, _END))
            case "long_press":
                return ActionCall("swipe", (*self.at(place), *self.at(place), _LONG_PRESS_MS))
            case "hover":
                return self.move(place)
            case "left_double":
                return self.click(place, count=2)
        return self.click(place, "right" if given.name == "right_single" else "left")

    def _keys(self, given: ActionCall) -> ActionCall:
        """`press` holds its key down until a `release`."""
        keys = re.sub("(?i)(page|arrow) ", r"\1", _argument(given, *_KEY)).split()
        names = key_names(keys)
        if given.name == "hotkey" or len(names) != 1 or self.is_phone:
            return press(keys, self.is_phone)
        way = "down" if given.name in ("press", "keydown") else "up"
        return ActionCall(f"keyboard_{way}", (names[0],))

    def _scroll(self, given: ActionCall) -> ActionCall:
        if self.is_phone and given.kwargs.keys() & {*_END}:  # as the first version writes a swipe
            return self.drag(_place(given, _START), _place(given, _END))
        said = _argument(given, "direction").lower()
        if not (way := next((each for each in DIRECTIONS if each in said), None)):
            raise ActionError("The direction is down, up, right or left.")
        (x, y), (width, height) = DIRECTIONS[way], self.screen
        side = width if x else height
        by_wheel = min(_WHEEL_CLICKS * WHEEL_CLICK, round(_MOST_OF_A_SCREEN * side))
        distance = side // 2 if self.is_phone else by_wheel
        if any(given.kwargs.get(name) for name in _START):
            return self.scroll(_place(given, _START), x * distance, y * distance)
        at = (width / 2, height / 2) if self.is_phone else self.at(None)
        return ActionCall("scroll_at", (*at, x * distance, y * distance))


class UiTars15(UiTars):
    grid = None


def _place(given: ActionCall, names: Sequence[str]) -> list[float]:
    """Reads a point or a box, inside any tags or tokens."""
    text = _argument(given, *names)
    numbers = [float(each) for each in re.findall(r"-?\d+(?:\.\d+)?", text)]
    if len(numbers) not in (2, 4):
        raise ActionError(f"A point is written as '(x,y)', not {text!r:.80}.")
    return numbers


def _argument(given: ActionCall, *names: str) -> str:
    """Finds it by any of its names, or as the only one."""
    for name in names:
        if name in given.kwargs:
            return str(given.kwargs[name]).lstrip(" ")
    if len(given.args) == 1 and not given.kwargs and given.name not in ("drag", "select"):
        return str(given.args[0])
    raise ActionError(f"{given.name}(...) needs `{names[0]}`.")
