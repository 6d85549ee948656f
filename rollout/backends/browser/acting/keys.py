"""The keys of a US keyboard, and the names by which people and models call them."""

import re
import string
import sys
from typing import NamedTuple

from rollout.core.errors import ActionError

MAX_KEYS = 10
NUMPAD = 3
# A plus sign is a key itself where a name should begin.
_NAME = re.compile(r"(.[^+]*)(?:\+|\Z)", re.DOTALL)


class Key(NamedTuple):
    #: These two are as a `KeyboardEvent` has them.
    code: str
    key: str
    #: Its virtual key code on Windows, which pages read as `keyCode`.
    number: int
    #: Its `key` with Shift, if that is another.
    shifted: str = ""
    #: 1 is left, 2 is right, and 3 is the numeric pad.
    location: int = 0


_SIGNS = "Semicolon Equal Comma Minus Period Slash Backquote".split()
_MORE_SIGNS = "BracketLeft Backslash BracketRight Quote".split()
_MOVES = "PageUp PageDown End Home ArrowLeft ArrowUp ArrowRight ArrowDown".split()
_OPERATORS = dict(zip("Multiply Add Comma Subtract Decimal Divide".split(), "*+,-./", strict=True))
_BROWSER = "Back Forward Refresh Stop Search Favorites Home".split()
_MEDIA = """AudioVolumeMute AudioVolumeDown AudioVolumeUp MediaTrackNext MediaTrackPrevious
    MediaStop MediaPlayPause""".split()
