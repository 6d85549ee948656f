"""What a person sees outside the page, an agent sees in its screenshot or is told."""

import json

import gymnasium as gym
import numpy as np
import pytest

from rollout import Conversation
from tests.support import eventually
from tests.support.site import Reply
from tests.support.tasks import Visit
from tests.support.window import click_on

STYLE = """<!doctype html><meta charset=utf-8><style>body { margin: 0 }
    .top, .under { position: absolute; left: 40px; top: 10px; width: 240px; height: 30px;
      box-sizing: border-box } .under { top: 60px; height: 300px }</style>
    <script>log = []; oninput = (x) => log.push(x.target.value)</script>"""
UNDER = "<button class=under onclick='log.push(`pressed`)'>Order</button>"
ICON = "mouse_click(268, 25)"


def press(visit, *chords):
    return visit.do("\n".join(f"keyboard_press({each!r})" for each in chords))


def told(visit):
    """Gives the text that a vision model gets with its screenshot."""
    return json.dumps(Conversation("qwen3-vl").messages(visit.obs)[-1]["content"][0])


@pytest.fixture(scope="module")
def answering_env(chromium):
    reads = [{"type": "screen-text", "options": {"text": "Sure?", "terminal": True}}]
    settings = {"dialogs": "agent", "reward_function": {"reward_components": reads}}
    with gym.make("rollout/test.open", limits={"step_s": 8}, **settings) as env:
        yield env.unwrapped


@pytest.mark.parametrize(
    ("kind", "value", "cells", "wanted"),
    [
        ("date", "2031-04-01", [">", "17"], "2031-05-17"),
        ("date", "2031-04-01", ["April 2031", "2020", "Feb", "14"], "2020-02-14"),
        ("month", "2031-04", ["Oct"], "2031-10"),
        ("week", "2031-W14", ["16"], "2031-W11"),
        ("time", "09:00", ["3 PM", "45", "Done"], "15:45"),
        ("datetime-local", "2031-04-01T09:00", ["17", "3 PM", "Done"], "2031-04-17T15:00"),
        ("color", "#000000", ["#ff0000"], "#ff0000"),
    ],
)
def test_a_picker_is_drawn_and_takes_the_clicks_on_it(browse, kind, value, cells, wanted):
    visit = browse(f"{STYLE}<input class=top type={kind} value={value}>{UNDER}")
    before = visit.obs["screenshot"]
    visit.do(ICON)
    changed = visit.obs["screenshot"] != before
    assert changed[70:200].any() and "picker is open" in told(visit)
    assert kind == "datetime-local" or not changed[:, :35].any()  # it hangs from its field
    assert visit.js("[document.activeElement.type, document.querySelector(':open')]") == [
        kind,
        None,
    ]
    for text in cells:
        visit.do(click_on(visit.env, text))
    log = visit.js("log")
    assert log[-1] == wanted and "pressed" not in log and not visit.obs["notes"]


def test_a_picker_in_a_frame_keeps_to_its_range_and_closes_on_a_click_beside_it(browse, site):
    site.pages["/inner"] = f"{STYLE}<input class=top type=date value=2031-04-10 max=2031-04-12>"
    visit = browse("<body style=margin:0><iframe src=/inner style='border:0;margin:30px'></iframe>")
    visit.do("mouse_click(298, 55)")
    visit.do(click_on(visit.env, "20"))
    press(visit, "ArrowRight")
    assert visit.js("frames[0].log") == ["2031-04-11"] and visit.obs["notes"]
    visit.do("mouse_click(480, 380)")
    assert not visit.obs["notes"]


