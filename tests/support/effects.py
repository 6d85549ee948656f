"""What an action does, in words that our calls and the makers' harnesses can both be put into."""

import itertools

from rollout.actions.sets import ActionSet
from rollout.backends.browser.acting.actions import BrowserActions
from rollout.backends.browser.acting.keys import combination, key_named

SCREEN = (1280, 720)
_ACTIONS = ActionSet(BrowserActions)


def keys(names):
    return ["keys", *(key_named(name).key.lower() for name in names)]


def typed(text):
    """A last newline is Enter."""
    return [["type", text.removesuffix("\n")], *([keys(["Enter"])] if text.endswith("\n") else [])]


def effects_of(action):
    effects = (x for name, given in _ACTIONS.parse(action) for x in _effects(name, given))
    return [effect for effect, _ in itertools.groupby(effects)]  # a move to where the mouse is


def _effects(name, given):
    values = [*given.values()]
    match name:
        case "mouse_click":
            return [[given.get("button", "left"), given["x"], given["y"]]]
        case "mouse_dblclick":
            return [["double", *values]]
        case "mouse_move":
            return [["move", *values]]
        case "mouse_drag_and_drop":
            return [["move", *values[:2]], ["drag", *values[2:]]]
        case "scroll_at":
            return [["scroll", given["dy"]]]
        case "keyboard_type":
            return typed(*values)
        case "keyboard_press":
            return [["keys", *(key.key.lower() for key in combination(*values))]]
        case "keyboard_down" | "keyboard_up":
            return [[name.removeprefix("keyboard_"), key_named(*values).key.lower()]]
        case "noop":
            return [["wait"]]
        case "end_episode":
            return [["end"]]
    return [[name, *values]]
