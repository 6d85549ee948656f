"""WARC-Bench from a checkout: `warc_bench.py CHECKOUT [flaws] [scripts] [idle]`."""

import subprocess
import sys
from collections import defaultdict

import gymnasium as gym

import rollout
from rollout.config.choices import SuiteChoice
from rollout.suites.warc_bench import flaws
from rollout.suites.warc_bench.task import WarcBenchTask
from rollout.suites.warc_bench.verifiers import VERIFIERS
from rollout.tasks.suite import load_suite

PROVIDER = '[id="DivDropdownBecome A Provider{}"] '
CHOICE = PROVIDER + ".selectric-items li:text-is('{}')"
#: A selector is clicked, and a pair is a field with the text to put in it. Both are done by the
#: mouse and the keyboard. A list is an action as it stands.
SCRIPTS = {
    "dev.online.0": [".wxi-angle-right"],
    "dev.online.45": [("#txtFederalTaxID", "000116666")],
    "dev.online.46": [("#txtCAQHNumber", "12345678")],
    "dev.online.47": [("#txtProviderPOCName", "John Doe")],
    "dev.online.48": [("#txtProviderPOCPhone", "8048138888")],
    "dev.online.49": [("#txtZipCode", "95015")],
    "dev.online.53": [(PROVIDER.format("ProviderFirstName") + "input", "Gregory")],
    "dev.online.54": [(PROVIDER.format("ProviderLastName") + "input", "House")],
    "dev.online.55": [
        PROVIDER.format("DegreeType") + ".selectric",
        CHOICE.format("DegreeType", "MD"),
    ],
    "dev.online.58": [(PROVIDER.format("ZIPCode") + "input", "08544")],
    "test.online.109": ["[aria-label*='otification']"],
    "test.online.174": [("#input_4_10_1", "1001 Page Mill Rd")],
    "test.online.175": [("#input_4_11", "1100220058")],
    "test.online.176": ["#choice_4_14_3"],
    "test.online.177": [("#input_4_10_1", "530 Seventieth Avenue")],
    "test.online.180": [("#input_4_7", "1-800-241-4848"), ("#input_4_8", "1-212-356-4949")],
    "test.online.183": [["send_msg_to_user('1')"]],
    "test.online.184": ["a[href*='//www.tricare.mil']:visible"],
    "test.online.185": [("#input_4_5", "California")],
    "test.online.187": ["[data-header-id=duration]"] * 2,
    "test.online.199": [".rhbottom__pois-controls a.switch__item:text-is('&')"],
    "test.online.215": [["send_msg_to_user('15-05-2024')"]],
}


def entries_of(checkout):
    entries, _ = load_suite(SuiteChoice(suite="warc-bench", options={"checkout": checkout}))
    return {each.id.removeprefix("warc-bench."): each for each in entries}


def one_env(make_task):
    rollout.register_task(f"any-{id(make_task)}", make_task)
    return gym.make(f"rollout/any-{id(make_task)}", observation=["screenshot"], max_steps=99)


def find_flaws(checkout):
    """Opens each start page once, and asks all of its tasks' verifiers."""
    by_page = defaultdict(list)
    for each in entries_of(checkout).values():
        task, archive = each.frozen_kwargs["definition"], each.frozen_kwargs["archive"]
        if "archive" not in (each.left_out or ""):
            by_page[archive, task.env.start_url].append(task)
    pages, found = list(by_page.items()), []

    class Unchecked(WarcBenchTask):
        def _passes(self, page, answer):
            return False

    with one_env(lambda seed: Unchecked(seed, pages[seed][1][0], pages[seed][0][0])) as env:
        for seed, (_, tasks) in enumerate(pages):
            env.reset(seed=seed)
            env.step("noop(500)")
            page = env.unwrapped.page
            found += [x for x in tasks if VERIFIERS[x.eval.eval_type](x.expected, "", page)]
    digests = sorted(set(map(flaws.digest_of, found)))
    flaws.PASSING_UNTOUCHED.write_text("".join(f"{each}\n" for each in digests))
    print(f"{len(found)} of {sum(map(len, by_page.values()))} tasks pass untouched")


def actions_for(page, move):
    if isinstance(move, list):
        yield from move
        return
    selector, text = move if isinstance(move, tuple) else (move, None)
    target = page.locator(selector).first
    for _ in range(3):
        box = target.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        if target.evaluate(
            "(it, [x, y]) => it.parentNode.contains(document.elementFromPoint(x, y))", [x, y]
        ):
            break
        yield f"mouse_move({x:.0f}, 450)\nscroll(0, {y - 450:.0f})"
    yield f"mouse_click({x:.0f}, {y:.0f})"
    if text:
        yield f"keyboard_press('Control+a')\nkeyboard_type({text!r})"


def play_scripts(checkout):
    entries, names, solved = entries_of(checkout), list(SCRIPTS), 0
    with one_env(lambda seed: WarcBenchTask(seed, **entries[names[seed]].frozen_kwargs)) as env:
        for seed, name in enumerate(names):
            env.reset(seed=seed)
            actions = (x for move in SCRIPTS[name] for x in actions_for(env.unwrapped.page, move))
            is_solved = any(env.step(action)[1] for action in actions)
            solved += is_solved
            print(name, entries[name].tags["archive"], "solved" if is_solved else "NOT SOLVED")
    print(f"{solved} of {len(names)} solved")


def idle(checkout):
    tasks = f"tasks=[{{suite: warc-bench, options: {{checkout: '{checkout}'}}}}]"
    settings = [tasks, "seeds=1", "max_steps=1", "observation=[screenshot]", "browser.actors=2"]
    subprocess.run([sys.executable, "-m", "rollout", "tasks", "--check", "--probe=idle", *settings])


if __name__ == "__main__":
    parts = {"flaws": find_flaws, "scripts": play_scripts, "idle": idle}
    for part in sys.argv[2:] or parts:
        parts[part](sys.argv[1])