def test_suggestions_follow_the_typing_and_can_be_clicked_or_chosen_by_keys(browse):
    towns = "<datalist id=towns><option>Århus<option>Bergen<option>Bern<option>Cork</datalist>"
    visit = browse(f"{STYLE}<input class=top list=towns>{towns}{UNDER}")
    visit.do("mouse_click(100, 25)\nkeyboard_type('ber')")
    visit.do(click_on(visit.env, "Bern"))
    assert visit.js("log").pop() == "Bern"
    visit.do("keyboard_press('ctrl+a')\nkeyboard_type('r')")
    press(visit, "Down", "Enter")
    assert visit.js("log").pop() == "Århus" and "pressed" not in visit.js("log")


def test_a_tooltip_shows_while_the_pointer_rests(browse):
    visit = browse(f"{STYLE}<div class=top title='Ships in <b>June'><i>?</i></div>")
    before = visit.obs["screenshot"]
    visit.do("mouse_move(100, 25)")
    visit.do("noop(10)")
    assert (visit.obs["screenshot"] != before).any() and "Ships in <b>June" in told(visit)
    visit.do("mouse_move(400, 300)")
    assert np.array_equal(visit.obs["screenshot"], before)


def test_dialogs_downloads_and_tabs_reach_a_vision_model(browse, site):
    site.pages["/file"] = Reply(
        "a,b", headers={"Content-Disposition": "attachment; filename=q.csv"}
    )
    site.pages["/help"] = "<title>Help desk</title>"
    visit = browse("""<button onclick="confirm('Leave the queue?')">Ask</button>
        <a href=/file>Get</a> <a href=/help target=_blank>Help</a>""")
    for name, notes in [
        ("Ask", ["Leave the queue?", "with Cancel"]),
        ("Get", ["q.csv"]),
        ("Help", ["A new tab", "2. Help desk (shown)"]),
    ]:
        visit.click(name)
        assert [note for note in notes if note not in told(visit)] == []


@pytest.mark.parametrize(
    ("answer", "wanted"),
    [
        ("accept_dialog('Ada')", "Ada"),
        ("dismiss_dialog()", None),
        ("keyboard_type('Bo\\n')", "Bo"),
        ("keyboard_press('Escape')", None),
        ("OK", "guest"),
    ],
)
def test_the_agent_answers_a_dialog_and_nothing_else_until_then(
    answering_env, site, answer, wanted
):
    site.pages["/"] = f"{STYLE}<button class=under onclick='log.push(prompt(`Who?`, `guest`))'>Go"
    visit = Visit(answering_env, site.url())
    before, bid = visit.obs["screenshot"], visit.bid("Go")
    visit.do("mouse_click(100, 300)")
    assert "Who?" in told(visit) and "Who?" in visit.text
    assert (visit.obs["screenshot"] != before).any()
    for other in (f"click({bid!r})", "mouse_click(100, 300)", "goto('about:blank')", "new_tab()"):
        assert "A dialog is open" in visit.step(other)
    visit.do(click_on(visit.env, answer) if answer == "OK" else answer)
    assert visit.js("log") == [wanted]
    assert "No dialog" in visit.step("accept_dialog()")


def test_an_episode_can_end_and_the_next_begin_while_a_dialog_is_open(answering_env, site):
    site.pages["/"] = (
        "<button onclick='while (!confirm(`Sure?`) && ++n < 3);'>Go<script>n=0</script>"
    )
    for ending in ("end_episode('success')", "noop(0)"):
        visit = Visit(answering_env, site.url())
        visit.click("Go")
        assert visit.info["task_info"]["url"] == site.url() and not visit.info["success"]
        visit.do(ending)
    assert Visit(answering_env, site.url()).js("n") == 0


@pytest.mark.parametrize(
    ("handler", "action"),
    [
        ("onclick = () => open('/asks')", "mouse_click(5, 5)"),
        ("onclick = () => { open('/?2'); setTimeout(confirm, 30) }", "mouse_click(5, 5)"),
        ("onkeyup = () => confirm()", "keyboard_down('Delete')\nmouse_click(-1, 0)"),
        (
            "onclick = () => confirm(String.fromCodePoint(...Array(2000).keys().map((n) => 9 * n + 32)))",
            "mouse_click(5, 5)",
        ),
    ],
)
def test_no_dialog_holds_a_step_up(answering_env, site, handler, action):
    site.pages |= {"/": f"<script>{handler}</script>", "/asks": "<script>confirm('Stay?')</script>"}
    visit = Visit(answering_env, site.url())
    visit.step(action)
    visit.step("keyboard_press('Escape')")
    visit.do("noop(0)")
    assert visit.js("1") == 1


