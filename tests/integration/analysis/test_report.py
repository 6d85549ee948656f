"""The page in Chromium: as report.html from disk, and behind `rollout view` and `rollout play`."""

import contextlib
import http.client
import shutil
import threading
from dataclasses import replace
from urllib.parse import urlsplit

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from rollout import ConfigError, Episode, ModelCall
from rollout.archives.index import open_archive
from rollout.cli.stored.export import export_command
from rollout.core.errors import Cause, FailureKind
from rollout.core.messages import plain_messages
from rollout.core.types import EpisodeSpec, Failure, StopReason
from rollout.report import write_report
from rollout.report.page import page_with
from rollout.store.files.location import Location
from rollout.store.reader import RunReader
from rollout.viewer.runs import Runs
from rollout.viewer.server import PageServer, listen
from tests.support import ROOT, cli, viewing
from tests.support.viewing import MARKUP, episode, store

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser(chromium):
    with viewing.browser() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with viewing.strict_page(browser) as opened:
        yield opened


@pytest.fixture
def view(page):
    """Serves folders in this process, and opens the page."""
    with listen(0) as listener, contextlib.ExitStack() as stack:

        def open_viewer(*folders):
            runs = Runs(list(map(str, folders)))
            server = PageServer(listener, page_with({"runs": [*runs.names.items()]}), runs.routes)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            page.goto(server.url)
            return page

        yield open_viewer
        # Or the page would report the shutdown.
        page.evaluate("void (window.fetch = () => new Promise(() => {}))")


@pytest.fixture
def report(page):
    def open_report(folder, wanted=()):
        write_report(RunReader(Location(str(folder))), wanted)
        page.goto((folder / "report.html").as_uri())
        return page

    return open_report


@pytest.fixture(params=["report", "view"])
def show(request, tmp_path):
    def store_and_open(episodes):
        store(tmp_path, episodes)
        return request.getfixturevalue(request.param)(tmp_path)

    return store_and_open


def test_a_step_shows_all_that_led_to_it_and_markup_stays_text(show):
    page = show([episode(0)])
    shown = page.locator("#episode")
    for text in ("goal", "reply", "tree", "prompt"):
        expect(shown).to_contain_text(f"{text} {MARKUP}")
    for text in (f"Model's thoughtthought {MARKUP}", f"{MARKUP}-0.500", "Target[7] button 'Go'"):
        expect(shown).to_contain_text(text)
    expect(page.locator(".changes div")).to_have_text(["+ [8] alert 'Gone'", "- [7] button 'Go'"])
    picture, target = (page.locator(x).bounding_box() for x in (".screen img", ".target"))
    middle = (
        target["x"] + target["width"] / 2 - picture["x"],
        target["y"] + target["height"] / 2 - picture["y"],
    )
    assert middle == pytest.approx((110, 55), abs=1)
    page.get_by_text("config.yaml").click()
    expect(page.locator("#config")).to_contain_text("gui-rollout 0.")
    expect(page.locator("#config pre")).to_contain_text("max_steps: 30")


def test_the_address_survives_a_reload_and_back_works_by_keyboard(show):
    page = show(list(map(episode, range(8))))
    shown, listed = page.locator("#episode"), page.locator("#list button")
    page.get_by_label("Outcome").select_option("solved")
    expect(listed).to_have_count(2)
    listed.nth(1).press("Enter")
    expect(listed.nth(1)).to_have_attribute("aria-current", "true")
    expect(listed.nth(1)).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(shown).to_contain_text("The final observation")
    page.reload()
    expect(shown).to_contain_text("step 1 of 1")
    expect(listed.nth(1)).to_have_attribute("aria-current", "true")
    page.go_back()
    expect(shown).to_contain_text("step 0 of 1")
    page.get_by_label("Filter").press_sequentially("nothing")
    expect(listed).to_have_count(0)
    page.go_back()
    expect(listed).to_have_count(2)
    expect(page.get_by_label("Filter")).to_have_value("")


