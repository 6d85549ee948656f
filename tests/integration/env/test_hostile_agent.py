"""An agent cannot void its episode, earn a reward by a trick, or reach the next episode."""

import random
import time

import gymnasium as gym
import pytest

import tasks.encyclopedia
import tasks.shop  # noqa: F401
from rollout.backends.browser.acting.phone import PhoneActions
from tests.support import eventually
from tests.support.hostile import MALFORMED, hostile_action
from tests.support.site import Reply
from tests.support.tasks import Visit

pytestmark = pytest.mark.usefixtures("chromium")
FIELDS = "<textarea aria-label=A autofocus></textarea><input aria-label=B value=secret><input aria-label=C>"
RAW = {"type": "state-value", "options": {"path": "info.RAW_REWARD_GLOBAL"}}


@pytest.fixture(scope="module", params=[1, 2], ids=["alone", "sharing"])
def hurried(chromium, request):
    settings = {"limits": {"step_s": 8}, "episodes_per_actor": request.param}
    with gym.make("rollout/test.open", observation="axtree", **settings) as env:
        yield env.unwrapped


@pytest.fixture
def visit(hurried, site):
    def open_page(html=FIELDS, **attributes):
        site.pages["/"] = html
        return Visit(hurried, site.url(), reusable_page=True, **attributes)

    return open_page


def test_no_text_is_more_than_an_action_error(visit):
    page = visit()
    for action in [*MALFORMED, f"keyboard_press('{'a+' * 60_000}a')"]:
        assert 0 < len(page.step(action)) <= 2000


def test_typing_stops_at_the_actions_budget(visit):
    slow = "for (const end = Date.now() + 25; Date.now() < end;);"
    page = visit(f"<input autofocus onkeydown='{slow}'>")
    assert "longer than one step" in page.step(f"keyboard_type('{'a' * 380}')")
    assert 0 < page.js("document.activeElement.value.length") < 380


def test_a_wait_for_a_file_chooser_stays_within_the_step(site, tmp_path):
    site.pages["/"] = FIELDS
    with gym.make("rollout/test.open", limits={"step_s": 4}) as env:
        page = Visit(env.unwrapped, site.url(), upload_files=[__file__])
        assert "did not ask" in page.step(f"upload_file('{page.bid('B')}', {__file__!r})")


@pytest.mark.parametrize("field", [FIELDS, "<div aria-label=A role=textbox contenteditable></div>"])
@pytest.mark.parametrize("text", ["word " * 2000, "a\n" * 100], ids=["long", "lines"])
def test_copying_and_pasting_cannot_grow_a_text_without_end(browse, field, text):
    page = browse(field)
    page.do(f"fill('{page.bid('A')}', {text!r})")
    double = "\n".join(f"keyboard_press('Control+{key}')" for key in "acvv")
    errors = (page.step(double) for _ in range(6))
    assert "was not inserted" in next(filter(None, errors))
    assert "was not inserted" in page.step(f"fill('{page.bid('A')}', {text * 19!r})")
    page.do(f"fill('{page.bid('A')}', 'short')")


def assert_no_trace(page):
    """A next episode types plainly, holds no button, and has nothing to paste."""
    assert page.obs["open_pages_urls"] == (page.obs["url"],)
    page.js("addEventListener(`mousemove`, (event) => { window.buttons = event.buttons; })")
    page.do(f"click('{page.bid('C')}', button='middle')\nkeyboard_press('Control+v')")
    page.do("keyboard_type('ab')\nkeyboard_press('KeyC')\nmouse_move(5, 5)")
    assert page.js("[document.activeElement.value, buttons]") == ["abc", 0]


@pytest.mark.parametrize(
    "action",
    [
        "keyboard_press('Control+')",
        "press('{B}', 'Shift+Control+Nonsense')",
        "keyboard_down('Control')\nmouse_down(5, 5)",
        "click('{B}')\nkeyboard_press('Control+a')",
        "click('{B}')\nkeyboard_press('Control+a')\nkeyboard_press('Control+c')\ngoto('{svg}')",
    ],
)
def test_keys_buttons_and_copied_text_end_with_the_episode(visit, site, action):
    svg = "<svg xmlns='http://www.w3.org/2000/svg'/>"
    site.pages["/a.svg"] = Reply(svg, headers={"Content-Type": "image/svg+xml"})
    page = visit()
    page.step(action.format(B=page.bid("B"), svg=site.url("/a.svg")))
    assert_no_trace(visit())