@pytest.mark.parametrize("script", ["open('').alert('Hello')", "while (!prompt('Hello'));"])
def test_a_dialog_that_is_answered_for_the_agent_holds_no_step_up(browse, script):
    visit = browse(f"<script>onclick = () => {{ {script} }}</script>")
    visit.do("mouse_click(5, 5)")
    assert "Hello" in told(visit)


def test_the_agent_cannot_answer_a_dialog_that_it_has_not_seen(answering_env, site):
    site.pages["/"] = (
        "<script>onclick = () => setTimeout(() => said = confirm('Delete?'), 1100)</script>"
    )
    visit = Visit(answering_env, site.url())
    visit.do("mouse_click(5, 5)")
    assert eventually(lambda: answering_env._supervisor.backend.context.slot.dialogs.open)
    assert "nothing was done" in visit.step("keyboard_press('Enter')") and "Delete?" in told(visit)
    press(visit, "Escape")
    assert visit.js("said") is False


def test_a_picker_in_a_closed_root_refuses_typing_and_goes_with_its_field(chromium, site):
    field = "<input type=date style='margin: 10px 40px; width: 240px; height: 30px; box-sizing: border-box'>"
    site.pages["/"] = f"""{STYLE}<div id=host></div>
        <script>host.attachShadow({{mode: 'closed'}}).innerHTML = `{field}`</script>"""
    with gym.make("rollout/test.open", observation="screenshot") as env:
        visit = Visit(env.unwrapped, site.url())
        assert not visit.step(ICON)
        assert "picker is open" in visit.step("keyboard_type('1225')")
        visit.js("host.remove()")
        assert not visit.step("noop(0)") and not visit.obs["notes"]


def test_a_file_chooser_offers_the_tasks_files(browse, tmp_path):
    for name in ("cv.pdf", "photo.png"):
        (tmp_path / name).write_text("x")
    page = f"{STYLE}<input class=top type=file>"
    visit = browse(page, upload_files=sorted(tmp_path.iterdir()))
    visit.do("mouse_click(60, 20)")
    assert "cv.pdf" in told(visit)
    assert "cannot be uploaded" in visit.step("keyboard_type('/etc/passwd\\n')")
    visit.do("keyboard_type('/home/me/photo.png\\n')")
    visit.do("mouse_click(60, 20)")
    visit.do(click_on(visit.env, "cv.pdf"))
    assert [each.rpartition("\\")[2] for each in visit.js("log")] == ["photo.png", "cv.pdf"]
    visit = browse(page)
    visit.do("mouse_click(60, 20)")
    assert "offers no files" in told(visit)
    assert "offers no files" in str(Conversation().messages(visit.obs))


def test_the_address_bar_takes_the_typing_and_keeps_to_the_guard(browse, site, other_site):
    site.pages["/next"] = "<script>sessionStorage.loads = +(sessionStorage.loads ?? 0) + 1</script>"
    visit = browse(f"{STYLE}<form><input autofocus></form>")
    press(visit, "ctrl+l")
    assert "address bar" in told(visit)
    assert visit.step(f"keyboard_type('{other_site.url()}\\n')") and not other_site.requests
    assert visit.js("log") == []
    visit.do(f"keyboard_press('alt+d')\nkeyboard_type('{site.url('/next')[7:]}\\n')")
    press(visit, "f5", "ctrl+r")
    assert visit.js("sessionStorage.loads") == "3"
    press(visit, "alt+left")
    assert visit.obs["url"] == site.url()


