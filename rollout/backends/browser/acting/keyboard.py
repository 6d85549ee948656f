"""The keyboard of one episode."""

import contextlib
import sys
from collections.abc import Iterator, Sequence

from rollout.backends.browser.acting.keys import NUMPAD, Key, key_for
from rollout.backends.browser.isolation.context import TabbedContext

_MODIFIERS = {"Alt": 1, "Control": 2, "Meta": 4, "Shift": 8}
#: On macOS these belong to the menu bar, which a headless browser lacks.
_MAC_COMMANDS = {"a": "selectAll", "c": "copy", "v": "paste", "x": "cut", "z": "undo"}
_COPYING = ("KeyC", "KeyX", "Insert", "Delete")


class Keyboard:
    """Which keys are down is known only here, so none can stay down for the next episode."""

    def __init__(self, context: TabbedContext) -> None:
        self._context = context
        self._held: dict[str, Key] = {}
        self._is_caps_lock_on = False

    @property
    def modifiers(self) -> int:
        """The modifiers that are held, as DevTools takes them."""
        return sum({_MODIFIERS.get(key.key, 0) for key in self._held.values()})

    def down(self, key: Key) -> None:
        is_repeat, self._held[key.code] = key.code in self._held, key
        self._is_caps_lock_on ^= key.code == "CapsLock" and not is_repeat
        # The page script reports copying too, but a few documents run no scripts.
        self._context.used_clipboard |= bool(self.modifiers) and key.code in _COPYING
        value = self._value(key)
        text = {"Enter": "\r"}.get(value, value)
        if len(text) > 1 or self.modifiers & ~_MODIFIERS["Shift"]:
            text = ""
        is_menus = sys.platform == "darwin" and self.modifiers == _MODIFIERS["Meta"]
        commands = [_MAC_COMMANDS[value]] if is_menus and value in _MAC_COMMANDS else []
        typed = {"text": text, "unmodifiedText": text, "commands": commands}
        self._send("keyDown" if text else "rawKeyDown", key, autoRepeat=is_repeat, **typed)

    def up(self, key: Key) -> None:
        self._held.pop(key.code, None)
        self._send("keyUp", key)

    @contextlib.contextmanager
    def holding(self, keys: Sequence[Key]) -> Iterator[None]:
        with contextlib.ExitStack() as release:
            for key in keys:
                release.callback(self.up, key)
                self.down(key)
            yield

    def press(self, keys: Sequence[Key]) -> None:
        with self.holding(keys):
            pass

    def type(self, character: str) -> None:
        """Types just that character, whatever Caps Lock says."""
        if key := key_for(character):
            is_on, self._is_caps_lock_on = self._is_caps_lock_on, False
            self.press([key])
            self._is_caps_lock_on = is_on
        else:
            self.insert(character)

    def insert(self, text: str) -> None:
        self._context.tab.send_input("Input.insertText", {"text": text})

    def _value(self, key: Key) -> str:
        is_shifted = bool(self.modifiers & _MODIFIERS["Shift"])
        if self._is_caps_lock_on and key.code.startswith("Key") and key.key.islower():
            is_shifted = not is_shifted
        return (key.shifted or key.key) if is_shifted else key.key

    def _send(self, kind: str, key: Key, **more: object) -> None:
        event = {
            "type": kind,
            "modifiers": self.modifiers,
            "key": self._value(key),
            "code": key.code,
            "windowsVirtualKeyCode": key.number,
            "location": key.location,
            "isKeypad": key.location == NUMPAD,
        }
        self._context.tab.send_input("Input.dispatchKeyEvent", event | more)