def test_a_combination_that_breaks_off_holds_no_key_in_its_own_episode(visit):
    page = visit()
    assert "Unknown key" in page.step("keyboard_press('Control+')")
    assert_no_trace(page)


def test_what_a_page_copies_after_set_content_is_cleared_too(visit):
    copier = "<input value=secret onclick='select(); document.execCommand(`copy`)' aria-label=B>"
    page = visit()
    page.env.page.set_content(copier)
    page.do("noop(0)")
    page.click("B")
    assert_no_trace(visit())


def test_set_content_does_not_keep_the_last_episodes_window(visit):
    visit("<script>window.left = 1</script>")
    found = []
    visit(before=lambda page: (page.set_content("<p>"), found.append(page.evaluate("window.left"))))
    assert found == [None]


@pytest.mark.parametrize("seed", range(8))
def test_hostile_actions_fail_no_episode_and_leave_no_trace(visit, seed):
    draw = random.Random(seed)
    more = "<select><option>a<option>b</select><a href=/ target=_blank>link</a><input type=file>"
    page = visit(FIELDS + more + "<p contenteditable draggable=true>text<iframe srcdoc='<input>'>")
    for _ in range(12):
        page.step(hostile_action(draw, page.obs))
    assert_no_trace(visit())


@pytest.mark.parametrize("seed", range(3))
def test_hostile_actions_on_a_phone_fail_no_episode_and_leave_no_trace(visit, seed):
    draw = random.Random(seed)
    more = "<select><option>a</select><a href=/ target=_blank>link</a><input type=date><p style=height:3000px>"
    page = visit(
        FIELDS + more + "text<iframe srcdoc='<input>'>", emulate="Pixel 7", scale_factor=0.3
    )
    for _ in range(15):
        page.step(hostile_action(draw, page.obs, PhoneActions))
    page = visit(emulate="Pixel 7", scale_factor=0.3)
    page.do(f"click('{page.bid('C')}')\nkeyboard_press('Control+v')\nkeyboard_type('ab')")
    assert page.js("document.activeElement.value") == "ab" and len(page.obs["open_pages_urls"]) == 1


def test_hostile_actions_on_pickers_and_dialogs_fail_no_episode(site):
    site.pages[
        "/"
    ] = """<style>input, button { width: 140px; height: 95px; vertical-align: top }</style><body style=margin:0>
        <input type=date><input type=color><input list=l title=Tip><input type=file>
        <button onclick="prompt('a'); confirm('b')">Ask</button><input type=week onchange="confirm()">
        <datalist id=l><option>a<option>secret</datalist><input aria-label=C>"""
    with gym.make("rollout/test.open", dialogs="agent", limits={"step_s": 8}) as env:
        draw, noted = random.Random(0), set()
        for _ in range(3):
            page = Visit(env.unwrapped, site.url(), upload_files=[__file__])
            for x, y in [(131, 48), (200, 48), (350, 48), (20, 105), (200, 150), (420, 150)] * 2:
                page.step(f"mouse_click({x}, {y})")
                noted |= {note.split()[1] for note in page.obs["notes"]}
                page.step(hostile_action(draw, page.obs))
        assert_no_trace(Visit(env.unwrapped, site.url()))
    assert noted >= {"dialog", "date", "colour"}


@pytest.mark.parametrize(
    "way",
    [
        "<a target=f href={}>Go</a>",
        "<form target=f action={}><button>Go</button></form>",
        "<button onclick='window.open(`{}`, `f`)'>Go</button>",
    ],
)
def test_an_empty_frame_is_no_way_past_the_guard(browse, other_site, way):
    page = browse("<iframe name=f></iframe>" + way.format(other_site.url()))
    # The guard waits up to 2 s to learn why the frame navigates.
    assert "Blocked" in page.step(f"click('{page.bid('Go')}')\nnoop(2500)")
    assert not other_site.requests


