"""Stand-ins for Android's commands, with a calculator behind them. Runs inside the confined root.

Its state is in /data, where tests can read it and set faults.
"""

import contextlib
import fcntl
import json
import os
import socket
import sys
import time

PACKAGE = "com.google.android.calculator"
CALCULATOR = f"{PACKAGE}/com.android.calculator2.Calculator"
HOME = "com.android.launcher3/.Launcher"
SETTINGS = "com.android.settings/.Settings"
ACTIVITIES = [CALCULATOR, HOME, SETTINGS, "com.android.settings/.Settings$Wifi"]
KEYS = [*(f"digit_{n}" for n in range(10)), "op_add", "eq"]
CLEAN = {"formula": "", "result": ""}


def log(tag, message):
    with open("/data/log", "a") as file:
        file.write(f"{time.time():23.3f}  4321  4321 I {tag:<8}: {message}\n")


def views(state):
    """(id, class, text, bounds, flags)"""
    if state["activity"] == CALCULATOR:
        shown = [
            ("formula", "TextView", state["formula"], (0, 0, 1080, 200), ""),
            ("result_final", "TextView", state["result"], (0, 200, 1080, 400), ""),
        ]
        for index, (key, label) in enumerate(zip(KEYS, "0123456789+=", strict=True)):
            left, top = 360 * (index % 3), 400 + 400 * (index // 3)
            shown.append((key, "Button", label, (left, top, left + 360, top + 400), "clickable"))
        return shown
    if state["activity"] == HOME:
        return [("clock", "TextView", "9:00", (0, 0, 1080, 200), "")]
    return [("search", "EditText", state["typed"], (0, 0, 1080, 200), "clickable focused")]


def press(state, key, label):
    if key == "eq" and state["formula"]:
        state["result"] = str(sum(int(term or 0) for term in state["formula"].split("+")))
        log("Calculator", f"result: {state['result']}")
    elif key in KEYS[:-1]:
        state["formula"] += label
        log("Calculator", f"key {label}")


def insert(state, text):
    state["typed"] = (state["typed"] + text)[:60]
    if len(digits := state["typed"]) == 10 and digits.isdigit():
        state["typed"] = f"({digits[:3]}) {digits[3:6]}-{digits[6:]}"


def run_input(state, verb, *args):
    if verb == "tap":
        x, y = map(int, args)
        state["tapped at"] = time.time()
        for key, _, label, (left, top, right, bottom), _ in views(state):
            if left <= x < right and top <= y < bottom:
                press(state, key, label)
    elif verb == "text":
        text = args[0].replace("%s", " ")
        if not text.isascii():
            sys.exit("java.lang.NullPointerException")
        # A long string arrives out of order, and keys straight after a tap are lost.
        if time.time() > state.get("tapped at", 0) + 0.4:
            insert(state, text[20:] + text[:20])
    elif verb == "keyevent":
        for key in args:
            if key in ("KEYCODE_HOME", "KEYCODE_BACK"):
                state["activity"] = HOME
            elif key == "KEYCODE_DEL":
                state["typed"] = state["typed"][:-1]


def run_am(state, verb, *args):
    if verb == "get-started-user-state":
        print("RUNNING_LOCKED" if is_still("locked") else "RUNNING_UNLOCKED")
    elif "android.settings.APP_SEARCH_SETTINGS" in args:
        state.update(activity=SETTINGS, typed="")
    elif verb == "start":
        wanted = args[args.index("-n") + 1]
        print(f"Starting: Intent {{ cmp={wanted} }}")
        if wanted in ACTIVITIES or wanted.partition("/")[0] in state["packages"][3:]:
            state["activity"] = wanted
            log("Calculator", "result: started")
        else:
            print(f"Error type 3\nError: Activity class {{{wanted}}} does not exist.")
    elif "clipper.set" in args or "clipper.get" in args:
        state["clip"] = args[-1] if "clipper.set" in args else state.get("clip", "")
        print(f'Broadcast completed: result=-1, data="{state["clip"]}"')
    elif verb == "force-stop" and state["activity"].startswith(args[0]):
        state["activity"] = HOME
    elif verb == "stack":
        package, _, name = state["activity"].partition("/")
        full = f"{package}/{package * name.startswith('.')}{name}"
        print(
            f"  taskId=7: {full} bounds=[0,0][1080,2400] userId=0 visible=true topActivity=ComponentInfo{{{full}}}"
        )


def run_pm(state, verb, *args):
    if verb == "list":
        print("".join(f"package:{each}\n" for each in state["packages"]), end="")
    elif verb == "clear":
        state.update(CLEAN, typed="")
        print("Success")
    elif verb == "uninstall":
        state["packages"].remove(args[-1])
        print("Success")
    elif verb == "install":
        with open(args[-1]) as apk:  # a stand-in APK starts with its package's name
            kind, _, package = apk.readline().strip().partition(" ")
        state["packages"] += [package] * (kind == "apk")
        print("Success" if kind == "apk" else "Failure [INSTALL_PARSE_FAILED_NOT_APK]")


def run_cmd(state, *args):
    match args:
        case ("uimode", "night", *mode):
            state["night"] = mode[0] if mode else state.get("night", "no")
            return print(f"Night mode: {state['night']}")
        case ("connectivity", "airplane-mode", mode):
            return run_settings(
                state, "put", "global", "airplane_mode_on", str(int(mode == "enable"))
            )
        case ("notification", "set_dnd", mode):
            return run_settings(state, "put", "global", "zen_mode", str(int(mode != "off")))
    found = [each for each in ACTIVITIES if each.startswith(f"{args[-1]}/")]
    print(f"priority=0 preferredOrder=0\n{found[0]}" if found else "No activity found")


def run_dumpsys(state, *args):
    if args[:2] == ("activity", "activities"):
        top = "com.android.settings/.FallbackHome" if is_still("no-launcher") else state["activity"]
        print(f"    topResumedActivity=ActivityRecord{{2d7ccd4 u0 {top}}} t7}}")
    elif args[:1] == ("activity",):
        print(
            "TASK\n  ACTIVITY\n    View Hierarchy:\n      DecorView@1\n        android.widget.Pad{2}"
        )
    else:
        print("      SurfaceOrientation: 0")


def run_uiautomator(state, verb, path):
    state["services suppressed"] = True
    with socket.socket() as probe:
        if not probe.connect_ex(("127.0.0.1", 9008)):
            sys.exit("java.lang.IllegalStateException: UiAutomationService already registered!")
    if os.path.exists("/data/no-tree"):
        print("ERROR: null root node returned by UiTestAutomationBridge.")
        return
    with open(path, "w") as file:
        file.write(hierarchy(state))
    print(f"UI hierchary dumped to: {path}")


def hierarchy(state, most_depth=None):
    nodes = ""
    for key, kind, text, (left, top, right, bottom), flags in views(state):
        escaped = "".join(each if each.isalnum() else f"&#{ord(each)};" for each in text)
        nodes += (
            f'<node text="{escaped}" resource-id="{state["activity"].partition("/")[0]}:id/{key}" '
            f'class="android.widget.{kind}" bounds="[{left},{top}][{right},{bottom}]" '
            + "".join(f'{flag}="true" ' for flag in ["enabled", *flags.split()])
            + "/>"
        )
    if os.path.exists("/data/deep"):
        is_cut = most_depth is not None and most_depth < 120
        nodes = '<node bounds="[0,0][9,9]">' * 120 + ("" if is_cut else nodes) + "</node>" * 120
    return f'<?xml version="1.0" ?><hierarchy><node bounds="[0,0][1080,2400]">{nodes}</node></hierarchy>'


def run_logcat(state, *args):
    with open("/data/log", "w" if "-c" in args else "r") as file:
        if "-d" in args:
            tags = [each.partition(":")[0] for each in args if ":" in each]
            print("--------- beginning of main")
            print("".join(x for x in file if not tags or x.split()[4].rstrip(":") in tags), end="")


def run_date(state, *given):
    """Never the real one, which would set this machine's clock."""
    if given:
        state["date"] = given[0]
    set_to = time.strptime(state.get("date", "0101000020.00"), "%m%d%H%M%y.%S")
    print(time.strftime("%a %b %d %H:%M:%S UTC %Y", set_to))


def run_log(state, option, tag, message):
    log(tag, message)


def run_settings(state, verb, *args):
    stored, key = state.setdefault("settings", {}), " ".join(args[:2])
    if verb == "get":
        print(stored.get(key, "null"))
    elif verb == "put":
        stored[key] = args[2]
    else:
        stored.pop(key, None)


def run_svc(state, radio, mode):
    run_settings(state, "put", "global", f"{radio}_on", str(int(mode == "enable")))


def run_content(state, verb, _, uri, *options):
    table, contacts = uri.split("/", 3)[3].partition("?")[0], state.setdefault("contacts", {})
    pairs = list(zip(options[::2], options[1::2], strict=True))
    bound = {x.split(":")[0]: x.split(":", 2)[2] for flag, x in pairs if flag == "--bind"}
    where = dict(pairs).get("--where")
    rows = [
        x for x, row in contacts.items() if where in (None, f"display_name='{row.get('name')}'")
    ]
    match verb, table:
        case "insert", "raw_contacts":
            contacts[str(max(map(int, contacts), default=0) + 1)] = {}
        case "insert", "data":
            contacts[bound["raw_contact_id"]][bound["mimetype"].partition("/")[2]] = bound["data1"]
        case "delete", "raw_contacts":
            state["contacts"] = {x: row for x, row in contacts.items() if x not in rows}
        case "query", _:
            found = [
                f"_id={x}" if table == "raw_contacts" else f"data1={contacts[x].get('phone_v2')}"
                for x in rows
            ]
            print("\n".join(f"Row: {at} {x}" for at, x in enumerate(found)) or "No result found.")


def is_still(stage):
    """A stage of the boot lasts for as many questions as its file has bytes."""
    path = f"/data/{stage}"
    left = os.path.getsize(path) if os.path.exists(path) else 0
    if left:
        os.truncate(path, left - 1)
    return left


@contextlib.contextmanager
def device_state():
    with open("/data/state.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            with open("/data/state") as file:
                state = json.load(file)
        except FileNotFoundError:
            packages = [each.partition("/")[0] for each in ACTIVITIES[:3]]
            state = {**CLEAN, "activity": HOME, "typed": "", "packages": packages}
        yield state
        with open("/data/state.new", "w") as file:
            json.dump(state, file)
        os.replace("/data/state.new", "/data/state")


def main():
    name, *args = sys.argv[1:]
    with open("/data/commands", "a") as file:
        file.write(json.dumps([name, *args]) + "\n")
    if name == "uiautomator" and os.path.exists("/data/never-idle"):
        time.sleep(10)
        print("ERROR: could not get idle state.")
        return
    with device_state() as state:
        globals()[f"run_{name}"](state, *args)


if __name__ == "__main__":
    main()
