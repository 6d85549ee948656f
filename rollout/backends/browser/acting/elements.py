"""Acts on elements by bid. The reader finds where and whether; real input does the rest."""

from collections.abc import Callable
from typing import Any

from rollout.backends.browser.acting.keyboard import Keyboard
from rollout.backends.browser.acting.keys import combination
from rollout.backends.browser.acting.pointer import Point
from rollout.backends.browser.chromium.devtools import Json, ProtocolError
from rollout.backends.browser.isolation.context import TabbedContext
from rollout.core.errors import ActionError

_AIMS = 3
_LONGEST_BID = 80


class Elements:
    """Each method raises ActionError, at once, with what is in the way."""

    def __init__(
        self, context: TabbedContext, keyboard: Keyboard, forces: bool, note: Callable[[Json], None]
    ) -> None:
        """`note` is told the `box` of what is acted on, and whether that `mayHaveScrolled`."""
        self._context, self._keyboard, self._forces, self._note = context, keyboard, forces, note

    def point(self, bid: str, is_blind: bool = False) -> Point:
        """Returns where the mouse reaches the element. With `is_blind`, it may be covered."""
        point: Point = self._aim(bid, presses=False, is_blind=is_blind)["point"]
        return point

    def check_exists(self, bid: str) -> None:
        self._ask("locate", bid)

    def press(self, bid: str, click: Callable[[Point], None]) -> None:
        for _ in range(_AIMS):
            if not (point := self._aim(bid, presses=True).get("point")):
                return  # an option of a closed list, which the reader has chosen
            tab, frame = self._context.tab, self._frame(bid)
            click(point)
            outcome = tab.answer_unless_leaving(tab.ask("outcomeOfPress", frame=frame)) or {}
            if other := outcome.get("pressed"):
                raise ActionError(
                    f"The click went to {other}, which came over [{bid}] just before."
                )
            if not outcome.get("missed"):
                return
        raise ActionError(f"[{bid}] keeps moving away from the pointer, so it was not clicked.")

    def focus(self, bid: str) -> None:
        self._ask("focus", bid)
        self._note({"mayHaveScrolled": True})

    def fill(self, bid: str, text: str) -> None:
        tab, frame = self._context.tab, self._frame(bid)
        following = self._ask("beginFill", bid, text, self._forces).get("next")
        if not following:
            return
        if following == "replace":
            self._keyboard.press(combination("ControlOrMeta+a"))
        if text:
            self._keyboard.insert(text)
        else:
            self._keyboard.press(combination("Delete"))
        _unless_refused(tab.answer_unless_leaving(tab.ask("endFill", frame=frame)) or {})

    def choose(self, bid: str, options: list[str]) -> None:
        self._ask("chooseOptions", bid, options, self._forces)

    def _aim(self, bid: str, presses: bool, is_blind: bool = False) -> Json:
        try:
            return self._ask(
                "aim", bid, {"presses": presses, "isBlind": is_blind}, is_blind=is_blind
            )
        except ActionError:
            if is_blind or not self._forces:
                raise
        return self._aim(bid, presses, is_blind=True)

    def _frame(self, bid: str) -> str:
        frame = self._context.marks.frame_of(bid) if len(bid) < _LONGEST_BID else None
        if frame is None:
            raise _missing(bid)
        return frame

    def _ask(self, function: str, bid: str, *arguments: Any, is_blind: bool = False) -> Json:
        """Returns the reader's answer, with its `point` and `box` in the tab's coordinates."""
        tab, frames, frame = self._context.tab, self._context.marks.frames, self._frame(bid)
        try:
            if tab.navigating:  # Chromium would hold the call back for the next document
                raise _missing(bid)
            found = _unless_refused(tab.answer(tab.ask(function, bid, *arguments, frame=frame)))
            while holder := frames[frame].holder:
                frame, holder_bid, _ = holder
                reply = tab.ask("leaveFrame", holder_bid, found, is_blind, frame=frame)
                found |= _unless_refused(tab.answer(reply))
        except ProtocolError:
            raise _missing(bid) from None
        self._note(found)
        return found


def _missing(bid: str) -> ActionError:
    return ActionError(f'Could not find element with bid "{bid:.80}".')


def _unless_refused(answer: Json) -> Json:
    if "refusal" in answer:
        raise ActionError(answer["refusal"])
    return answer
