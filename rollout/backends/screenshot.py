"""A screenshot that is converted only when someone needs its other form."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rollout.records.messages import as_png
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
            self._png = as_png(self._pixels)
        return self._png


def decoded(observation: Observation) -> Observation:
    """The observation as users get it, with its pictures as arrays."""
    return {k: v.pixels() if isinstance(v, Screenshot) else v for k, v in observation.items()}
