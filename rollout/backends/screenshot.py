"""A screenshot that is converted only when someone needs its other form."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rollout.core.messages import as_png, encoded_as, media_type_of
from rollout.core.types import Observation

_STRIP = 32


class Screenshot:
    def __init__(self, png: bytes | None = None, pixels: NDArray[np.uint8] | None = None) -> None:
        """`png` may also be a JPEG or a WebP."""
        self._encoded = png
        self._pixels = pixels

    def pixels(self) -> NDArray[np.uint8]:
        """Returns a new array of height by width by RGB."""
        if self._pixels is not None:
            return np.array(self._pixels)
        with Image.open(io.BytesIO(self.encoded())) as image:
            rgb = image if image.mode == "RGB" else image.convert("RGB")
            pixels = np.empty((rgb.height, rgb.width, 3), np.uint8)
            # In strips, since Pillow would make three whole copies, which takes twice as long.
            for top in range(0, rgb.height, _STRIP):
                box = (0, top, rgb.width, min(rgb.height, top + _STRIP))
                pixels[top : top + _STRIP] = np.asarray(rgb.crop(box))
            return pixels

    def encoded(self) -> bytes:
        """Returns the picture in the format in which it was taken, or else as a PNG."""
        if self._encoded is None:
            self._encoded = as_png(self._pixels)
        return self._encoded

    def replaced_by(self, image: Image.Image) -> "Screenshot":
        """Returns the image as a screenshot of this one's format."""
        return Screenshot(encoded_as(image, media_type_of(self.encoded())))

    def png(self) -> bytes:
        """Returns the picture as a PNG file's bytes."""
        is_png = media_type_of(self.encoded()) == "image/png"
        return self.encoded() if is_png else as_png(self.pixels())


def decoded(observation: Observation) -> Observation:
    """Returns the observation as users get it, with its pictures as arrays."""
    return {k: v.pixels() if isinstance(v, Screenshot) else v for k, v in observation.items()}