_NUMBERS = {
    "Backspace": 8, "Tab": 9, "Clear": 12, "Enter": 13, "Pause": 19, "CapsLock": 20,
    "Escape": 27, "PrintScreen": 44, "Insert": 45, "Delete": 46, "ContextMenu": 93,
    "NumLock": 144, "ScrollLock": 145, "AltGraph": 225,
    **{name: number for number, name in enumerate(_MOVES, 33)},
    **{f"F{index}": 111 + index for index in range(1, 25)},
    **{f"Browser{name}": number for number, name in enumerate(_BROWSER, 166)},
    **{name: number for number, name in enumerate(_MEDIA, 173)},
}  # fmt: skip
#: Of keys that share a `key`, the first is the one that it names.
_KEYS = [
    *(Key(f"Key{x}", x.lower(), ord(x), x) for x in string.ascii_uppercase),
    *(Key(f"Digit{x}", x, ord(x), y) for x, y in zip("0123456789", ")!@#$%^&*(", strict=True)),
    *map(Key, _SIGNS, ";=,-./`", range(186, 193), ":+<_>?~"),
    *map(Key, _MORE_SIGNS, "[\\]'", range(219, 223), '{|}"'),
    Key("Space", " ", 32),
    *(Key(name, name, number) for name, number in _NUMBERS.items()),
    *(
        Key(name + side, name, number + (name == "Meta" and side == "Right"), location=location)
        for name, number in {"Shift": 16, "Control": 17, "Alt": 18, "Meta": 91}.items()
        for location, side in enumerate(("Left", "Right"), 1)
    ),
    *(Key(f"Numpad{x}", str(x), 96 + x, location=NUMPAD) for x in range(10)),
    *(
        Key(f"Numpad{name}", sign, number, location=NUMPAD)
        for number, (name, sign) in enumerate(_OPERATORS.items(), 106)
    ),
    Key("NumpadEnter", "Enter", 13, location=NUMPAD),
]
_BY_KEY = {key.key: key for key in reversed(_KEYS)}
_BY_KEY |= {key.shifted: key._replace(key=key.shifted) for key in _KEYS if key.shifted}
_BY_KEY |= {"\n": _BY_KEY["Enter"], "\r": _BY_KEY["Enter"], "\t": _BY_KEY["Tab"]}
#: The names of xdotool, PyAutoGUI and key caps, by the `key` or the `code` that they mean.
_OTHER_NAMES = {
    # A model that has learned on a Mac means the shortcut, which is Control's here.
    "Meta" if sys.platform == "darwin" else "Control": "controlormeta cmd command mod ⌘",
    "ControlLeft": "ctrl ctl ctrll ctrlleft controll leftctrl lctrl strg",
    "ControlRight": "ctrlr ctrlright controlr rightctrl rctrl",
    "ShiftLeft": "shiftl leftshift lshift",
    "ShiftRight": "shiftr rightshift rshift",
    "AltLeft": "altl leftalt lalt option opt optionleft",
    "AltRight": "altr rightalt ralt optionright",
    "MetaLeft": "win windows winleft super superl metal",
    "MetaRight": "winright superr metar",
    "AltGraph": "altgr",
    "Enter": "return ret \\n",
    "Escape": "esc",
    "Delete": "del forwarddelete",
    "Backspace": "bksp bs",
    "Insert": "ins",
    "Space": "spacebar",
    "Tab": "\\t",
    "CapsLock": "caps",
    "PageUp": "pgup prior",
    "PageDown": "pgdn pgdown next",
    "ContextMenu": "menu apps",
    "PrintScreen": "print prtsc prtscr prntscrn",
    "NumpadEnter": "kpenter",
    **{f"Arrow{way}": f"{way} {way}arrow".lower() for way in ("Up", "Down", "Left", "Right")},
    **{f"Numpad{digit}": f"kp{digit} num{digit}" for digit in range(10)},
    **{f"Numpad{name}": f"{name} kp{name}".lower() for name in _OPERATORS if name != "Comma"},
    **{f"Browser{name}": f"xf86{name.lower()}" for name in _BROWSER},
    "BrowserRefresh": "refresh xf86refresh xf86reload",
    **{f"AudioVolume{name}": f"volume{name.lower()}" for name in ("Mute", "Down", "Up")},
    "+": "plus", "-": "dash hyphen", "=": "equals", ".": "dot", "'": "apostrophe",
    "`": "grave backtick", "~": "tilde asciitilde", "!": "exclam", "@": "at", "$": "dollar",
    "#": "numbersign hash", "%": "percent", "^": "asciicircum caret", "&": "ampersand",
    "*": "asterisk", "(": "parenleft", ")": "parenright", "_": "underscore", ":": "colon",
    "{": "braceleft", "}": "braceright", "|": "bar pipe", '"': "quotedbl", "?": "question",
    "<": "less", ">": "greater",
}  # fmt: skip
_BY_NAME = {name.lower(): key for name, key in _BY_KEY.items() if len(name) > 1}
_BY_NAME |= {key.code.lower(): key for key in _KEYS}
_BY_NAME |= {
    name: _BY_KEY.get(meant) or _BY_NAME[meant.lower()]
    for meant, names in _OTHER_NAMES.items()
    for name in names.split()
}


def key_for(character: str) -> Key | None:
    """Returns the key that types the character, as on the keyboard of its language."""
    is_typable = len(character) == 1 and character.isprintable() and ord(character) <= 0xFFFF
    return _BY_KEY.get(character) or (Key("", character, 0) if is_typable else None)


def key_named(name: str) -> Key:
    """A longer name may be in any letter case, and have blanks, hyphens or underscores."""
    name = name.strip(" ") or name
    if found := key_for(name) or _BY_NAME.get(re.sub("[ _-]", "", name.lower())):
        return found
    raise ActionError(
        f"Unknown key: {name!r:.80}. Give one character, or a name such as Enter, Tab, "
        "ArrowDown or Control+a."
    )


def combination(text: str) -> list[Key]:
    """Returns the keys of a text such as "Control+a", before any of them is pressed."""
    names = _NAME.findall(text := text.strip(" ") or text)
    if not names or "+".join(names) != text:
        names.append("")  # nothing follows its last plus sign
    if len(names) > MAX_KEYS:
        raise ActionError(f"A combination may have {MAX_KEYS} keys at most.")
    return [key_named(name) for name in names]
