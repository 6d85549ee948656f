"""browser.clock=virtual, on real Chromium."""

import time

import gymnasium as gym
import pytest
from playwright.sync_api import BrowserContext

import rollout
from tests.support.site import Reply
from tests.support.tasks import Visit


@pytest.fixture(scope="module")
def env(chromium):
    reward = {"reward_components": [{"type": "elapsed-time"}]}
    with gym.make(
        "rollout/test.open", clock="virtual", clock_step_ms=100, reward_function=reward
    ) as x:
        yield x.unwrapped


@pytest.fixture
def browse(env, site):
    def open_page(html, **attributes):
        site.pages["/"] = html
        return Visit(env, site.url("/"), **attributes)

    return open_page


def test_time_stands_still_between_steps_and_moves_by_fixed_amounts(browse):
    visit = browse(
        """<script>t0 = Date.now(); ticks = paints = 0; setInterval(() => ticks++, 10);
        (function paint() { requestAnimationFrame(() => { paints++; paint(); }); })();</script>"""
    )
    read = "[Date.now() - t0, new Date() - t0, performance.now(), ticks, paints]"
    assert visit.js(read) == [100, 100, 100, 10, 6]
    time.sleep(1.3)
    assert visit.js(read) == [100, 100, 100, 10, 6]
    assert visit.env.step("noop(1400)")[1] == -1.5
    assert visit.js(read) == [1600, 1600, 1600, 160, 100]


def test_ten_minutes_of_timers_and_requests_pass_in_one_step(browse, site):
    site.pages["/news"] = Reply("news", delay=0.05)
    visit = browse(
        """<script>const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
        (async () => { const t0 = Date.now();
          for (let s = 1; s <= 600; s++) { await sleep(1000); if (s % 200 == 0) await (await fetch('/news')).text(); }
          document.title = `done after ${Date.now() - t0}`; })()</script>"""
    )
    assert "done" not in visit.do("noop(599000)")
    assert "done after 600000" in visit.do("noop(1000)")


def test_css_animations_follow_the_clock(browse):
    visit = browse(
        """<div id=box style='width: 0; transition: width 10s linear' ontransitionend='ended = performance.now()'></div>
        <button onclick='box.style.width = "1000px"'>Grow</button>"""
    )
    visit.click("Grow")
    time.sleep(0.3)
    assert visit.js("box.offsetWidth") == 10
    visit.do("noop(4800)")
    assert visit.js("box.offsetWidth") == 500
    visit.do("noop(60000)")
    assert visit.js("[box.offsetWidth, ended]") == [1000, 10100]


def test_frames_tabs_and_new_documents_share_the_time(browse, site, other_site):
    counter = "<script>n = 0; setInterval(() => n++, 1000)</script>"
    site.pages["/tab"] = other_site.pages["/frame"] = counter
    site.pages["/soon"] = "<script>setTimeout(() => location = '/tab', 20000)</script>"
    frame = other_site.url("/frame", "localhost")
    visit = browse(f"{counter}<iframe src={frame}></iframe><a href=/soon target=_blank>Open</a>")
    visit.click("Open")
    visit.do("noop(60000)")
    frames = [frame for page in visit.env.context.pages for frame in page.frames]
    assert [frame.evaluate("n") for frame in frames] == [60, 60, 40]
    assert len({frame.evaluate("Date.now()") for frame in frames}) == 1


def test_chance_and_the_date_follow_from_the_seed(browse, env):
    browse(
        "<script>document.write(Math.random(), ' ', Date(), new Intl.DateTimeFormat().format())</script>"
    )
    first, again, other = (env.reset(seed=seed)[0]["axtree_txt"] for seed in (1, 1, 2))
    assert first == again and "2024" in first
    assert all(
        a != b
        for a, b in zip(
            first.split("'")[-2].split(" ", 1), other.split("'")[-2].split(" ", 1), strict=True
        )
    )


def test_a_cookie_that_is_to_last_does(browse):
    visit = browse(
        "<script>document.cookie = `a=1; expires=${new Date(Date.now() + 9e7).toUTCString()}`</script>"
    )
    assert visit.js("document.cookie") == "a=1"


def test_a_setup_that_waits_for_the_pages_timers_ends(browse, site):
    site.pages["/late"] = (
        "<script>setTimeout(() => document.body.innerHTML = '<p>here', 300)</script>"
    )

    def wait(page):
        page.goto(site.url("/late"))
        page.wait_for_selector("p")

    assert "second" in browse("second", before=wait).text


def test_an_endless_chain_of_zero_delays_does_not_hold_time(browse):
    visit = browse("<script>n = 0; (function again() { n++; setTimeout(again); })()</script>")
    assert 25 < visit.js("n") < 40


TIMER = "<p>waiting</p><script>setTimeout(() => document.querySelector(`p`).append(` rang`), 60000)</script>"
WRITE = "(html) => {{ const made = {}; made.document.write(html); made.document.close(); }}"
FRAME = "document.body.appendChild(Object.assign(document.createElement('iframe'), {}))"
WAYS_TO_A_DOCUMENT = {
    "set_content": lambda page: page.set_content(TIMER),
    "write": lambda page: page.evaluate(WRITE.format("window"), TIMER),
    "new tab": lambda page: page.context.new_page().set_content(TIMER),
    "data": lambda page: page.goto(f"data:text/html,{TIMER}"),
    "pop-up": lambda page: page.evaluate(WRITE.format("open()"), TIMER),
    "empty frame": lambda page: page.evaluate(
        WRITE.format(FRAME.format("{}") + ".contentWindow"), TIMER
    ),
    "srcdoc": lambda page: page.evaluate(f"(srcdoc) => {{ {FRAME.format('{srcdoc}')} }}", TIMER),
    "blob": lambda page: page.evaluate(
        "(html) => { location = URL.createObjectURL(new Blob([html], {type: 'text/html'})) }", TIMER
    ),
    "javascript": lambda page: page.evaluate(
        "(html) => { location = `javascript:${JSON.stringify(html)}` }", TIMER
    ),
}


class MakesADocument(rollout.AbstractBrowserTask):
    reusable_page = True

    def setup(self, page):
        self.way(page)
        return "Wait.", {}

    def validate(self, page, chat_messages):
        return 0, False, "", {}


def test_every_kind_of_document_keeps_virtual_time(chromium):
    rollout.register_task("test.document", MakesADocument)
    with gym.make("rollout/test.document", clock="virtual", observation="axtree") as env:
        for name, way in WAYS_TO_A_DOCUMENT.items():
            MakesADocument.way = staticmethod(way)
            before = env.reset(seed=0)[0]["axtree_txt"]
            assert "waiting" in before and "rang'" not in before, name
            assert "rang'" in env.step("noop(61000)")[0]["axtree_txt"], name


def test_a_document_that_comes_while_the_clock_is_being_set_keeps_virtual_time(
    browse, site, monkeypatch
):
    site.pages["/next"] = "<script>t0 = Date.now()</script>"
    add_init_script = BrowserContext.add_init_script

    def navigate_first(context, script):
        monkeypatch.undo()
        context.pages[0].goto(site.url("/next"))
        return add_init_script(context, script)

    def at_the_end_of_setup(page):
        monkeypatch.setattr(BrowserContext, "add_init_script", navigate_first)

    visit = browse("<p>first", before=at_the_end_of_setup)
    time.sleep(1.3)  # a document that was left thawed would run by now
    assert visit.js("[location.pathname, Date.now() - t0]") == ["/next", 100]