def test_what_went_wrong_is_ranked_and_leads_to_examples(show):
    erring = [episode(x, action_error=f'Could not find element with bid "{x}".') for x in (1, 2, 3)]
    broken = Episode.of(EpisodeSpec("b", 0))
    broken.stop_reason, steps = StopReason.UNKNOWN_FAULT, episode(0, reward=None).steps
    broken.failures = [
        Failure(FailureKind.TASK, f"port {x} {MARKUP}", x, traceback=f"line {x}", steps=steps)
        for x in (1, 2)
    ]
    page = show([episode(0), episode(4), episode(5, action_error="Blocked"), *erring, broken])
    expect(page.locator("#headline")).to_contain_text("33.3% (28.6% of all)9.7% to 70%")
    expect(page.locator("#errors td")).to_contain_text(
        ["Could not find", "3", "0%", "Blocked", "1"]
    )
    expect(page.locator("#stops td:first-child")).to_have_text(["task_done", "unknown_fault"])
    expect(page.locator("#causes td")).to_have_text(
        [f"task, cause machine: port 1 {MARKUP}", "2", "1"]
    )
    page.locator("#errors a").first.press("Enter")
    expect(page.locator("#list button")).to_have_count(3)
    expect(page.locator("#episode")).to_contain_text("Action errorCould not find")
    page.locator("#causes a").click()
    expect(page.get_by_text("line 2")).to_be_visible()
    expect(page.locator("#episode")).to_contain_text("The attempt broke here")
    page.get_by_role("link", name="Show its steps").click()
    expect(page.locator("#episode")).to_contain_text("of broken attempt 1")
    page.get_by_title("Remove this filter").click()
    expect(page.locator("#list button")).to_have_count(7)


def test_rates_split_by_tag_and_version_and_groups_show_their_advantages(show):
    episodes = [episode(x, index=y, success=(x, y) == (0, 1)) for x in (0, 1, 2) for y in (0, 1)]
    for each in episodes:
        each.policy_version, each.tags = 9 + each.seed, {"level": MARKUP if each.seed else "easy"}
    page = show(episodes)
    expect(page.locator("#headline")).to_contain_text("Groups with no signal2of 3")
    page.get_by_label("Split by").select_option(label="policy version")
    expect(page.locator("#tasks td:first-child")).to_have_text(["9", "10", "11"])
    page.get_by_label("Split by").select_option(label="tag level")
    page.reload()
    expect(page.locator("#tasks td:nth-child(3)")).to_have_text(["0%", "50%"])
    page.get_by_role("link", name="level=easy").click()
    expect(page.locator(".members > div > p")).to_contain_text(
        ["advantage -1.00", "advantage 1.00"]
    )
    expect(page.locator(".members img")).to_have_count(2)
    page.locator("#headline a").click()
    expect(page.locator("#list button")).to_have_count(4)
    expect(page.locator("#group")).to_contain_text("teaches nothing")


def test_every_kind_of_action_is_marked(report, tmp_path):
    boxes = [{"call": 0, "box": [x, 9, 9, 9], "scrolled": False} for x in (9, 99)]
    marks = {
        "drag_and_drop('7', '8')": ["target", "target", "drag"],
        "mouse_click(5, y=6)\ntap(7, 8)": ["point", "point"],
        "swipe(1, 2, 90, 80)": ["point", "point", "drag"],
        "scroll(0, 300)": ["scroll"],
        "scroll_at(9, 9, 0, -5)": ["point", "scroll"],
        "keyboard_type('a')": ["badge"],
    }
    made = [episode(at, action=x, targets=boxes * (not at)) for at, x in enumerate(marks)]
    store(tmp_path, made)
    page = report(tmp_path)
    for each, kinds in zip(made, marks.values(), strict=True):
        page.evaluate(f"location.hash = 'episode={each.episode_id}'")
        expect(page.locator(".screen svg *, .badge")).to_have_class(kinds)


