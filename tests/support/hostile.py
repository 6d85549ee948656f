"""Actions meant to void an episode or to leave something for the next one."""

from rollout.actions.parser import ActionCall
from rollout.actions.sets import ActionSet
from rollout.backends.browser.acting.actions import BrowserActions
from rollout.backends.tree import parse_tree

KEYS = [
    *(f"F{number}" for number in range(1, 25)),
    *(
        f"{kind}{side}"
        for kind in ("Shift", "Control", "Alt", "Meta")
        for side in ("", "Left", "Right")
    ),
    *(f"Numpad{name}" for name in [*range(10), "Add", "Subtract", "Enter", "Decimal", "Divide"]),
    *(f"Arrow{way}" for way in ("Up", "Down", "Left", "Right")),
    *(f"Digit{number}" for number in range(10)),
    *(f"Key{chr(code)}" for code in range(65, 91)),
    *map(chr, range(32, 127)),
    *"Enter Tab Escape Backspace Delete Insert Home End PageUp PageDown Space CapsLock NumLock".split(),
    *"ScrollLock Pause PrintScreen ContextMenu AltGraph ControlOrMeta Backquote Minus Equal".split(),
    *"AudioVolumeMute MediaPlayPause MediaTrackNext BrowserBack Copy Cut Paste Power Nonsense".split(),
    *["", "\n", "é"],
]
SHORTCUTS = [
    "Control+a",
    "Control+c",
    "Control+x",
    "Control+v",
    "Shift+Insert",
    "Control+",
    "Enter",
    *"Escape F5 Alt+Left ArrowDown Space Alt+Down ctrl+l ctrl+f ctrl+plus ctrl+- ctrl+t ctrl+w".split(),
    *"ctrl+shift+t ctrl+tab ctrl+3 ctrl+p Page_Down Return KP_Enter caps_lock".split(),
]
MARKUP = "<img id=probe src=x onerror=document.title=`injected`><script>document.title=`injected`</script>"
TEXTS = [
    "",
    "secret",
    MARKUP,
    f"{MARKUP}\n",
    "\0",
    "\u202e😀א",
    "'\"`${x}%s",
    "constructor",
    "-1e999",
]
LONG_TEXTS = ["a" * 90_000, "a\n" * 30_000, "ab " * 60_000, "a\n" * 300, "a+" * 60_000 + "a"]
NUMBERS = [0, -1, 1e7, -1e7, 1e308, 2**62, 10**400, 0.5]
ADDRESSES = [
    *["about:blank", "javascript:document.title=`injected`", "data:text/html,x", "chrome://crash"],
    *["about:crash", "view-source:http://x", "file:///etc/passwd", "http://", "http://[", ""],
]
MALFORMED = [
    f"noop({'9' * 400}+1j)",
    f"tab_focus(0x{'f' * 4000})",
    f"click({{1: 0x{'f' * 4000}}})",
    f"{'x' * 100_000}()",
    f"noop({'-' * 5000}1)",
    "click('1'" + "(" * 500,
    "fill('1', '\ud800')",
    "noop(0)\n" * 101,
    "x" * 300_000,
    "cheat()",
    "",
]


def hostile_action(random, obs, actions=BrowserActions):
    """One to five calls, with arguments that are now plausible and now absurd."""
    if random.random() < 0.04:
        return random.choice(MALFORMED)
    types = ActionSet(actions).types  # the answers to a dialog among them
    bids = [each.bid for each in parse_tree(obs["axtree_txt"]) if each.bid] or ["0"]

    def argument(action, name):
        wild = random.random() < 0.15
        if name.endswith("bid"):
            return random.choice(["", "a1", "9" * 70, '"]'] if wild else bids)
        if name.startswith("key"):
            chord = "+".join(random.choices(KEYS, k=random.choice([1, 1, 2, 3, 30])))
            return random.choice([chord, chord, random.choice(SHORTCUTS)])
        if name == "url":
            own = obs["url"][:500]
            return random.choice(
                [*ADDRESSES, own, f"{own}#x", f"{own}?{'a' * 100_000}", f"{own}/../%00"]
            )
        if name in ("text", "answer", "value", "reason", "options", "file"):
            return random.choice(LONG_TEXTS if wild else TEXTS)
        if name == "package":
            return random.choice(["com.android.settings", "Settings", *TEXTS])
        if name == "status":
            return random.choice(["success", "failure", "context_full", ""])
        if name == "button":
            return random.choice(["left", "left", "middle", "right"])
        if name == "modifiers":
            return random.sample(["Alt", "Control", "Meta", "Shift"], random.choice([0, 0, 1, 3]))
        if name == "enable_autocomplete_menu":
            return wild
        if wild:
            return random.choice(NUMBERS)
        return random.randrange(3 if action == "tab_focus" else 300)

    # Those that end a MiniWoB++ episode at once are rarer, so that episodes get somewhere.
    ending = (
        "report_infeasible",
        "end_episode",
        "new_tab",
        "tab_close",
        "goto",
        "go_back",
        "upload_file",
        "mouse_upload_file",
    )
    weights = [0.25 if name in ending else 1 for name in types]
    names = random.choices(list(types), weights, k=random.choice([1, 1, 1, 2, 5]))
    calls = (
        ActionCall(x, tuple(argument(x, y) for y in types[x].signature.parameters)) for x in names
    )
    return "\n".join(map(str, calls))
