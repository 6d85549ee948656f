"""A screenshot that is converted only when someone needs its other form."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rollout.types import Observation


class Screenshot:
    def __init__(self, png: bytes | None = None, pixels: NDArray[np.uint8] | None = None) -> None:
        self._png = png
        self._pixels = pixels

    def pixels(self) -> NDArray[np.uint8]:
        """Height by width by RGB, in an array of the caller's own."""
        if self._pixels is not None:
            return np.array(self._pixels)
        with Image.open(io.BytesIO(self.png())) as image:
            return np.array(image if image.mode == "RGB" else image.convert("RGB"))

    def png(self) -> bytes:
        if self._png is None:
            buffer = io.BytesIO()
            Image.fromarray(self.pixels()).save(buffer, "PNG", compress_level=1)
            self._png = buffer.getvalue()
        return self._png


def decoded(observation: Observation) -> Observation:
    """The observation as users get it, with the screenshot as an array."""
    if "screenshot" not in observation:
        return observation
    return {**observation, "screenshot": observation["screenshot"].pixels()}