def test_odd_values_do_not_lose_the_page(show):
    odd = episode(0, action="\n" * 190_000 + "tap(1e999, 1)", reward=float("nan"))
    odd.steps[0].screenshot = b"not a picture"
    expect(show([odd]).locator("#episode")).to_contain_text("step total\u2013")


def test_a_long_run_has_all_in_its_figures_and_says_what_its_file_holds(report, tmp_path):
    episodes = [*map(episode, range(1500)), episode(0, "rare")]
    store(tmp_path, episodes)
    page = report(tmp_path, [episodes[1400].episode_id])
    expect(page.locator("#sampled")).to_contain_text("this file holds 201 of 1,501")
    expect(page.locator("#list button").first).to_contain_text("seed 1400")
    expect(page.locator("#list")).to_contain_text("rare")
    page.evaluate(f"location.hash = 'episode={episodes[1499].episode_id}'")
    expect(page.locator("#episode")).to_contain_text("This file does not hold")
    with pytest.raises(ConfigError, match="has no episode 'x'"):
        report(tmp_path, ["x"])


def test_no_column_is_cut_off_at_any_width_of_a_desktop_window(report, tmp_path):
    store(tmp_path, [episode(seed, "miniwob.click-checkboxes-transfer") for seed in range(4)])
    page = report(tmp_path)
    expect(page.locator("#list button")).to_have_count(4)
    cut_off = """[...document.querySelectorAll('.scrolls')]
        .filter(x => x.scrollWidth > x.clientWidth).map(x => x.innerText)"""
    for width in range(800, 1500, 20):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(cut_off) == [], width


@pytest.mark.parametrize("way", ["report", "view"])
def test_a_folder_of_format_1_shows(request, tmp_path, way):
    page = request.getfixturevalue(way)(
        shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "old")
    )
    expect(page.locator("#list button")).to_have_count(2)
    expect(page.locator("#episode .target")).to_have_count(1)
    expect(page.locator("#config")).to_contain_text("did not record its versions")


def test_the_viewer_follows_a_run_and_pages_through_it(view, tmp_path):
    store(tmp_path, [])
    page = view(tmp_path)
    expect(page.locator("#causes")).to_have_text("No attempt broke.")
    store(tmp_path, list(map(episode, range(260))))
    expect(page.locator("#pages")).to_contain_text("1 to 250 of 260")
    page.get_by_role("button", name="Later").click()
    expect(page.locator("#list button")).to_have_count(10)


def test_runs_are_compared(view, tmp_path):
    for name, solved in {"before": (0, 1), "after": (1, 2, 3)}.items():
        store(tmp_path / name, [episode(x, success=x in solved) for x in range(4)])
    page = view(tmp_path / "before", tmp_path / "after")
    page.get_by_role("link", name="Compare").click()
    expect(page.locator("#by-task td")).to_have_text(["a", "50% of 4", "75% of 4", "+25%"])
    expect(page.locator("#overall")).to_contain_text(
        "+25.0 points of success over 4 shared problems (95% interval: -100.0 to +100.0)"
    )
    expect(page.locator("#compare .halves h2")).to_contain_text(
        ["before: 1 problem", "after: 2 problems"]
    )
    page.get_by_role("link", name="unsolved").first.click()
    expect(page.locator("#name")).to_have_text("after")
    expect(page.locator("#list [aria-current=true]")).to_have_text("a seed 0unsolved")


