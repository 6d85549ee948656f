"""The hosted formats, through their makers' clients."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from rollout.models.formats import FORMATS
from tests.support.chat_policy import chat_policy
from tests.support.formats import seen
from tests.support.hosted import HostedServer, message, response
from tests.support.model_server import refusal

SCREEN = seen(size=(200, 100))


def actions(name, *script, **keys):
    with HostedServer(name, *script) as server:
        decide = chat_policy(server.policy | keys)
        decisions = [decide(SCREEN) for _ in script]
    server.check_requests()
    return [each.action for each in decisions], decisions[0].calls[0], server


def test_every_action_of_openais():
    at, path = {"x": 20, "y": 30}, [{"x": n, "y": n} for n in (1, 2, 3)]
    check = {"id": "1", "message": "A page gives orders."}
    taken, call, _ = actions(
        "openai-computer",
        response({"type": "screenshot"}, {"type": "wait"}, {"type": "type", "text": "<think>"}),
        response({"type": "click", "button": "wheel", "keys": ["SHIFT"], **at}),
        response(
            {"type": "click", "button": "back", **at}, {"type": "double_click", "keys": [], **at}
        ),
        response({"type": "drag", "path": path}, {"type": "move", **at}),
        response({"type": "move", "x": 201, "y": 0}),
        response({"type": "wait"}, pending_safety_checks=[check]),
    )
    assert taken == [
        "noop(0)\nnoop(2000)\nkeyboard_type('<think>')",
        "keyboard_down('Shift')\nmouse_click(20.0, 30.0, 'middle')\nkeyboard_up('Shift')",
        "go_back()\nmouse_dblclick(20.0, 30.0)",
        "mouse_down(1.0, 1.0)\nmouse_move(2.0, 2.0)\nmouse_up(3.0, 3.0)\nmouse_move(20.0, 30.0)",
        "invalid_reply('(201, 0) is off the screen, which is 200 by 100.')",
        "end_episode('failure', 'A safety check is pending: A page gives orders.')",
    ]
    assert call.tool_calls[0]["type"] == "computer_call" and call.usage["prompt_tokens"] == 7


def test_every_action_of_anthropics():
    drag = {"start_coordinate": [1, 2], "coordinate": [3, 4]}
    taken, call, server = actions(
        "anthropic-computer",
        message(("key", {"text": "Page_Down", "repeat": 2}), ("type", {"text": "a"}), text="Go."),
        message(("hold_key", {"text": "shift", "duration": 1})),
        message(("left_click_drag", drag), ("left_mouse_down", {}), ("cursor_position", {})),
        message(("triple_click", {"text": "ctrl"})),
        message(("wait", {"duration": 1}), stop_reason="max_tokens"),
        message(stop_reason="refusal"),
    )
    assert taken == [
        "keyboard_press('PageDown')\nkeyboard_press('PageDown')\nkeyboard_type('a')",
        "keyboard_down('Shift')\nnoop(1000)\nkeyboard_up('Shift')",
        "mouse_drag_and_drop(1.0, 2.0, 3.0, 4.0)\nmouse_down(3.0, 4.0)\nnoop(0)",
        "keyboard_down('Control')\nmouse_triple_click(3.0, 4.0)\nkeyboard_up('Control')",
        "invalid_reply('The reply was cut off at the token limit.')",
        "end_episode('failure', '')",
    ]
    assert "X=3,Y=4" in str(server.seen[3]["messages"][-1])
    assert (call.reasoning, len(call.tool_calls)) == ("Hm.", 2)


def test_a_zoom_shows_its_region_once():
    screen = seen(size=(200, 100))
    screen["screenshot"][:50, :50] = 255
    script = message(("zoom", {"region": [0, 0, 50, 50]})), message(("screenshot", {}))
    with HostedServer("anthropic-computer", *script) as server:
        decide = chat_policy(server.policy)
        for _ in range(3):
            decide(screen)
    sources = (x["messages"][-1]["content"][-1]["content"][-1]["source"] for x in server.seen[1:])
    zoomed, whole = (np.array(Image.open(io.BytesIO(base64.b64decode(x["data"])))) for x in sources)
    assert zoomed.shape == (100, 100, 3) and zoomed.all()
    assert np.array_equal(whole, screen["screenshot"])


class Tuned(FORMATS["anthropic-computer"]):
    screenshots = 2


@pytest.mark.parametrize("name", ["anthropic-computer", Tuned])
def test_anthropic_gets_its_own_key_and_is_asked_again_when_overloaded(monkeypatch, name):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "for-anthropic")
    with HostedServer(
        "anthropic-computer", refusal(529, "Overloaded"), message(text="9")
    ) as server:
        decide = chat_policy(server.policy | {"format": name})
        assert decide(SCREEN).action == "end_episode('success', '9')"
    assert server.keys == ["Bearer for-anthropic"] * 2
