"""Scripts for MobileGym's tasks with the seed 0, and the moves that they come to.

A step is a text to tap, `@name` for one of the page's own triggers, `css:` and a selector, or a
move. `hold:` before a target makes it a long press.
"""


def answering(text):
    return [("open", "答题卡"), "css:input, textarea", ("type", text), ("back",), "提交答案"]


SCRIPTS = {
    "wechat.OpenBlacklist": [
        "@tab.me",
        "@me.settings.open",
        "@settings.privacy.friends.open",
        "@settings.privacy.blacklist.open",
    ],
    "wechat.OpenNewFriends": ["@tab.contacts", "@contacts.newFriends.open"],
    "wechat.OpenRadarAddFriend": [
        "@home.menu.plus.open",
        "@plusMenu.addFriend.open",
        "@addFriend.radar.open",
    ],
    "wechat.PostMomentsText": [
        "@tab.discover",
        "@discover.moments.open",
        "hold:@moments.post.open.longPress",
        "css:textarea",
        ("type", "Hello World!"),
        "@moments.postText.submit",
    ],
    "alipay.ShowReceiveQRCode": ["收付款", "@receive.open"],
    "notes.CreateNewNote": [
        ("tap", 296, 656),
        ("tap", 180, 168),
        ("type", "下周计划"),
        ("tap", 326, 66),
    ],
    "notes.AddNewTodo": ["待办", ("tap", 296, 656), ("type", "交水电费"), ("enter",)],
    "clock.DeleteAlarm": ["hold:06:10", "删除"],
    "sms.OpenConversationBySender": ["抖音月付"],
    "alipay.CheckBalance": answering("100023.46"),
    "alipay.CheckDailyIncome": answering("9.99"),
    "clock.CountAlarms": answering("7"),
    "notes.ReadNotesCount": answering("5"),
    "tencent_meeting.CheckContactCount": answering("5"),
    "tencent_meeting.CheckPersonalRoomId": answering("337 607 3736"),
    "weather.CheckCurrentTemp": answering("16"),
    "wechat.ReadMyWxid": answering("xiaoming001"),
    "wechat_reading.CheckCoinBalance": answering("50"),
    "wechat_reading.CheckBookRating": answering("95"),
    "calendar.ToggleShowWeekNumber": [("tap", 317, 72), "设置", "显示周数"],
}
_FIND = """(target) => {
  const name = target.slice(1);
  const css = target.startsWith('css:') ? target.slice(4) :
    target.startsWith('@') ? `[data-trigger="${name}"], [data-action="${name}"]` : '*';
  const found = [...document.querySelectorAll(css)].filter((each) => css !== '*' ||
    [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim() === target));
  const places = found.map((each) => {
    const { x, y, width, height } = each.getBoundingClientRect();
    const at = [x + width / 2, y + height / 2];
    const hit = document.elementFromPoint(...at);
    return width ? [...at, Boolean(hit) && (each.contains(hit) || hit.contains(each))] : null;
  }).filter(Boolean);
  return places.find((each) => each[2]) ?? places.at(-1);
}"""


def as_action(move, scale=1):
    kind, *given = move
    at = [scale * each for each in given if not isinstance(each, str)]
    return {
        "tap": lambda: "tap({}, {})".format(*at),
        "hold": lambda: "swipe({0}, {1}, {0}, {1}, 800)".format(*at),
        "swipe": lambda: "swipe({}, {}, {}, {})".format(*at),
        "type": lambda: f"keyboard_type({given[0]!r})",
        "open": lambda: f"open_app({given[0]!r})",
        "back": lambda: "go_back()",
        "home": lambda: "go_home()",
        "enter": lambda: "keyboard_press('Enter')",
        "done": lambda: "end_episode('success')",
        "abort": lambda: "end_episode('failure')",
    }[kind]()


def moves_for(env, script):
    """Plays the script, and returns its moves with the last, which says that it is done."""
    page, moves = env.unwrapped.page, []

    def make(*move):
        moves.append(move)
        error = env.step(as_action(move))[0]["last_action_error"]
        assert not error, error

    def touch(target):
        kind = "hold" if target.startswith("hold:") else "tap"
        for _ in range(6):
            found = page.evaluate(_FIND, target.removeprefix("hold:"))
            assert found, f"there is no {target}"
            if found[2]:
                return make(kind, round(found[0]), round(found[1]))
            make("swipe", 180, 500, 180, 350 if found[1] > 400 else 650)
        raise AssertionError(f"{target} cannot be reached")

    for step in script:
        if isinstance(step, str):
            touch(step)
        else:
            make(*step)
    return [*moves, ("done",)]


def spoilt(moves, number):
    """In turn: with the last move left out, given up at the end, and with an alarm switched too."""
    *work, done = moves
    other_change = [("open", "时钟"), ("tap", 310, 325)]
    return [[*work[:-1], done], [*work, ("abort",)], [*work, *other_change, done]][number % 3]
