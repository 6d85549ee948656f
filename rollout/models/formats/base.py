"""What a model's own format has to say: its prompt, its picture sizes and its actions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from rollout.core.errors import ActionError
from rollout.models.apis.base import Api
from rollout.models.apis.chat import Chat

Size = tuple[int, int]
Point = tuple[float, float]


class ReplyFormat(ABC):
    """How one family of models is prompted, and how its replies become our actions.

    It is built for each episode, so it may remember things, such as where the mouse is.

    A subclass may set `grid`, `factor`, `min_pixels`, `max_pixels`, `screenshots` and
    `request`, which has further keys for the server. It can read `is_phone`, and the two
    sizes `screen` and `picture`.

        class Pairs(rollout.ReplyFormat):
            def system_prompt(self):
                return "Answer with the x and y of your click."

            def parse(self, reply):
                return "mouse_click(%s, %s)" % self.point(*map(float, reply.split()))
    """

    #: Each side of a picture is a multiple of this, and its area lies within the two limits.
    factor = 1
    min_pixels = 1
    max_pixels = 2**28
    #: How many of the latest pictures a window holds, unless the config says otherwise.
    screenshots = 3
    #: Coordinates run from 0 to this across the screen. None: they are the picture's pixels.
    grid: int | None = None
    #: Added to each request, unless the server refuses it.
    request: dict[str, Any] = {}
    #: The protocol of the model's server.
    api: type[Api] = Chat
    #: When a screen is sent as a tool's response. Some chat templates keep the reasoning of a
    #: reply only if nothing but such responses follow it.
    tool_responses: Literal["never", "after reasoning", "always"] = "never"

    def __init__(self, is_phone: bool) -> None:
        self.is_phone = is_phone
        #: The width and height of the newest screenshot, and of the picture that was made of it.
        self.screen: Size = (0, 0)
        self.picture: Size = (0, 0)
        #: The left, top, right and bottom of the part that the next picture shows, enlarged.
        self.zoom: tuple[float, float, float, float] | None = None

    @abstractmethod
    def system_prompt(self) -> str:
        """Returns the text that tells the model how to answer."""

    @abstractmethod
    def parse(self, reply: str) -> str:
        """Returns our action for the `reply`, such as "mouse_click(20, 30)". Whatever it raises
        is the agent's error.
        """

    def notes(self, observation: Mapping[str, Any]) -> list[str]:
        """Returns further lines for the prompt of this observation."""
        return []

    def with_tool_calls(self, text: str, tool_calls: Sequence[Mapping[str, Any]]) -> str:
        """Returns a reply as the model wrote it, before a server split it into `text` and
        `tool_calls`.
        """
        return text

    def resize(self, width: int, height: int) -> Size:
        """Returns the size for a screenshot of `width` by `height` that the model's own
        processor would leave as it is.
        """
        factor = self.factor
        sides = [max(factor, round(side / factor) * factor) for side in (width, height)]
        if math.prod(sides) > self.max_pixels:
            shrink = math.sqrt(width * height / self.max_pixels)
            sides = [
                max(1, math.floor(side / shrink / factor)) * factor for side in (width, height)
            ]
        elif math.prod(sides) < self.min_pixels:
            grow = math.sqrt(self.min_pixels / (width * height))
            sides = [math.ceil(side * grow / factor) * factor for side in (width, height)]
        return sides[0], sides[1]

    def point(self, x: float, y: float) -> Point:
        """Returns the model's `x` and `y` in pixels of the screenshot."""
        across, down = (self.grid, self.grid) if self.grid else self.picture
        if not (0 <= x <= across and 0 <= y <= down):
            raise ActionError(f"({x:g}, {y:g}) is off the screen, which is {across} by {down}.")
        width, height = self.screen
        return round(min(x * width / across, width - 1), 1), round(
            min(y * height / down, height - 1), 1
        )