def test_errors_are_ranked_by_kind_whatever_they_name_and_a_crash_is_none(show):
    messages = [
        *(f"The click went to [{x}] {y} {z!r}, which came over [a{x}] just before." for x, y, z in
          ((1, "button", 'Don\'t "go"'), (22, "link", "Shop"), (3, "dialog", "Cookies"))),
        "(-5, 10.5) is off the screen, which is 800 by 600.",
        "(900, 1) is off the screen, which is 800 by 600.",
        "Unknown action 'clik'. Did you mean 'click'?",
        "Unknown action 'zzz'. Known: click, fill.",
        "Blocked file:///etc/passwd: only http:// and https:// can be opened.",
        "Blocked chrome:x: only http:// and https:// can be opened.",
        *["The environment broke. browser: the tab has crashed"] * 5,
    ]  # fmt: skip
    page = show([episode(seed, action_error=each) for seed, each in enumerate(messages)])
    expect(page.locator("#errors td:nth-child(2)")).to_have_text(["3", "2", "2", "2"])
    page.locator("#errors a").first.click()
    expect(page.locator("#episode")).to_contain_text("Action errorThe click went to")


def test_failures_with_different_causes_have_lines_of_their_own(show):
    failures = [
        *(("KeyError: 'a'", Cause.MACHINE), ("KeyError: 'b'", Cause.MACHINE)),
        *(("KeyError: 'a'", Cause.EPISODE), ("it answered 429", Cause.MACHINE)),
        ("it answered 503 on port 8001 after 450 ms, in /tmp/xq", Cause.MACHINE),
        ("it answered 503 on port 8002 after 350 ms, in /tmp/zw", Cause.MACHINE),
    ]
    episodes = [Episode.of(EpisodeSpec("a", seed)) for seed in range(len(failures))]
    for each, (message, cause) in zip(episodes, failures, strict=True):
        each.failures = [Failure(FailureKind.TASK, message, cause=cause)]
    expect(show(episodes).locator("#causes td:nth-child(2)")).to_have_text(["2", *"1111"])


def test_the_weakest_of_thousands_of_tasks_come_first_and_lead_to_an_episode(show):
    strong = [episode(x, f"a{number}", success=True) for number in range(1100) for x in (0, 1)]
    page = show([*strong, episode(0, "weak", success=False)])
    expect(page.locator("#tasks td").first).to_have_text("weak")
    page.locator("#tasks a").first.click()
    expect(page.locator("#list button")).to_have_text(["weak seed 0unsolved"])


def test_a_link_to_a_step_outlives_a_change_of_the_list_and_scrolls_there(page, tmp_path):
    for name in "abc":
        store(tmp_path / name, [episode(0, name)])
    page.set_viewport_size({"width": 1000, "height": 400})
    with contextlib.ExitStack() as servers:
        before, after = (
            servers.enter_context(viewing.serving("view", *(tmp_path / x for x in names)))
            for names in ("ab", "ca")
        )
        page.goto(before)
        page.get_by_role("button", name="Next").click()
        expect(page.locator("#episode")).to_contain_text("step 1 of 1")
        to_a = urlsplit(page.url).fragment
        page.get_by_role("link", name="b", exact=True).click()
        page.goto(f"{after}#{urlsplit(page.url).fragment}")
        expect(page.locator("#trouble")).to_contain_text("was not given")
        page.goto("about:blank")
        page.goto(f"{after}#{to_a}")
        expect(page.locator("#name")).to_have_text("a")
        expect(page.get_by_text("step 1 of 1")).to_be_in_viewport()
        page.evaluate("void (window.fetch = () => new Promise(() => {}))")


def test_a_change_at_the_end_of_a_long_tree_is_shown(show):
    long, made = "\n".join(f"[{x}] link 'Some text'" for x in range(5000)), episode(0)
    made.steps[0].axtree_txt, made.final.axtree_txt = long, f"{long}\n[a] alert 'Saved'"
    expect(show([made]).locator(".changes div")).to_have_text(["+ [a] alert 'Saved'"])


