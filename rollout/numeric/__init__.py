"""Observations and actions as numbers, for policies that cannot read text. No Ray or torch."""

from rollout.config.schema import NumericConfig
from rollout.numeric.codec import Codec
from rollout.numeric.elements import ElementCodec
from rollout.numeric.pixels import PixelCodec


def make_codec(config: NumericConfig) -> Codec:
    if config.form == "pixels":
        return PixelCodec(config.image_size, config.grid)
    return ElementCodec(config.max_elements, config.max_texts)
