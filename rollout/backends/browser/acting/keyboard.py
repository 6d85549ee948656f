"""The keyboard of one episode."""

import contextlib
import sys
from collections.abc import Iterator, Sequence

from rollout.backends.browser.acting.keys import NUMPAD, Key, key_for
from rollout.backends.browser.acting.shortcuts import Shortcuts
from rollout.backends.browser.isolation.context import TabbedContext
from rollout.backends.browser.window.window import Window
from rollout.core.errors import ActionError

_MODIFIERS = {"Control": 2, "Alt": 1, "Meta": 4, "Shift": 8}
#: On macOS these belong to the menu bar, which a headless browser lacks.
_MAC_COMMANDS = {"a": "selectAll", "c": "copy", "v": "paste", "x": "cut", "z": "undo"}
_COPYING = ("KeyC", "KeyX", "Insert", "Delete")


class Keyboard:
    """Which keys are down is known only here, so none can stay down for the next episode."""

    def __init__(self, context: TabbedContext, window: Window, shortcuts: Shortcuts | None) -> None:
        """A phone has no shortcuts."""
        self._context, self._window, self._shortcuts = context, window, shortcuts
        #: The codes of the keys whose press the page has got, and whose release it is owed.
        self._sent: set[str] = set()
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
        chord = self._chord(key, value)
        if key.key not in _MODIFIERS and self._is_taken(chord, text.strip("\r")):
            return
        if not self._context.slot.dialogs.open:
            self._send_down(key, value, text, is_repeat)
        if self._shortcuts and chord in self._shortcuts:
            tab = self._context.tab
            if not any(tab.ask_readers("hasKeptKey", key.code).values()):
                self._shortcuts.run(chord)

    def _is_taken(self, chord: str, text: str) -> bool:
        """Gives a key to the browser's window, if the page would not get it."""
        if self._window.take_key(chord, text):
            return True
        panel = self._window.panel
        has_focus = bool(panel and panel.has_focus)
        shortcuts = self._shortcuts
        if shortcuts and chord in shortcuts and (has_focus or shortcuts.is_reserved(chord)):
            shortcuts.run(chord)
            return True
        if panel and has_focus:
            raise ActionError(f"{chord or 'Typing'} does nothing now. {panel.note()}")
        return False

    def _chord(self, key: Key, value: str) -> str:
        """Returns a name such as "Control+Shift+t"."""
        held = [name for name, bit in _MODIFIERS.items() if self.modifiers & bit]
        name = value.lower() if len(value) == 1 else value
        return "+".join([*held, "Space" if key.code == "Space" else name])

    def _send_down(self, key: Key, value: str, text: str, is_repeat: bool) -> None:
        self._sent.add(key.code)
        is_menus = sys.platform == "darwin" and self.modifiers == _MODIFIERS["Meta"]
        commands = [_MAC_COMMANDS[value]] if is_menus and value in _MAC_COMMANDS else []
        typed = {"text": text, "unmodifiedText": text, "commands": commands}
        self._send("keyDown" if text else "rawKeyDown", key, autoRepeat=is_repeat, **typed)

    def up(self, key: Key) -> None:
        self._held.pop(key.code, None)
        if key.code in self._sent and not self._context.slot.dialogs.open:
            self._sent.discard(key.code)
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
        if not (text and self._is_taken("", text)):
            self._context.tab.send_input("Input.insertText", {"text": text})

    def _value(self, key: Key) -> str:
        is_shifted = bool(self.modifiers & _MODIFIERS["Shift"])
        if self._is_caps_lock_on and key.code.startswith("Key") and key.key.islower():
            is_shifted = not is_shifted
        return (key.shifted or key.key) if is_shifted else key.key

    def _send(self, kind: str, key: Key, **more: object) -> None:
        # A capital or a sign that is asked for by itself is typed with Shift.
        implied = _MODIFIERS["Shift"] if key.key == key.shifted and not self.modifiers else 0
        event = {
            "type": kind,
            "modifiers": self.modifiers | implied,
            "key": self._value(key),
            "code": key.code,
            "windowsVirtualKeyCode": key.number,
            "location": key.location,
            "isKeypad": key.location == NUMPAD,
        }
        self._context.tab.send_input("Input.dispatchKeyEvent", event | more)
