"""What the built-in formats share: a pointer that stays where it was put, and checked arguments."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from rollout.actions.parser import ActionCall
from rollout.core.errors import ActionError, suggest
from rollout.models.formats.base import Point, ReplyFormat

#: How far Chromium on Linux scrolls for one click of the wheel.
WHEEL_CLICK = 120
DIRECTIONS = {"down": (0, 1), "up": (0, -1), "right": (1, 0), "left": (-1, 0)}
_BY_COUNT = {2: "mouse_dblclick", 3: "mouse_triple_click"}
_CLICKS = {
    "left_click": ("left", 1),
    "right_click": ("right", 1),
    "middle_click": ("middle", 1),
    "double_click": ("left", 2),
    "triple_click": ("left", 3),
}


class Arguments(BaseModel):
    """The arguments of a model's call. One that is null counts as left out."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    action: str

    @classmethod
    def read(cls, given: Any) -> Self:
        if not isinstance(given, dict):
            raise ActionError("A call's arguments are a JSON object.")
        try:
            return cls.model_validate({k: v for k, v in given.items() if v is not None})
        except ValidationError as error:
            first = error.errors()[0]
            name = f"{(*first['loc'], 'arguments')[0]!s:.80}"
            if first["type"] == "extra_forbidden":
                raise unknown("argument", name, cls.model_fields) from None
            raise ActionError(f"Bad `{name}`: {first['msg']}.") from None

    def need(self, name: str) -> Any:
        if (value := getattr(self, name)) is None:
            raise ActionError(f"The action {self.action} needs `{name}`.")
        return value


def unknown(kind: str, name: str, known: Collection[str]) -> ActionError:
    return ActionError(f"Unknown {kind} '{name:.80}'. {suggest(name[:80], known)}")


def as_action(calls: Iterable[ActionCall]) -> str:
    return "\n".join(map(str, calls))


def wait(seconds: float) -> ActionCall:
    return ActionCall("noop", (round(1000 * seconds),))


def end(status: str, answer: str = "") -> ActionCall:
    return ActionCall("end_episode", (status, answer))


class PointingFormat(ReplyFormat):
    """Its methods take the model's own coordinates. None stands for where the pointer is."""

    clicks = _CLICKS

    def __init__(self, is_phone: bool) -> None:
        super().__init__(is_phone)
        self._mouse: Point | None = None

    def at(self, place: Sequence[float] | None) -> Point:
        """Moves the pointer to a point, or to the centre of a box, and returns where it is."""
        if place is not None:
            if len(place) not in (2, 4):
                raise ActionError("A point is two numbers, x and y.")
            self._mouse = self.point((place[0] + place[-2]) / 2, (place[1] + place[-1]) / 2)
        return self._mouse or (self.screen[0] / 2, self.screen[1] / 2)

    def click(
        self, place: Sequence[float] | None, button: str = "left", count: int = 1
    ) -> ActionCall:
        if place is None and self._mouse is None:
            raise ActionError("A click needs `coordinate`, since the mouse has not been moved.")
        at = self.at(place)
        if count > 1:
            return ActionCall(_BY_COUNT[count], at)
        if button != "left":
            return ActionCall("mouse_click", (*at, button))
        return ActionCall("tap" if self.is_phone else "mouse_click", at)

    def move(self, place: Sequence[float]) -> ActionCall:
        return ActionCall("mouse_move", self.at(place))

    def drag(self, start: Sequence[float] | None, to: Sequence[float]) -> ActionCall:
        name = "swipe" if self.is_phone else "mouse_drag_and_drop"
        return ActionCall(name, (*self.at(start), *self.at(to)))

    def scroll(self, place: Sequence[float] | None, dx: float, dy: float) -> ActionCall:
        return ActionCall("scroll_at", (*self.at(place), dx, dy))

    def fill(
        self, place: Sequence[float] | None, text: str, replaces: bool, submits: bool
    ) -> list[ActionCall]:
        """Types the text, after a click if there is a place."""
        calls = [] if place is None else [self.click(place)]
        if replaces:
            calls += [ActionCall("keyboard_press", (key,)) for key in ("Control+a", "Backspace")]
        if submits and not text.endswith("\n"):
            text += "\n"
        return [*calls, ActionCall("keyboard_type", (text,))]
