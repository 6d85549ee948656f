"""Replies as each model's makers publish them, with coordinates worked out here and not by us."""

import base64
import io
import json

import numpy as np
from PIL import Image

from rollout.core.messages import pictures_in

FORMATS = ["qwen2.5-vl", "qwen3-vl", "ui-tars", "ui-tars-1.5"]


def seen(shade=0, size=(64, 64), **more):
    return {
        "goal": "Buy milk.",
        "url": "u",
        "last_action_error": "",
        "axtree_txt": f"[1] button '{shade}'",
        "screenshot": np.full((*size[::-1], 3), shade, np.uint8),
        **more,
    }


def picture_size(messages):
    content = base64.b64decode(pictures_in(messages)[-1].partition(",")[2])
    return Image.open(io.BytesIO(content)).size


def as_the_model_sees(name, point, screen, messages, phone=False):
    """Whole numbers, as the models write them."""
    grids = {"qwen3-vl": (999, 999) if phone else (1000, 1000), "ui-tars": (1000, 1000)}
    scale = grids.get(name) or picture_size(messages)
    return [round(at * to / side) for at, to, side in zip(point, scale, screen, strict=True)]


def qwen(action, tool="computer_use", **arguments):
    call = json.dumps({"name": tool, "arguments": {"action": action, **arguments}})
    return f"Action: I use noop() of the {action} kind.\n<tool_call>\n{call}\n</tool_call>"


def tagged(action, tool="computer_use", **arguments):
    """As Qwen3.5 writes a call."""
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in arguments.items()}
    parameters = (
        f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in ({"action": action} | texts).items()
    )
    return f"Action: Go on.\n<tool_call>\n<function={tool}>\n{''.join(parameters)}</function>\n</tool_call>"


def tars(call):
    return f"Thought: I will wait() no longer.\nAction: {call}"


def clicks(name, x, y, phone=False):
    """Every published way to click there."""
    if name.startswith("qwen"):
        return [
            qwen("click", "mobile_use", coordinate=[x, y])
            if phone
            else qwen("left_click", coordinate=[x, y])
        ]
    return [
        tars(f"click(start_box='({x},{y})')"),
        tars(f"click(start_box='<|box_start|>({x},{y})<|box_end|>')"),
        tars(f"click(point='<point>{x} {y}</point>')"),
    ]


def targets(width, height):
    """The centres of squares of 6 px in each corner, and in the middle."""
    corners = [(x, y) for x in (3, width - 3) for y in (3, height - 3)]
    return [*corners, (width // 2, height // 2)]
