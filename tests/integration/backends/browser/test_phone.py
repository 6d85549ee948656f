"""Phones in a browser."""

import gymnasium as gym
import numpy as np
import pytest

import rollout
from tests.support.model_server import ModelServer
from tests.support.tasks import OpenPage, Visit

PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
FITTED = '<meta name=viewport content="width=device-width">'
LOG = """<style>body { margin: 0 }</style><script>log = [];
    for (const type of ['touchstart', 'touchend', 'click', 'contextmenu']) {
      addEventListener(type, (event) => log.push(`${type} ${event.target.id}`.trim()));
    }</script>"""
RED = """<button id=red aria-label=Red style="position: absolute; left: {}px; top: {}px; width: 60px;
    height: 40px; background: red; border: 0"></button>"""


def red_box(picture):
    rows, columns = np.nonzero((picture == (255, 0, 0)).all(axis=-1))
    return [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]


@pytest.mark.parametrize("device", [PHONE, "pixel 7"], ids=["keys", "name"])
@pytest.mark.parametrize(
    ("head", "place", "scrolls"),
    [
        (FITTED, (100, 200), ""),
        ("", (700, 900), ""),
        (
            '<meta name=viewport content="initial-scale=2"><div style="width: 900px; height: 2000px"></div>',
            (150, 300),
            "scroll(250, 300)",
        ),
    ],
    ids=["fitted", "desktop", "enlarged"],
)
def test_points_boxes_and_screenshots_agree_at_any_page_scale(browse, device, head, place, scrolls):
    visit = browse(head + LOG + RED.format(*place), emulate=device)
    if scrolls:
        visit.do(scrolls)
    left, top, width, height = box = red_box(visit.obs["screenshot"])
    assert visit.obs["extra_element_properties"][visit.bid("Red")]["bbox"] == pytest.approx(
        box, abs=2.5
    )
    touched = ["touchstart red", "touchend red", "click red"]
    for _ in range(2):  # a second tap does not zoom
        visit.js("log = []")
        visit.do(f"tap({left + width / 2}, {top + height / 2})")
        assert visit.js("log") == touched
    visit.js("log = []")
    visit.click("Red")
    assert visit.js("log") == touched and visit.info["target_box"] == pytest.approx(box, abs=2.5)


def test_a_named_device_has_its_screen_and_stays_warm(browse, site):
    site.pages["/next"] = FITTED
    for _ in range(2):
        visit = browse(f"{FITTED}<a href=/next target=_blank>Next</a>", emulate="Pixel 7")
    assert visit.info["cold_start"] is None
    read = "[innerWidth, devicePixelRatio, navigator.maxTouchPoints > 0, /Pixel 7/.test(navigator.userAgent)]"
    for action in (f"click('{visit.bid('Next')}')", "go_back()"):
        visit.do(action)
        assert visit.js(read) == [412, 2.625, True, True]
        assert visit.obs["screenshot"].shape[1] == 1082
    assert len(visit.obs["open_pages_urls"]) == 1
    with pytest.raises(rollout.ConfigError, match="Did you mean 'Pixel 7'"):
        browse("", emulate="Pixl 7")
    with pytest.raises(rollout.ConfigError, match=r"emulate.touch: unknown key"):
        browse("", emulate={"touch": True})


@pytest.mark.parametrize("clock", ["real", "virtual"])
def test_a_swipe_always_scrolls_as_far_and_a_long_press_is_no_click(chromium, site, clock):
    site.pages["/"] = f"""{FITTED}{LOG}<div id=tall style="height: 9000px"></div><script>
        addEventListener('touchstart', () => {{ timer = setTimeout(() => log.push('held'), 500); }});
        addEventListener('touchend', () => clearTimeout(timer));</script>"""
    with gym.make("rollout/test.open", emulate=PHONE, clock=clock) as env:
        visit, places = Visit(env.unwrapped, site.url()), [0]
        visit.do("swipe(200, 400, 200, 400, 800)")
        assert visit.js("log") == ["touchstart tall", "held", "touchend tall", "contextmenu tall"]
        for ms in (1, 50, 300, 300):
            visit.do(f"swipe(200, 700, 200, 400, {ms})")
            places.append(visit.js("scrollY"))
    assert len(set(np.diff(places))) == 1 and 270 <= places[1] <= 300