def test_keys_open_switch_and_close_tabs(browse, site):
    visit = browse("<title>First</title>")
    visit.do(f"keyboard_press('ctrl+t')\nkeyboard_type('{site.url('/?2')}\\n')")
    shown = []
    for chord in ("ctrl+tab", "ctrl+2", "ctrl+w", "ctrl+shift+t"):
        press(visit, chord)
        shown.append((visit.obs["url"].removeprefix(site.url()), len(visit.obs["open_pages_urls"])))
    assert shown == [("", 2), ("?2", 2), ("", 1), ("?2", 2)]


def test_finding_scrolls_to_each_match(browse):
    visit = browse(f"{STYLE}<input autofocus>" + "<p style='margin-top: 900px'>A Café" * 2)
    visit.do("keyboard_press('ctrl+f')\nkeyboard_type('café')")
    first = visit.js("scrollY")
    press(visit, "Enter")
    assert 0 < first < visit.js("scrollY") and "2/2" in told(visit) and visit.js("log") == []


def test_a_click_on_a_zoomed_page_lands_where_the_screenshot_shows(browse):
    page = f"""{STYLE}<div class=top style="left: 200px; top: 200px; width: 8px; height: 8px;
        background: #f00" onclick="log.push(innerWidth)"></div>"""
    for chords, width in ((["ctrl+plus"] * 3, 333), ([], 500)):
        visit = browse(page)
        visit.do("\n".join(["noop(0)", *(f"keyboard_press({each!r})" for each in chords)]))
        assert visit.obs["screenshot"].shape == (400, 500, 3)
        y, x = np.argwhere((visit.obs["screenshot"] == (255, 0, 0)).all(axis=2)).mean(axis=0)
        visit.do(f"mouse_click({x}, {y})")
        assert visit.js("log") == [width]


def test_a_page_may_keep_a_shortcut_and_a_missing_one_is_an_error(browse):
    visit = browse("<script>onkeydown = (x) => x.key !== 'f'</script>")
    press(visit, "ctrl+f")
    assert not visit.obs["notes"]
    assert "lacks printing" in visit.step("keyboard_press('ctrl+p')")


def test_keys_give_what_a_keyboard_gives(browse):
    visit = browse(f"{STYLE}<input autofocus>")
    press(visit, "shift+b", "Shift+7", "caps_lock", "c", "CapsLock", "KP_4", "minus", "space", "ü")
    assert visit.js("log").pop() == "B&C4- ü"
    assert "off the screen" in visit.step("keyboard_down('Shift')\nmouse_click(500, 9)")
    press(visit, "d")
    assert visit.js("log").pop().endswith("d")


def test_a_click_in_a_frame_waits_for_an_icons_hover_picture(browse, site):
    picture = "<svg xmlns='http://www.w3.org/2000/svg' width='30' height='30'/>"
    headers = {"Content-Type": "image/svg+xml"}
    site.pages["/idle.svg"] = Reply(picture, headers=headers)
    site.pages["/hover.svg"] = Reply(picture, headers=headers, delay=0.3)
    site.pages["/inner"] = f"""{STYLE}<style>b {{ content: url(/idle.svg) }}
        b:hover {{ content: url(/hover.svg) }}</style><b onclick="log.push('hit')"></b>"""
    visit = browse("<body style=margin:0><iframe src=/inner style='border:0;margin:50px'></iframe>")
    visit.do("mouse_click(65, 65)")
    assert visit.js("frames[0].log") == ["hit"]


def test_one_screen_gives_one_picture(browse):
    visit = browse(f"{STYLE}<form><input class=top required autofocus></form>")
    for action in ("noop(0)", "keyboard_press('Enter')"):  # a caret, and then a bubble
        visit.do(action)
        first = visit.obs["screenshot"]
        for _ in range(3):
            visit.do("noop(200)")
            assert np.array_equal(visit.obs["screenshot"], first)
