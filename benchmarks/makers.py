"""Runs the makers' own parsers on a table of replies, and writes what each reply does.

    python benchmarks/makers.py OSWORLD UI_TARS FARA WEBGYM

The arguments are git checkouts. The first needs OSWorld's three `mm_agents/qwen*vl_agent.py`.
The tests hold our formats to the table that this writes.
"""

import ast
import asyncio
import json
import logging
import math
import re
import subprocess
import sys
import typing
from types import MethodType, SimpleNamespace
from urllib.parse import quote_plus

from rollout.models.formats import FORMATS
from tests.support import ROOT
from tests.support.effects import SCREEN, keys, typed
from tests.support.replies import REPLIES

TABLE = ROOT / "tests/data/makers_replies.json"
#: What Chromium scrolls for one click of the wheel.
CLICK = 120


def functions_in(checkout, path):
    """Gives a file's functions and methods, without the imports that they do not need."""
    source = subprocess.check_output(["git", "-C", checkout, "show", f"HEAD:{path}"], text=True)
    tree, names = ast.parse(source), {**vars(typing), "logger": logging.getLogger("makers")}
    names |= {"re": re, "json": json, "ast": ast, "math": math}
    names |= {"quote_plus": quote_plus, "WebSurferEvent": dict, "IMAGE_FACTOR": 28}
    names |= {"MIN_PIXELS": 100 * 28**2, "MAX_PIXELS": 16384 * 28**2, "MAX_RATIO": 200}
    members = [x for each in tree.body if isinstance(each, ast.ClassDef) for x in each.body]
    found = [
        x for x in [*tree.body, *members] if isinstance(x, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    for each in found:
        each.decorator_list = []
    code = "from __future__ import annotations\n" + "\n".join(map(ast.unparse, found))
    exec(code, names)
    return names


def instance(functions, **attributes):
    self = SimpleNamespace(**attributes)
    for name, function in functions.items():
        if getattr(function, "__globals__", None) is functions:
            vars(self).setdefault(name, MethodType(function, self))
    return self


def run_pyautogui(lines):
    """Gives the effects of the code that a harness would run."""
    effects = []

    def click(kind):
        return lambda x, y, button=None: effects.append([kind or button or "left", x, y])

    pyautogui = SimpleNamespace(
        click=click(None),
        rightClick=click("right"),
        middleClick=click("middle"),
        doubleClick=click("double"),
        moveTo=lambda x, y: effects.append(["move", x, y]),
        dragTo=lambda x, y, duration: effects.append(["drag", x, y]),
        scroll=lambda clicks, **_: effects.append(["scroll", -CLICK * clicks]),
        hotkey=lambda *names: effects.append(keys(names)),
        press=lambda name: effects.append(keys([name])),
        keyDown=lambda name: effects.append(["down", keys([name])[1]]),
        keyUp=lambda name: effects.append(["up", keys([name])[1]]),
        typewrite=lambda text: effects.extend(typed(text)),
        write=lambda text, interval: effects.extend(typed(text)),
    )
    for line in lines:
        if line in ("WAIT", "DONE"):
            effects.append(["wait" if line == "WAIT" else "end"])
        else:
            exec(line, {"pyautogui": pyautogui})
    return effects


def osworld(checkout, agent, format_name):
    functions = functions_in(checkout, f"mm_agents/{agent}_agent.py")
    kind = "absolute" if format_name == "qwen2.5-vl" else "relative"
    self, picture = instance(functions, coordinate_type=kind), picture_of(format_name)
    return lambda reply: run_pyautogui(self.parse_response(reply, *SCREEN, *picture)[1])


def ui_tars(checkout, model_type):
    functions, (width, height) = functions_in(checkout, "codes/ui_tars/action_parser.py"), SCREEN

    def read(reply):
        actions = functions["parse_action_to_structure_output"](
            reply, 1000, height, width, model_type
        )
        code = functions["parsing_response_to_pyautogui_code"](actions, height, width, False)
        return run_pyautogui(x for x in code.splitlines() if x.startswith(("pyautogui.", "DONE")))

    return read


def filled(x, y, text, press_enter, delete_existing_text):
    cleared = [keys(["Control", "a"]), keys(["Backspace"])] if delete_existing_text else []
    return [["left", x, y], *cleared, *typed(text + "\n" * press_enter)]


def fara(checkout):
    functions = functions_in(checkout, "src/fara/fara_agent.py")
    by_method = {
        "visit_page": lambda url: [["goto", url]],
        "back": lambda: [["go_back"]],
        "page_up": lambda: [["scroll", -400]],
        "page_down": lambda: [["scroll", 400]],
        "keypress": lambda names: [keys(names)],
        "hover_coords": lambda x, y: [["move", x, y]],
        "click_coords": lambda x, y: [["left", x, y]],
        "fill_coords": filled,
    }

    def read(reply):
        effects = []

        class Controller:
            def __getattr__(self, name):
                async def call(page, *args, **kwargs):
                    effects.extend(by_method[name](*args, **kwargs) if name in by_method else [])
                    return (False, False) if name == "visit_page" else None

                return call

        sizes = ("_mlm_width", "_mlm_height", "viewport_width", "viewport_height")
        self = instance(
            functions,
            **dict(zip(sizes, (*picture_of("fara"), *SCREEN), strict=True)),
            _playwright_controller=Controller(),
            _page=1,
            _facts=[],
            _num_actions=0,
            logger=functions["logger"],
            save_screenshots=False,
        )
        call = SimpleNamespace(**self._parse_thoughts_and_action(reply)[1])
        has_stopped = asyncio.run(self.execute_action([call]))[0]
        return effects or [["end" if has_stopped else "wait"]]

    return read


def webgym(checkout):
    model = instance(
        functions_in(checkout, "webgym/models/qwen/qwen_interface.py"),
        interaction_mode="coordinates",
        variant="thinking",
    )
    context = instance(functions_in(checkout, "webgym/context/context_manager.py"))
    by_command = {
        "click_coords": lambda x, y: [["left", x, y]],
        "fill_coords": lambda x, y, value, **flags: filled(x, y, value, *flags.values()),
        "page_up": lambda full_page: [["scroll", 50 - SCREEN[1]]],
        "page_down": lambda full_page: [["scroll", SCREEN[1] - 50]],
        "visit_page": lambda url: [["goto", url]],
        "back": lambda: [["go_back"]],
        "sleep": lambda duration: [["wait"]],
    }

    def read(reply):
        action = SimpleNamespace(action=model.extract_action(model.parse_response(reply)))
        [(command, arguments)] = context._parse_coordinates_action(action, SCREEN).items()
        return by_command[command](**arguments)

    return read


def picture_of(format_name):
    return FORMATS[format_name](is_phone=False).resize(*SCREEN)


def main(osworlds, ui_tars_own, faras, webgyms):
    parsers = {
        ("qwen2.5-vl", "OSWorld"): osworld(osworlds, "qwen25vl", "qwen2.5-vl"),
        ("qwen3-vl", "OSWorld"): osworld(osworlds, "qwen3vl", "qwen3-vl"),
        ("qwen3-vl", "WebGym"): webgym(webgyms),
        ("qwen3.5", "OSWorld"): osworld(osworlds, "qwen35vl", "qwen3.5"),
        ("ui-tars", "UI-TARS"): ui_tars(ui_tars_own, "qwen2vl"),
        ("ui-tars-1.5", "UI-TARS"): ui_tars(ui_tars_own, "qwen25vl"),
        ("fara", "Fara"): fara(faras),
    }
    rows = [
        json.dumps({"format": name, "parser": parser, "reply": reply, "effects": read(reply)})
        for (name, parser), read in parsers.items()
        for reply in REPLIES[name, parser]
    ]
    TABLE.write_text("[\n" + ",\n".join(rows) + "\n]\n")
    print(f"{len(rows)} replies")


if __name__ == "__main__":
    main(*sys.argv[1:])