def test_gaps_in_a_recording_and_the_expected_answer_are_shown(show):
    missed = {"unrecorded": [f"GET https://a.example/{MARKUP}"], "timings": {"act": 1}}
    page = show([episode(0), episode(1, judging='{"answers": ["1987"]}', **missed)])
    expect(page.locator("#misses")).to_contain_text(
        "1 episode lacked an answer. Their success is 0%"
    )
    expect(page.locator("#misses td").first).to_contain_text("GET https://a.example/")
    page.locator("#misses a").click()
    expect(page.locator("#episode")).to_contain_text('Expected{"answers": ["1987"]}')


def test_a_step_that_only_sorts_a_list_says_so(show):
    made = episode(0)
    made.steps[0].axtree_txt, made.final.axtree_txt = "[1] b\n[2] a", "[2] a\n[1] b"
    expect(show([made]).locator("#episode")).to_contain_text("Only the order")


def test_a_long_trainings_progress_keeps_its_best_versions_and_its_evaluations(show):
    episodes = [episode(x, success=x > 1100) for x in range(1202)]
    for version, each in enumerate(episodes):
        each.policy_version = version
    episodes[-1].tags = {"rollout.evaluation": "true"}
    expect(show(episodes).locator("#progress title")).to_contain_text(
        ["training, version 0: 0%", "training, version 1200: 100%", "evaluation, version 1201"]
    )


def test_trainings_are_compared_by_their_newest_evaluations_throughout(view, tmp_path):
    for name, is_solved in ("before", False), ("after", True):
        lucky, held_out = episode(0, success=True), episode(0, success=is_solved)
        held_out.episode_id += "0"
        held_out.policy_version, held_out.tags = 1, {"rollout.evaluation": "true"}
        store(tmp_path / name, [lucky, held_out])
    page = view(tmp_path / "before", tmp_path / "after")
    page.get_by_role("link", name="Compare").click()
    expect(page.locator("#by-task td")).to_have_text(["a", "0% of 1", "100% of 1", "+100%"])
    expect(page.locator("#compare .halves h2")).to_contain_text(["0 problems", "1 problem"])


def test_a_page_whose_viewer_has_stopped_says_so_wherever_it_is_scrolled(browser, tmp_path):
    store(tmp_path, [episode(0)])
    with browser.new_page() as page:
        with viewing.serving("view", tmp_path) as url:
            page.goto(url)
            page.get_by_role("button", name="Next").click()
            expect(page.locator("#episode")).to_contain_text("step 1 of 1")
        expect(page.locator("body")).to_have_class("stale")
        page.get_by_role("button", name="Previous").click()
        page.locator("#config").scroll_into_view_if_needed()
        expect(page.get_by_text("no longer live")).to_be_in_viewport()


def test_the_setup_the_profile_and_a_trainings_progress_are_shown(show):
    episodes = [episode(x, success=x > 1, timings={"act": 0.25, "settle": 0.75}) for x in range(4)]
    for each, version in zip(episodes, (0, 1, 1, 2), strict=True):
        each.policy_version, each.policy_s = version, 1
    episodes[2].tags = {"rollout.evaluation": "true"}
    page = show(episodes)
    for text in ("policy heuristic", "seeds 0 to 999999", "max_steps 30", "episode_s 600"):
        expect(page.locator("#setup").get_by_text(text)).to_be_in_viewport()
    expect(page.locator("#time")).to_contain_text("settle475%750 ms")
    assert page.locator("#progress title").all_text_contents() == [
        *(f"training, version {x}: {y}% of 1" for x, y in ((0, 0), (1, 0), (2, 100))),
        "evaluation, version 1: 100% of 1",
    ]


