"""The models' own formats and set-of-marks pictures, on Chromium and on the adb stand-in."""

import gymnasium as gym
import numpy as np
import pytest

import tasks.android.sums  # noqa: F401
from rollout import Conversation
from tests.support.android import settings, stand_in_only, take_commands
from tests.support.formats import FORMATS, as_the_model_sees, clicks, qwen, targets, tars
from tests.support.tasks import Visit

EVENTS = """<body style='margin:0;width:5000px;height:5000px'>
<form onsubmit='seen.push(`submit`); return false'><input autofocus value='one two'></form>
<script>seen = []
for (const name of ['mousedown', 'mouseup', 'dblclick', 'wheel']) addEventListener(name, (x) =>
  seen.push(name === 'wheel' ? `wheel ${Math.sign(x.deltaX)} ${Math.sign(x.deltaY)}` : `${name} ${x.button} ${x.detail}`))
onmousemove = ondragover = (x) => { at = [x.clientX, x.clientY] }
onkeydown = (x) => { if (x.ctrlKey && x.key !== 'Control') seen.push(`Control+${x.key}`) }
</script>"""


def take(page, name, reply, conversation=None):
    conversation = conversation or Conversation(name)
    conversation.messages(page.obs)
    page.do(conversation.action(reply))


@pytest.mark.parametrize("screen", [(1280, 720), (1920, 1080), (412, 915)])
def test_a_click_hits_a_small_target_in_each_corner_and_the_centre(browse, screen):
    square = "<div style='position:fixed;width:6px;height:6px;left:{}px;top:{}px' onclick='hit.push({})'></div>"
    points = targets(*screen)
    squares = "".join(square.format(x - 3, y - 3, n) for n, (x, y) in enumerate(points))
    page = browse(
        f"{squares}<script>hit = []</script>",
        viewport=dict(zip(("width", "height"), screen, strict=True)),
    )
    for name in FORMATS:
        conversation, actions, wanted = Conversation(name), [], []
        for number, point in enumerate(points):
            messages = conversation.messages(page.obs)
            replies = clicks(name, *as_the_model_sees(name, point, screen, messages))
            actions.append(conversation.action(replies[number % len(replies)]))
            wanted.append(number)
        page.do("\n".join(actions))
        assert page.js("hit.splice(0)") == wanted, name


def presses(button, count=1):
    return [f"{name} {button} {n + 1}" for n in range(count) for name in ("mousedown", "mouseup")]


@pytest.mark.parametrize("name", FORMATS[:2])
def test_every_action_of_qwens(browse, name):
    page, talk = browse(EVENTS, viewport={"width": 1280, "height": 720}), Conversation(name)
    take(page, name, qwen("key", keys=["ctrl", "a"]), talk)
    take(page, name, qwen("type", text="é </tool_call>'\n"), talk)
    assert page.js("[seen.splice(0), document.activeElement.value]") == [
        ["Control+a", "submit"],
        "é </tool_call>'",
    ]
    at = {"coordinate": [500, 300]}
    for reply, events in [
        (qwen("left_click", **at), presses(0)),
        (qwen("right_click"), presses(2)),
        (qwen("middle_click", **at), presses(1)),
        (qwen("double_click", **at), [*presses(0, 2), "dblclick 0 2"]),
        (qwen("triple_click", **at), [*presses(0, 2), "dblclick 0 2", *presses(0, 3)[4:]]),
        (qwen("scroll", pixels=-200), ["wheel 0 1"]),
        (qwen("scroll", pixels=200, **at), ["wheel 0 -1"]),
        (qwen("hscroll", pixels=200), ["wheel 1 0"]),
        (qwen("mouse_move", coordinate=[100, 100]), []),
        (qwen("wait", time=0.05), []),
    ]:
        take(page, name, reply, talk)
        assert page.js("seen.splice(0)") == events, reply
    start = page.js("at")
    page.js("void addEventListener('mousedown', (x) => { down = [x.clientX, x.clientY] })")
    take(page, name, qwen("left_click_drag", coordinate=[400, 400]), talk)
    assert page.js("down") == start and page.js("at")[0] > 3 * start[0]


@pytest.mark.parametrize("name", FORMATS[2:])
def test_every_action_of_ui_tars(browse, name, monkeypatch):
    monkeypatch.setattr("rollout.models.formats.ui_tars._WAIT_MS", 50)
    page, at = browse(EVENTS, viewport={"width": 1280, "height": 720}), "start_box='(500,300)'"
    take(page, name, tars("hotkey(key='ctrl a')"))
    take(page, name, tars("type(content='it's so\\n')"))
    assert page.js("[seen.splice(0), document.activeElement.value]") == [
        ["Control+a", "submit"],
        "it's so",
    ]
    for call, events in [
        (f"left_double({at})", [*presses(0, 2), "dblclick 0 2"]),
        (f"right_single({at})", presses(2)),
        (f"scroll({at}, direction='down')", ["wheel 0 1"]),
        ("scroll(point='<point>9 99</point>', direction='right')", ["wheel 1 0"]),
        (f"drag({at}, end_box='(100,100)')", presses(0)),
        ("wait()", []),
    ]:
        take(page, name, tars(call))
        assert page.js("seen.splice(0)") == events, call
    assert max(page.js("at")) < 130