def test_a_phone_types_and_picks_and_has_no_browser_window(browse):
    page = """<form style="font-size: 30px"><input id=t aria-label=Name style="height: 40px"><br>
        <select id=s aria-label=Size style="height: 40px"><option>S<option>M<option>L</select></form>"""
    visit = browse(FITTED + page, emulate=PHONE)
    visit.do(
        "tap(50, 30)\nkeyboard_type('Zoë')\nkeyboard_press('Control+l')\nkeyboard_press('Control+t')"
    )
    visit.click("Size")
    assert visit.js("s.matches(':open')")
    visit.do("keyboard_press('ArrowDown')\nkeyboard_press('Enter')")
    visit.do("go_back()")
    assert visit.js("[t.value, s.value]") == ["Zoë", "M"] and len(visit.obs["open_pages_urls"]) == 1
    for action in ("go_home()", "open_app('Maps')", "keyboard_press('AppSwitch')"):
        assert " no " in visit.step(action)
    for action in ("mouse_click(1, 1)", "goto('https://example.com')", "new_tab()"):
        assert "nknown" in visit.step(action)


def test_a_task_says_what_the_buttons_do_and_an_offline_one_cannot_be_left(
    shared_env, tmp_path, site
):
    (tmp_path / "index.html").write_text(
        f"{FITTED}<a href={site.url()}>Out</a><img src={site.url()}>"
    )
    pressed = []

    def open_app(page, name):
        raise rollout.ActionError(f"There is no app {name}.")

    hooks = {
        name: lambda page, name=name: pressed.append(name)
        for name in ("on_back", "on_home", "on_app_switch")
    }
    visit = Visit(
        shared_env,
        "http://phone.localhost",
        emulate=PHONE,
        offline=True,
        static_sites={"phone.localhost": tmp_path},
        on_open_app=open_app,
        **hooks,
    )
    visit.do("go_back()\ngo_home()\nkeyboard_press('AppSwitch')")
    assert pressed == list(hooks) and visit.step("open_app('Maps')") == "There is no app Maps."
    assert "this task is offline" in visit.step(f"click('{visit.bid('Out')}')")
    assert visit.obs["url"] == "http://phone.localhost/" and site.requests == []


@pytest.mark.usefixtures("chromium", "cluster")
def test_a_context_that_waited_is_clean_and_outlives_the_other(browse):
    look = "[navigator.maxTouchPoints > 0, localStorage.length, document.cookie]"
    for number, device in enumerate([None, PHONE, None, PHONE, "Pixel 7", None]):
        visit = browse(FITTED, emulate=device)
        assert visit.js(look) == [bool(device), 0, ""]
        assert number in (0, 1, 4) or visit.info["cold_start"] is None
        visit.js("localStorage.a = 1; document.cookie = 'a=1'")


def test_phone_and_desktop_tasks_share_a_run_each_in_its_own_format_and_stay_warm(
    site, ray_cluster
):
    site.pages["/"] = f"{FITTED}<a href=#hit style='position: fixed; inset: 0'></a>"

    def answer(request):
        is_phone = "mobile_use" in request["messages"][0]["content"]
        tool, action = ("mobile_use", "click") if is_phone else ("computer_use", "left_click")
        return f'<tool_call>{{"name": "{tool}", "arguments": {{"action": "{action}", "coordinate": [500, 500]}}}}</tool_call>'

    rollout.register_task("test.phone", OpenPage, {"url": site.url(), "emulate": PHONE})
    rollout.register_task("test.desktop", OpenPage, {"url": site.url(), "emulate": None})
    with ModelServer(answer) as server:
        policy = server.policy | {"format": "qwen3-vl"}
        config = {
            "tasks": ["test.phone", "test.desktop"],
            "policy": policy,
            "max_steps": 1,
            "browser": {"actors": 1},
        }
        with rollout.Pool(config) as pool:
            episodes = [
                pool.submit(task, seed).result(60).episodes[0]
                for seed in range(2)
                for task in pool.tasks
            ]
            with pool.session("test.phone") as session:
                conversation = session.conversation("qwen3-vl")
                seen, _ = session.reset(0)
                assert (
                    session.platform.is_phone
                    and "mobile_use" in conversation.messages(seen)[0]["content"]
                )
    assert [each.steps[0].action.partition("(")[0] for each in episodes] == [
        "tap",
        "mouse_click",
    ] * 2
    assert all(site.url("/#hit") in each.steps[0].task_info for each in episodes)
    assert [each.cold_start for each in episodes[2:]] == [None, None]
