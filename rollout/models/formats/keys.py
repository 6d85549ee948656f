"""Keys as models write them, in our actions."""

import re
from collections.abc import Sequence

from rollout.actions.parser import ActionCall
from rollout.core.errors import ActionError

_OUR_NAMES = """Alt AppSwitch ArrowDown ArrowLeft ArrowRight ArrowUp Backspace CapsLock Control
    Delete End Enter Escape Home Insert Menu Meta PageDown PageUp Search Shift Space Tab VolumeDown
    VolumeUp""".split()
_NAMES = {
    **{name.lower(): name for name in _OUR_NAMES},
    **{f"f{number}": f"F{number}" for number in range(1, 13)},
    **{way.lower(): f"Arrow{way}" for way in ("Up", "Down", "Left", "Right")},
    **{f"dpad{way.lower()}": f"Arrow{way}" for way in ("Up", "Down", "Left", "Right")},
    # The browser runs on Linux, where a Mac's shortcuts are Control's.
    **dict.fromkeys(("ctrl", "cmd", "command"), "Control"),
    **dict.fromkeys(("win", "super"), "Meta"),
    "option": "Alt",
    "return": "Enter",
    "esc": "Escape",
    "del": "Delete",
    "pgup": "PageUp",
    "pgdn": "PageDown",
}
#: Android's key codes, where they differ from a keyboard's names.
_ON_A_PHONE = {
    "back": ActionCall("go_back"),
    "home": ActionCall("go_home"),
    "del": ActionCall("keyboard_press", ("Backspace",)),
}
_MODIFIERS = ("Alt", "Control", "Meta", "Shift")
# Models leave the remains of a list around a name, as in "keys=['ctrl'".
_BARE_NAME = re.compile(r"""(?:keys=)?\[?['"]?(.+?)(?:(?<!\+)['"]?\]?)?""", re.DOTALL)


def key_names(keys: Sequence[str]) -> list[str]:
    """Each of `keys` is a name, or several with plus signs between them."""
    bare = (found[1] if (found := _BARE_NAME.fullmatch(x.strip(" "))) else x for x in keys)
    names = [name for each in bare for name in re.split(r"(?<=[^+])\+(?=.)", each)]
    return [_NAMES.get(_plain(name), name.strip(" ") or name) for name in names]


def press(keys: Sequence[str], is_phone: bool) -> ActionCall:
    if not keys:
        raise ActionError("Name the keys to press.")
    if is_phone and len(keys) == 1 and _plain(keys[0]) in _ON_A_PHONE:
        return _ON_A_PHONE[_plain(keys[0])]
    ours = key_names(keys)
    if len(ours) > 1:  # as `cmd` is
        ours = ["Control" if name == "Meta" else name for name in ours]
    if len(ours) > 1 and len(ours[-1]) == 1 and "Shift" not in ours:
        ours[-1] = ours[-1].lower()  # "ctrl+A" is meant without Shift
    return ActionCall("keyboard_press", ("+".join(ours),))


def are_modifiers(keys: Sequence[str]) -> bool:
    return all(name in _MODIFIERS for name in key_names(keys))


def holding(keys: Sequence[str], calls: Sequence[ActionCall]) -> list[ActionCall]:
    """Returns the calls with the keys held down around them."""
    names = key_names(keys)
    downs = [ActionCall("keyboard_down", (name,)) for name in names]
    return [*downs, *calls, *(ActionCall("keyboard_up", (name,)) for name in reversed(names))]


def _plain(name: str) -> str:
    return re.sub(r"^keycode_|[_ ]", "", name.lower()) or name
