"""Gymnasium spaces for text and for data of no fixed shape."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np


class Instance(gym.Space[Any]):
    """Any value of one Python type. Its sample is that type's empty value."""

    def __init__(self, kind: type) -> None:
        super().__init__()
        self.kind = kind

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def contains(self, x: Any) -> bool:
        return isinstance(x, self.kind)

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return self.kind()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.kind is self.kind

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.kind.__name__})"


class Pixels(Instance):
    """An RGB image of any size, since each task chooses its own."""

    def __init__(self) -> None:
        super().__init__(np.ndarray)

    def contains(self, x: Any) -> bool:
        return super().contains(x) and x.dtype == np.uint8 and x.ndim == 3 and x.shape[2] == 3

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return self.np_random.integers(0, 256, (8, 8, 3), dtype=np.uint8)


class ActionText(Instance):
    def __init__(self) -> None:
        super().__init__(str)

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return "noop(0)"


def observation_space(keys: Iterable[str]) -> gym.spaces.Dict:
    return gym.spaces.Dict({key: _space_of(key) for key in keys})


def _space_of(key: str) -> gym.Space[Any]:
    match key:
        case "screenshot" | "set_of_marks":
            return Pixels()
        case "elapsed_time":
            return gym.spaces.Box(0, np.finfo(np.float64).max, (1,), np.float64)
        case "active_page_index":
            return gym.spaces.Box(0, 2**16, (1,), np.int64)
        case "chat_messages" | "goal_object" | "open_pages_urls" | "open_pages_titles" | "notes":
            return Instance(tuple)
        case "dom_object" | "axtree_object" | "extra_element_properties":
            return Instance(dict)
    return Instance(str)
