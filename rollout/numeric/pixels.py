"""A small picture, and a click on one cell of a grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from rollout.backends.registry import BackendType
from rollout.numeric.codec import Codec, Encoded


@dataclass
class _Picture(Encoded):
    size: tuple[int, int]


class PixelCodec(Codec):
    needs = "screenshot"

    def __init__(self, image_size: int, grid: int) -> None:
        self._image_size, self._grid = image_size, grid
        # Floats, since RLlib's default convolutions fail on bytes.
        self.observation_space = gym.spaces.Box(0, 1, (image_size, image_size, 3), np.float32)
        self.action_space = gym.spaces.Discrete(grid * grid)

    def encode(self, observation: Mapping[str, Any], backend: BackendType) -> Encoded:
        image = Image.fromarray(observation["screenshot"].pixels())
        small = image.resize((self._image_size,) * 2, Image.Resampling.BOX)
        verb, grid = backend.point_action, self._grid
        xs, ys = ([int((cell + 0.5) * size / grid) for cell in range(grid)] for size in image.size)
        actions = [f"{verb}({x}, {y})" for y in ys for x in xs]
        return _Picture(np.asarray(small, np.float32) / np.float32(255), actions, image.size)

    def index_of(self, encoded: Encoded, step: Mapping[str, Any]) -> int | None:
        assert isinstance(encoded, _Picture)
        clicks = step["action"].startswith(("click(", "mouse_click(", "tap("))
        if not (clicks and step["target_box"] and step["action"].count("(") == 1):
            return None
        x, y, width, height = step["target_box"]
        column = int((x + width / 2) * self._grid // encoded.size[0])
        row = int((y + height / 2) * self._grid // encoded.size[1])
        return (
            row * self._grid + column
            if max(row, column) < self._grid and min(row, column) >= 0
            else None
        )