@pytest.mark.parametrize(
    ("name", "reply", "reason", "said"),
    [
        ("qwen3-vl", qwen("answer", text="nine"), "agent_done", ("assistant", "nine")),
        ("qwen2.5-vl", qwen("terminate", status="success"), "agent_done", None),
        ("qwen2.5-vl", qwen("terminate", status="failure"), "infeasible", ("infeasible", "")),
        ("ui-tars", tars("finished(content='nine')"), "agent_done", ("assistant", "nine")),
        ("ui-tars-1.5", tars("finished()"), "agent_done", None),
    ],
)
def test_a_final_answer_ends_the_episode(browse, name, reply, reason, said):
    page = browse("<p>")
    take(page, name, reply)
    assert page.info["stop_reason"] == reason and not page.info["success"]
    assert [(x["role"], x["message"]) for x in page.obs["chat_messages"][2:]] == [said] * bool(said)


def test_the_shortcut_for_going_back_works(browse, site):
    site.pages["/next"] = "next"
    page = browse("<a href=/next>On</a>")
    page.click("On")
    take(page, "qwen3-vl", qwen("key", keys=["alt", "left"]))
    assert page.obs["url"] == site.url()


@pytest.mark.usefixtures("chromium")
def test_marks_are_drawn_around_what_can_be_acted_on(site):
    site.pages["/"] = (
        "<button style='position:fixed;left:100px;top:100px;width:80px;height:40px'>Go</button><p>text"
    )
    with gym.make("rollout/test.open", observation=["axtree", "screenshot", "set_of_marks"]) as env:
        page = Visit(env.unwrapped, site.url())
        assert page.obs in env.observation_space
    rows, columns = np.nonzero((page.obs["set_of_marks"] != page.obs["screenshot"]).any(axis=2))
    assert (columns.min(), columns.max(), rows.max()) == (100, 180, 140) and 75 < rows.min() < 100
    system, user = Conversation(inputs="set_of_marks").messages(page.obs)
    assert "numbered boxes" in system["content"] and len(user["content"]) == 2


@pytest.fixture(scope="module")
def phone(android_sdk):
    kinds = ["screenshot", "set_of_marks"]
    with gym.make(
        "rollout/calculator.sum", android=settings() | {"away_steps": 99}, observation=kinds
    ) as env:
        yield env.unwrapped


def sent_for(phone, action):
    take_commands(phone.device)
    obs = phone.step(action)[0]
    assert obs["last_action_error"] == ""
    return [x[1:] for x in take_commands(phone.device) if x[0] == "input"], obs


@stand_in_only
@pytest.mark.parametrize("name", FORMATS)
def test_every_action_on_a_phone(phone, name, monkeypatch):
    monkeypatch.setattr("rollout.models.formats.ui_tars._WAIT_MS", 50)
    obs, screen = phone.reset(seed=0)[0], (1080, 2400)
    talk = Conversation(name, backend="android")
    messages = talk.messages(obs)

    def read(reply):
        return talk._format.parse(reply)

    def seen(*point):
        return as_the_model_sees(name, point, screen, messages, phone=True)

    taps = [read(clicks(name, *seen(*point), phone=True)[0]) for point in targets(*screen)]
    sent, _ = sent_for(phone, "\n".join(taps))
    assert [x[0] for x in sent] == ["tap"] * 5
    assert np.abs(np.array([x[1:] for x in sent], int) - targets(*screen)).max() < 3
    (x, y), (x2, y2) = seen(540, 1800), seen(540, 600)
    if name.startswith("qwen"):
        replies = [
            qwen(action, "mobile_use", **arguments)
            for action, arguments in [
                ("long_press", {"coordinate": [x, y], "time": 1}),
                ("swipe", {"coordinate": [x, y], "coordinate2": [x2, y2]}),
                ("type", {"text": "hi\n"}),
                ("system_button", {"button": "Back"}),
                ("system_button", {"button": "Home"}),
                ("key", {"text": "volume_up"}),
                ("wait", {"time": 0.05}),
                ("open", {"text": "Settings"}),
            ]
        ]
    else:
        at = f"point='<point>{x} {y}</point>'"
        calls = [
            f"long_press({at})",
            f"scroll({at}, direction='down')",
            "type(content='hi\\n')",
            "press_back()",
            "press_home()",
        ]
        replies = map(
            tars,
            [
                *calls,
                f"drag(start_{at}, end_point='<point>{x2} {y2}</point>')",
                "wait()",
                "open_app(app_name='Settings')",
            ],
        )
    sent, obs = sent_for(phone, "\n".join(map(read, replies)))
    moves = np.array([each[1:5] for each in sent if each[0] == "swipe"], int)
    wanted = [
        [540, 1800, 540, 1800],
        *[[540, 1800, 540, 600]] * (1 if name.startswith("qwen") else 2),
    ]
    assert np.abs(moves - wanted).max() < 3 and sent[0][-1] == "1000"
    keys = [
        "hi",
        "KEYCODE_ENTER",
        "KEYCODE_BACK",
        "KEYCODE_HOME",
        *["KEYCODE_VOLUME_UP"] * name.startswith("qwen"),
    ]
    assert [each[1] for each in sent if each[0] != "swipe"] == keys
    assert obs["activity"].startswith("com.android.settings/")


@stand_in_only
def test_a_marked_bid_can_be_clicked_on_a_phone(phone):
    obs = phone.reset(seed=0)[0]
    changed = (obs["set_of_marks"] != obs["screenshot"]).any(axis=2)
    assert changed[400:2000].any() and not changed[:300].any()
    assert sent_for(phone, "click('3')")[0] == [["tap", "180", "600"]]
