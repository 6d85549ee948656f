import threading

import gymnasium as gym
import pytest

from rollout import ConfigError
from rollout.backends.browser.timing import pacing, settle
from tests.support.site import Reply
from tests.support.tasks import Visit

SHOW = "<p id=out>before</p><script>show = (text) => out.textContent = text</script>"


@pytest.fixture
def gave_up(monkeypatch):
    """Counts the waits that ran into the cap."""
    from rollout.backends.browser.chromium.tab import Tab

    calls, original = [], Tab.ignore_polling
    monkeypatch.setattr(Tab, "ignore_polling", lambda tab: calls.append(1) or original(tab))
    return calls


@pytest.mark.parametrize(
    "script",
    [
        "fetch('/slow').then(r => r.text()).then(show)",
        "x = new XMLHttpRequest(); x.onload = () => show(x.response); x.open('GET', '/slow'); x.send()",
        "setTimeout(() => fetch('/slow').then(r => r.text()).then(t => setTimeout(show, 200, t)), 300)",
        "setTimeout(() => location = '/slow', 100)",
        "f = document.createElement('iframe'); f.src = '/slow'; out.after(f)",
        "n = 0; (function tick() { ++n < 8 ? requestAnimationFrame(tick) : show('arrived') })()",
        "out.ontransitionend = () => show('arrived'); out.style = 'transition: .3s; opacity: .5'",
        "new IntersectionObserver(() => show('arrived')).observe(out)",
    ],
)
def test_what_a_click_sets_off_shows_in_the_same_step(browse, site, script, gave_up):
    site.pages["/slow"] = Reply("arrived", delay=0.8)
    assert "arrived" in browse(f'{SHOW}<button onclick="{script}">Go</button>').click("Go")
    assert not gave_up


def test_a_form_that_redirects(browse, site):
    site.pages["/post"] = Reply(status=303, headers={"Location": "/done"}, delay=0.3)
    site.pages["/done"] = f"{SHOW}<script>fetch('/data').then(r => r.text()).then(show)</script>"
    site.pages["/data"] = Reply("arrived", delay=0.3)
    visit = browse("<form method=post action=/post><button>Go</button></form>")
    assert "arrived" in visit.click("Go")
    assert visit.info["task_info"]["url"] == site.url("/done")


def test_a_static_page_takes_one_round_and_clocks_are_not_awaited(browse, monkeypatch):
    visit = browse(
        f"""{SHOW}<style>@keyframes spin {{to {{rotate: 1turn}}}} p {{animation: spin 1s infinite}}</style>
        <script>setInterval(() => 0, 200)</script>
        <button onclick="setTimeout(show, 5000, 'late')">Go</button>"""
    )
    rounds, is_quiet = [], settle._is_quiet
    monkeypatch.setattr(settle, "_is_quiet", lambda *a: rounds.append(1) or is_quiet(*a))
    assert "before" in visit.click("Go")
    assert rounds == [1]


def test_a_page_that_polls_for_ever_pays_the_cap_once(browse, site, gave_up):
    site.pages["/poll"] = Reply("x", delay=0.05)
    visit = browse(
        """<script>(function poll() { fetch('/poll?' + Date.now()).then(() => setTimeout(poll, 50)) })()
        </script><button>Go</button>"""
    )
    for _ in range(3):
        visit.click("Go")
    assert gave_up == [1]


def test_frames_that_come_and_go(browse, gave_up):
    visit = browse(
        """<button onclick="this.textContent += '!'">Go</button><div id=box></div><script>
        setInterval(() => box.innerHTML = '<iframe srcdoc="<iframe></iframe>"></iframe>'.repeat(2), 70)
        </script>"""
    )
    go = visit.bid("Go")
    for _ in range(4):
        visit.do(f"click({go!r})")
    assert "Go!!!!" in visit.text
    assert len(gave_up) <= 1


