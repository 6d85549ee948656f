"""The system prompt of a model that writes tool calls."""

import json
from collections.abc import Mapping
from typing import Any

_PROMPT = """\
You operate {device} to carry out the user's task, one action at a time.

# Tools

This is the function that you have:
<tools>
{tool}
</tools>

Say briefly what you will do. Then call it, as in this example:
<tool_call>
{example}
</tool_call>"""
POINT = {"type": "array", "description": "[x, y], from the top left corner."}
TEXT, NUMBER, FLAG, LIST = ({"type": kind} for kind in ("string", "number", "boolean", "array"))
STATUS = {"type": "string", "enum": ["success", "failure"]}


def tool_prompt(
    device: str,
    name: str,
    size: tuple[int, int],
    actions: Mapping[str, str],
    parameters: Mapping[str, Any],
    example: str,
) -> str:
    """`actions` say what each does, and `parameters` have the JSON Schema of each argument."""
    listed = "\n".join(f"* `{action}`: {text}" for action, text in actions.items())
    action = {"type": "string", "description": listed, "enum": list(actions)}
    properties = {"action": action, **parameters}
    function = {
        "name": name,
        "description": f"Acts on the screen, whose resolution is {size[0]}x{size[1]}.",
        "parameters": {"type": "object", "properties": properties, "required": ["action"]},
    }
    tool = json.dumps({"type": "function", "function": function})
    return _PROMPT.format(device=device, tool=tool, example=example)