def test_a_step_shows_the_pictures_that_its_model_was_given_and_where_it_pointed(show):
    def call(*widths):
        pictures = [{"type": "image", "image": Image.new("RGB", (x, x // 2))} for x in widths]
        return [ModelCall(messages=plain_messages([{"role": "user", "content": pictures}], {}))]

    made = episode(0, model_calls=call(64))
    made.steps.append(replace(made.steps[0], step=1, model_calls=call(64, 96)))
    made.final.step = 2
    page = show([made])
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".given figure")).to_have_text(["64 \u00d7 32", "96 \u00d7 48"])
    expect(page.locator(".given figure:last-child .target")).to_have_count(1)


def test_only_its_own_page_gets_anything(browser, site, tmp_path):
    store(tmp_path, [episode(0)])

    def status(path, method="GET", secret=None, **headers):
        path = (urlsplit(url).path.rstrip("/") if secret is None else secret) + path
        with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.request(method, path, headers=headers)
            return connection.getresponse().status

    with viewing.serving("view", tmp_path) as url, browser.new_page() as other:
        (run,) = Runs([str(tmp_path)]).names
        summary = f"/api/summary?run={run}"
        assert status(summary) == 200
        for guess in ("", "/" + "0" * 32):
            assert status("/", secret=guess) == status(summary, secret=guess) == 403
        assert status(summary, Host="rebound.example") == 400
        assert status("/", Host="localhost:1") == status("/", Host="[::1]:1") == 200
        assert status(summary, Origin=site.url()) == 403
        assert status("/api/summary?run=../..") == status(f"/api/step?run={run}") == 400
        assert status("/../config.yaml") == status("/config.yaml") == 404
        site.pages["/"] = f"<iframe src={url}></iframe>"
        other.goto(site.url())
        read = f"fetch('{url}api/summary?run={run}', {{mode: 'no-cors'}}).then(() => 'read', () => 'refused')"
        assert other.evaluate(read) == "refused" and not other.frames[1].locator("#run").count()
    assert "is not a run folder" in cli("view", tmp_path / "steps", "--port=0").stderr


def test_keys_reach_a_site_that_is_recorded_by_hand(page, site, ray_cluster, tmp_path):
    field = "<form action=/found><input name=q style='width: 100%; height: 100vh'></form>"
    site.pages |= {"/": field, "/found": "Found"}
    recording = f"browser.record_archive={tmp_path}/site.wacz"
    with viewing.serving("play", site.url(), ray_cluster, recording) as url:
        page.goto(url)
        expect(page.locator("#about")).to_contain_text("site.wacz")
        page.locator("#played img").click()
        page.keyboard.type('a "b\n')
        expect(page.locator("#played")).to_contain_text("/found?q=a+%22b")
    assert open_archive(tmp_path / "site.wacz").at_place("GET", site.url("/found"))


def test_a_task_is_played_by_hand_and_stored(page, site, ray_cluster, tmp_path):
    with viewing.serving("play", "miniwob.click-test", ray_cluster, f"output={tmp_path}") as url:
        page.goto(url)
        expect(page.locator("#goal")).to_have_text("Click the button.")
        page.get_by_label("Action").fill("hover('13')")
        page.keyboard.press("Enter")
        expect(page.locator("#played")).to_contain_text("Target[13] button")
        expect(page.locator("#played")).to_contain_text("RAW_REWARD_GLOBAL")
        x, y, width, height = page.request.get(f"{url}api/state").json()["last"]["marks"][0][
            "boxes"
        ][0]
        form = page.request.post(f"{url}api/act", form={"action": "click('13')"})
        stranger = page.request.post(f"http://{urlsplit(url).netloc}/api/act", data={"action": ""})
        assert form.status == stranger.status == 403
        assert page.request.post(f"{url}api/act", data={"action": "x" * 2**20}).status == 413
        page.reload()
        page.locator("#played img").click(position={"x": x + width / 2, "y": y + height / 2})
        expect(page.locator("#state")).to_contain_text("Solved, with a reward of 1")
        page.get_by_label("Seed").fill("7")
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_contain_text("0 steps so far")
    actions = pd.read_parquet(tmp_path / "steps").action.dropna()
    assert [each.partition("(")[0] for each in actions] == ["hover", "mouse_click"]
    export_command(str(tmp_path), "chat", None, False, [])
    assert (tmp_path / "export/chat/chat.jsonl").read_text().count("data:image/png") == 2