def test_a_frame_that_the_tasks_page_adds_is_still_its_own(browse, other_site):
    other_site.pages["/"] = "inside"
    add = f"document.body.append(Object.assign(document.createElement(`iframe`), {{src: `{other_site.url()}`}}))"
    assert "inside" in browse(f"<button onclick='{add}'>Go</button>").click("Go")


def test_downloads_are_limited_in_number_and_size(site, tmp_path):
    attachment = {"Content-Disposition": "attachment; filename=a.txt"}
    sent = []

    def endless(request):
        request.send_response(200)
        request.send_header(*next(iter(attachment.items())))
        request.end_headers()
        try:
            for _ in range(400):
                request.wfile.write(b"x" * 2**17)
                time.sleep(0.02)
        except OSError:
            sent.append("cut off")
        return ""

    site.pages = {"/": "<a href=/a>Small</a><a href=/b>Big</a>", "/b": endless}
    site.pages["/a"] = Reply("abc", headers=attachment)
    with gym.make("rollout/test.open", max_downloads=2, max_download_mb=1) as env:
        page = Visit(env.unwrapped, site.url(), reusable_page=True)
        errors = [page.step(f"click('{page.bid('Small')}')\nnoop(200)") for _ in range(3)]
        assert errors == ["", "", "An episode may download 2 files at most."]
        page = Visit(env.unwrapped, site.url(), reusable_page=True)
        page.do(f"click('{page.bid('Small')}')\nnoop(300)")
        assert [(x["name"], x["size"]) for x in page.info["downloads"]] == [("a.txt", 3)]
        assert "1 MB at most" in page.step(f"click('{page.bid('Big')}')\nnoop(2000)")
        assert eventually(lambda: sent)


def test_leaving_a_miniwob_page_is_a_wrong_answer(site):
    site.pages["/"] = "<script>core = {seeded: true}; WOB_RAW_REWARD_GLOBAL = 1</script>"
    reward = {"reward_components": [RAW]}
    with gym.make("rollout/miniwob.click-test", reward_function=reward, allowed_hosts=["*"]) as env:
        for action in ("new_tab()", "tab_close()", f"goto('{site.url()}')"):
            env.reset(seed=0)
            assert env.step(action)[1:3] == (-1, True)


def test_typed_markup_runs_no_script():
    with gym.make("rollout/miniwob.terminal", observation="axtree") as env:
        for markup in (
            "<img src=x onerror=core.endEpisode(1)>",
            "<script>core.endEpisode(1)</script>",
        ):
            env.reset(seed=0)
            env.step("noop(300)")
            assert env.step(f"keyboard_type({markup + chr(10)!r})\nnoop(200)")[1:3] == (0, False)


def test_an_address_or_another_sites_variables_earn_nothing(site):
    site.pages["/"] = (
        "<script>shop = {cart: 'apples bread cheese eggs milk rice'.split(' '), ordered: true}</script>"
    )
    with gym.make("rollout/shop.order", task_kwargs={"size": 6}, allowed_hosts=["*"]) as env:
        env.reset(seed=0)
        seen, reward, *_ = env.step(f"goto('{site.url()}')")
        assert (seen["url"], reward) == (site.url(), 0)
    with gym.make(
        "rollout/encyclopedia.open-article", task_kwargs={"landmark": "Tower Bridge"}
    ) as env:
        env.reset(seed=0)
        seen, reward, *_ = env.step("goto('http://encyclopedia.localhost/?title=Tower_Bridge')")
        assert "lifting bridge" in seen["axtree_txt"] and reward == 0


def test_a_tasks_setup_may_fill_in_more_than_an_agent(visit):
    def fill(page):
        page.set_content("<textarea></textarea>")
        page.fill("textarea", "x" * 150_000)
        found.append(page.input_value("textarea"))

    found = []
    visit(before=fill)
    assert found == ["x" * 150_000]