def test_the_cap_counts_from_when_the_document_is_parsed(browse, site, monkeypatch):
    site.pages["/next"] = "<script src=/script></script><p>arrived</p>"
    site.pages["/script"] = Reply("", delay=1.5)
    visit = browse("<a href=/next>Go</a>")
    monkeypatch.setattr(pacing, "settle", lambda w, _, *rest: settle.settle(w, 0.5, *rest))
    assert "arrived" in visit.click("Go")


def test_a_document_that_is_never_parsed_is_shown_and_waited_for_once(
    browse, site, monkeypatch, gave_up
):
    site.pages["/next"] = "<p>arrived</p><script src=/script></script>"
    site.pages["/script"] = Reply("", delay=20)
    visit = browse("<a href=/next>Go</a>")
    monkeypatch.setattr(pacing, "settle", lambda w, _, __, paint: settle.settle(w, 2, 3, paint))
    assert "arrived" in visit.click("Go")
    visit.do("noop(0)")
    assert gave_up == [1]


def test_a_frame_without_scripts_is_not_waited_for(browse, gave_up):
    assert "boxed" in browse("<iframe sandbox srcdoc=boxed></iframe>").do("noop(0)")
    assert not gave_up


def test_a_navigation_that_gets_no_answer_is_stopped(browse, site, monkeypatch):
    site.pages["/never"] = Reply(delay=8)
    visit = browse("<a href=/never>Go</a>")
    monkeypatch.setattr(pacing, "settle", lambda w, cap, _, paint: settle.settle(w, cap, 1, paint))
    assert "still loading" in visit.step(f"click({visit.bid('Go')!r})")
    assert visit.obs["url"] == site.url()


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("fetch('/quick'); fetch('/slow?key=a', {method: 'POST'})", "POST {origin}/slow"),
        ("location = '/slow'", "a new document"),
        ("setTimeout(show, 900, 'late')", "timers or animations"),
    ],
)
def test_a_step_names_what_it_waited_for_longest(browse, site, script, named):
    site.pages.update({"/quick": "", "/slow": Reply("arrived", delay=1.5)})
    visit = browse(f'{SHOW}<button onclick="{script}">Go</button>')
    visit.click("Go")
    assert visit.info["waited_for"] == named.format(origin=site.url().rstrip("/"))


def test_listed_requests_are_refused_or_not_waited_for(chromium, site):
    held = threading.Event()
    site.pages["/collect"] = site.pages["/pixel.gif"] = lambda _: held.wait(20) and "late"
    site.pages["/"] = f"""{SHOW}<img src=/pixel.gif style="display: none"><a href=/ads/page>Ad</a>
        <button onclick="fetch('/collect?a/b', {{method: 'POST'}}).then(() => show('late'));
        fetch('/ads/one.js').catch(() => show('refused'))">Go</button>"""
    lists = {"settle_ignore": ["**/collect**", "**/*.{gif,png}"], "block": "**/ads/**"}
    with gym.make("rollout/test.open", **lists) as env:
        visit = Visit(env.unwrapped, "about:blank", allowed_hosts="127.0.0.1")
        visit.do(f"goto({site.url()!r})")
        assert "pixel" not in str(visit.info["waited_for"])
        assert "refused" in visit.click("Go")
        assert "collect" not in str(visit.info["waited_for"])
        assert "browser.block" in visit.step(f"click({visit.bid('Ad')!r})")
        held.set()
    assert "/collect?a/b" in site.requests and not [x for x in site.requests if "ads" in x]


@pytest.mark.parametrize("pattern", ["example.com", "*.example.com", "**/{a,{b}}", "**/a}"])
def test_a_pattern_that_cannot_match_is_refused(pattern):
    with pytest.raises(ConfigError, match=r"block.*\*\*/"):
        gym.make("rollout/openended", block=[pattern])


def test_an_autofocus_field_has_the_focus_when_the_page_is_first_read(browse):
    # The focus moves with a frame, which a page that is read at once has not had.
    for _ in range(8):
        visit = browse("""<script>onload = () => setTimeout(() => {
            document.body.innerHTML = '<input autofocus aria-label=Name>' }, 30)</script>""")
        assert visit.obs["focused_element_bid"] == visit.bid("Name")
