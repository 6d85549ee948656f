"""A warm episode sees just what one in a new context sees, whatever a site's caching headers."""

import json
import random
from urllib.parse import parse_qs, urlsplit

import gymnasium as gym
import pytest

from tests.support.site import Reply
from tests.support.tasks import Visit, own_processes

CONTROLS = [
    None,
    "max-age=600",
    "public, max-age=600, immutable",
    "private, max-age=600",
    "private, no-cache",
    "private, max-age=0, must-revalidate",
    "max-age=0, stale-while-revalidate=600",
    "no-store",
]
OPTIONAL = {"ETag": '"same"', "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT", "Vary": "Cookie"}
FETCH = "fetch(url, {{cache: '{}'}}).then((x) => x.text())"
#: For each kind of request: its type, its body for a user's number, and a script that reads that.
KINDS = {
    "picture": (
        "image/svg+xml",
        "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='5'/>",
        "loaded('img', {src: url}).then((x) => x.naturalWidth)",
    ),
    "script": (
        "text/javascript",
        "document.currentScript.title = {}",
        "loaded('script', {src: url}).then((x) => x.title)",
    ),
    "style": (
        "text/css",
        "x {{ order: {} }}",
        "loaded('link', {rel: 'stylesheet', href: url}).then((x) => x.sheet.cssRules[0].style.order)",
    ),
    "frame": (
        "text/html",
        "{}",
        "loaded('iframe', {src: url}).then((x) => x.contentDocument.body.textContent)",
    ),
    "module": ("text/javascript", "export default {}", "import(url).then((x) => x.default)"),
    "JSON module": (
        "application/json",
        "{}",
        "import(url, {with: {type: 'json'}}).then((x) => x.default)",
    ),
    "worker": (
        "text/javascript",
        "postMessage({})",
        "new Promise((done) => { new Worker(url).onmessage = (x) => done(x.data); })",
    ),
    "fetch": ("text/plain", "{}", FETCH.format("default")),
    "forced": ("text/plain", "{}", FETCH.format("force-cache")),
    "other origin": (
        "text/plain",
        "{}",
        "fetch(`http://localhost:${location.port}${url}`).then((x) => x.text())",
    ),
}
PAGE = """<body><script>window.loaded = (tag, properties) => new Promise((onload, onerror) => {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(document.body.appendChild(element), {onload: () => onload(element), onerror});
})</script>"""


class Shop:
    """Answers for whoever is its user, as a site that is reset for each episode does."""

    def __init__(self, site, seed):
        chance, self.user, self.kinds = random.Random(seed), 0, {}
        site.pages["/"] = self.home
        self.sets_cookie = chance.random() < 0.7
        for number, kind in enumerate(list(KINDS) * 4):
            headers = {name: x for name, x in OPTIONAL.items() if chance.random() < 0.4}
            if control := chance.choice(CONTROLS):
                headers["Cache-Control"] = control
            path, status = f"/{number}", chance.choice([200, 200, 200, 301, 302])
            self.kinds[path] = kind
            site.pages[path] = self.file(kind, headers, status, chance.random() < 0.3)
            site.pages[f"{path}/moved"] = self.file(kind, {"Cache-Control": "no-store"}, 200, False)

    def home(self, request):
        return Reply(PAGE, headers={"Set-Cookie": f"user={self.user}"} if self.sets_cookie else {})

    def file(self, kind, headers, status, sets_cookie):
        def answer(request):
            address = urlsplit(request.path)
            own = {"Content-Type": KINDS[kind][0], "Access-Control-Allow-Origin": "*", **headers}
            if sets_cookie:
                own["Set-Cookie"] = f"file{address.path[1:]}={self.user}; Path=/"
            if status != 200:
                own["Location"] = f"{address.path}/moved?user={self.user}"
            elif "If-None-Match" in request.headers or "If-Modified-Since" in request.headers:
                return Reply(status=304, headers=own)
            (user,) = parse_qs(address.query).get("user", [self.user])
            return Reply(KINDS[kind][1].format(user), status, headers=own)

        return answer

    def visit(self, env, url, user):
        self.user = user
        visit = Visit(env, url, allowed_hosts=["localhost"])
        reads = (f"((url) => {KINDS[kind][2]})({path!r})" for path, kind in self.kinds.items())
        seen = visit.js(f"Promise.all([{', '.join(reads)}])")
        visit.step("noop(0)")
        cookies = sorted((x["domain"], x["name"], x["value"]) for x in env.context.cookies())
        return dict(zip(self.kinds, map(int, seen), strict=True)), cookies


@pytest.fixture(scope="module")
def envs(chromium):
    with (
        gym.make("rollout/test.open", observation=[]) as warm,
        gym.make("rollout/test.open", observation=[], reuse_pages=False) as new,
    ):
        yield warm.unwrapped, new.unwrapped


@pytest.mark.parametrize("seed", range(5))
def test_a_warm_episode_sees_what_a_new_context_sees(envs, site, seed):
    (warm, new), shop = envs, Shop(site, seed)
    shop.visit(warm, site.url(), user=1)
    context = warm.context
    seen, cookies = shop.visit(warm, site.url(), user=2)
    assert warm.context == context
    assert (seen, cookies) == shop.visit(new, site.url(), user=2)
    assert set(seen.values()) == {2}


@pytest.mark.parametrize("hint", ["prefetch", "prerender", "link"])
def test_a_page_that_was_fetched_ahead_is_not_the_next_episodes(shared_env, site, hint):
    rules = json.dumps({hint: [{"urls": ["/inbox"]}]})
    ahead = f"<script type=speculationrules>{rules}</script>"
    ahead = "<link rel=prefetch href=/inbox>" if hint == "link" else ahead
    site.pages["/"] = f"<a href=/inbox>Inbox</a>{ahead}"
    for user in ("Ann", "Bob"):
        site.pages["/inbox"] = Reply(f"{user}'s mail", headers={"Cache-Control": "max-age=600"})
        visit = Visit(shared_env, site.url())
        visit.do("noop(300)")
    assert "Bob's mail" in visit.click("Inbox")


def test_client_hints_and_the_cookie_of_a_late_report_stay_behind(shared_env, site):
    site.pages = {
        "/hints": Reply(headers={"Accept-CH": "Device-Memory"}),
        "/strict": Reply(
            "<img src=/x>",
            headers={"Content-Security-Policy": "img-src 'none'; report-uri /report"},
        ),
        "/report": Reply(delay=3.5, headers={"Set-Cookie": "user=last"}),
        "/": lambda request: f"hint {request.headers['Device-Memory']}",
    }
    for first in ("/hints", "/strict"):
        Visit(shared_env, site.url(first))
        visit = Visit(shared_env, site.url())
        assert "hint None" in visit.do(f"noop({1000 * (first == '/strict')})")
        assert not shared_env.context.cookies()


def test_the_renderer_is_kept_past_an_opener_policy_a_private_file_and_a_wrong_key(browse, site):
    site.pages["/font.css"] = Reply(headers={"Cache-Control": "private, max-age=600"})
    page = Reply("<link rel=stylesheet href=/font.css>Hello")
    page.headers["Cross-Origin-Opener-Policy"] = "same-origin"
    assert "Unknown key" in browse(page).step("keyboard_press('Control+Entr')")
    before = set(own_processes("--type=renderer"))
    assert browse(page).info["cold_start"] is None
    assert before and set(own_processes("--type=renderer")) <= before
