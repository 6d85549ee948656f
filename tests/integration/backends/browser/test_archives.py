"""Episodes on web archives, and recording them."""

import json
import socket
import zipfile
from datetime import datetime

import gymnasium as gym
import pytest
from fastwarc.warc import ArchiveIterator

import rollout
from rollout.cli.stored.profile import profile_command
from rollout.cluster.on_ray.driver_files import DriverNode
from rollout.config.cache import version_of
from rollout.tasks import node_files
from tests.support import archives, cli, viewing
from tests.support.archives import exchange
from tests.support.site import Reply
from tests.support.tasks import Visit

SITE = "https://site.example"
SCRIPT = exchange(f"{SITE}/app.js", "window.version = 1", kind="text/javascript")
PAGE = """<script src=/app.js></script><a href=/gone>Gone</a><p id=shown></p><script>
    fetch(`https://api.example/data?item=2&_=${Date.now()}`, { headers: { 'X-Key': 'a' } })
      .then((reply) => reply.text()).then((text) => { shown.textContent = `${text} ${new Date().getFullYear()}`; });
    fetch('https://stats.example/collect');</script>"""
API = {"Access_Control_Allow_Origin": SITE}
SMALL_SITE = [
    exchange(
        f"{SITE}/",
        PAGE,
        Set_Cookie="kept=1; Expires=Fri, 05 Mar 2021 00:00:00 GMT",
        Accept_CH="DPR",
    ),
    SCRIPT,
    *(exchange(f"https://api.example/data?item={x}&_=1", f"item {x}", **API) for x in (1, 2)),
]


@pytest.fixture
def archive(tmp_path):
    return archives.write(tmp_path / "site.wacz", SMALL_SITE)


def test_a_page_draws_at_its_date_and_a_miss_is_a_listed_404(shared_env, archive):
    visit = Visit(shared_env, SITE, archive=archive)
    assert "item 2 2021" in visit.text and visit.js("document.cookie") == "kept=1"
    assert "not in the recording" in visit.click("Gone")
    assert visit.info["unrecorded"] == ["GET https://stats.example/collect", f"GET {SITE}/gone"]
    assert "item 2 2021" in visit.do("go_back()")
    assert (
        "item 2 1999"
        in Visit(shared_env, SITE, archive=archive, page_date=datetime(1999, 6, 1)).text
    )
    with pytest.raises(rollout.EpisodeFailure, match=r"/other is not in site.wacz"):
        Visit(shared_env, f"{SITE}/other", archive=archive)


def test_episodes_start_warm_with_the_stored_state_and_nothing_else(shared_env, archive, browse):
    state = {
        "localStorage": {SITE: {"mode": "dark"}, "https://frame.example": {"a": "b"}},
        "sessionStorage": {SITE: {"tab": "2"}},
        "cookies": [{"name": "user", "value": "7", "domain": "site.example", "expires": 1}],
    }
    newer = [SMALL_SITE[0], exchange(SCRIPT[0], "window.version = 2", kind="text/javascript")]
    other = archives.write(archive.with_name("other.wacz"), newer, state)
    read = "[version, { ...localStorage }, { ...sessionStorage }, document.cookie, history.length]"
    plain = Visit(shared_env, SITE, archive=archive).js(read)
    assert plain[:4] == [1, {}, {}, "kept=1"]
    stored = [2, {"mode": "dark"}, {"tab": "2"}, "user=7; kept=1", plain[-1]]
    for path, wanted in ((other, stored), (other, stored), (archive, plain)):
        visit = Visit(shared_env, SITE, archive=path)
        assert visit.js(read) == wanted and visit.info["cold_start"] is None
        visit.js(
            "localStorage.clear(); localStorage.left = sessionStorage.left = 1; document.cookie = 'left=1'"
        )
        visit.do(f"goto('{SITE}')")
        assert visit.js("({ ...localStorage })") == {"left": "1"}
    assert browse("today").js("new Date().getFullYear()") == datetime.now().year


def test_nothing_reaches_the_network(shared_env, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        page = f"""<link rel=preconnect href={url}><link rel=prefetch href={url}/a><img src=/b>
            <iframe src=/c></iframe><script>new WebSocket('{url.replace("http", "ws")}');
            navigator.sendBeacon('/d'); new EventSource('/e'); navigator.serviceWorker.register('/f');
            new Worker(URL.createObjectURL(new Blob([`fetch('{url}/g'); new WebSocket('{url.replace("http", "ws")}')`])));
            </script><a href=/h target=_blank>Tab</a>"""
        visit = Visit(
            shared_env, url, archive=archives.write(tmp_path / "a.wacz", [exchange(url, page)])
        )
        visit.click("Tab")
        visit.do("noop(300)")
        assert visit.js("[window.RTCPeerConnection, navigator.onLine]") == [None, True]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_script_cannot_post_the_agents_input_in_place_of_the_recorded(shared_env, tmp_path):
    page = """<input autofocus onchange=send(value)><p id=shown></p><script>
        const send = async (body) => { shown.textContent = (await fetch('/api', { method: 'POST', body })).status; };
        send('loaded');</script>"""
    path = archives.write(
        tmp_path / "a.wacz", [exchange(SITE, page), exchange(f"{SITE}/api", "ok", sent="right")]
    )
    for typed, status in (("wrong", "404"), ("right", "200")):
        visit = Visit(shared_env, SITE, archive=path)
        assert "200" in visit.text and status in visit.do(
            f"keyboard_type('{typed}')\nkeyboard_press('Enter')"
        )


def test_an_archive_that_setup_names_is_refused(shared_env, site, archive):
    site.pages["/"] = "live"
    with pytest.raises(rollout.ConfigError, match="Set it in __init__"):
        Visit(
            shared_env, site.url(), before=lambda page: setattr(shared_env.task, "archive", archive)
        )


def test_rows_share_a_browser_under_the_virtual_clock_and_fork_replay_and_profile(
    ray_cluster, archive, tmp_path, capsys
):
    (tmp_path / "sets").mkdir()
    rows = tmp_path / "sets/rows.csv"
    rows.write_text(f"id,goal,start_url,answer,Archive\nq,Which item?,{SITE},2, ..\\site.wacz\n")
    browser = {"clock": "virtual", "actors": 1, "episodes_per_actor": 2}
    config = {"tasks": [{"dataset": str(rows)}], "browser": browser, "output": tmp_path / "run"}
    with rollout.Pool(config) as pool, pool.session("q") as session:
        assert "item 2 2021" in session.reset(0)[0]["axtree_txt"]
        session.step("scroll(0, 10)")
        (fork,) = session.fork(1)
        with fork:
            assert fork.step("send_msg_to_user('2')")[1] == 1
        assert session.step("send_msg_to_user('1')")[1:3] == (0, True)
    assert cli("replay", tmp_path / "run", ray_cluster).returncode == 0
    profile_command(str(tmp_path / "run"))
    assert "GET https://stats.example/collect" in capsys.readouterr().out
    archive.write_bytes(archive.read_bytes()[:-40])
    with pytest.raises(rollout.ConfigError, match=r"rows.csv, line 2: .*site.wacz is damaged"):
        rollout.Pool(config)


def test_a_node_that_lacks_the_archive_copies_it_once_from_the_driver(
    ray_cluster, archive, tmp_path, monkeypatch
):
    class Elsewhere(DriverNode):
        """Its files are under other names here, as if this were another machine."""

        def version(self, path):
            return self._call(version_of, archive)

        def blocks(self, path):
            asked.append(path)
            return super().blocks(archive)

    asked, driver = [], Elsewhere(DriverNode.here().node_id, tmp_path / "job")
    monkeypatch.setenv("ROLLOUT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(node_files, "_driver", driver)
    for content in (archive.read_bytes(), archive.read_bytes(), b"newer"):
        if content != archive.read_bytes():
            archive.write_bytes(content)
        node_files._from_driver.cache_clear()  # as in another actor
        assert node_files.on_this_node("site.wacz").read_bytes() == content
    assert asked == [tmp_path / "job/site.wacz"] * 2
    assert len(list(tmp_path.glob("cache/**/site.wacz"))) == 1


def records_of(path):
    """As FastWARC reads them, which shares no code with warcio. It checks each digest."""
    with zipfile.ZipFile(path) as package:
        names = [each["path"] for each in json.loads(package.read("datapackage.json"))["resources"]]
        assert sorted(package.namelist()) == sorted([*names, "datapackage.json"])
        for name in (each for each in names if each.startswith("archive/")):
            for record in ArchiveIterator(package.open(name), parse_http=False, strict_mode=True):
                assert record.verify_block_digest() and record.record_date
                yield (
                    record.headers["WARC-Type"],
                    record.headers["WARC-Target-URI"],
                    record.reader.read(),
                )


@pytest.mark.usefixtures("chromium")
def test_a_recording_of_the_shop_plays_with_the_shop_stopped(shared_env, tmp_path):
    from tasks.oscar.shop import SHOP

    def fill_basket(visit):
        assert "Your basket is empty" in visit.do(f"goto('{url}/basket/')")
        visit.do(f"goto('{url}/catalogue/')")
        visit.click("Add to basket")
        return visit.do(f"goto('{url}/basket/')")

    path = tmp_path / "shop.wacz"
    with SHOP.start() as shop, gym.make("rollout/test.open", record_archive=str(path)) as env:
        url = shop.url
        live = fill_basket(Visit(env.unwrapped, f"{url}/catalogue/"))
        Visit(env.unwrapped, f"{url}/catalogue/")
    SHOP.close()
    assert {kind for kind, _, _ in records_of(path)} == {"request", "response", "revisit"}
    visit = Visit(shared_env, f"{url}/catalogue/", archive=path)
    assert fill_basket(visit) == live and "Proceed to checkout" in live
    assert visit.info["unrecorded"] == []


def test_what_a_page_reads_just_before_it_leaves_is_recorded(shared_env, site, tmp_path):
    leave = (
        "fetch('/api', { method: 'POST' }).then((x) => x.json()).then((to) => { location = to; })"
    )
    site.pages["/"] = f'<button onclick="{leave}">Go</button>'
    site.pages["/api"] = Reply('"/hop"', headers={"Content-Type": "application/json"})
    site.pages["/hop"] = "<script>location.replace('/end')</script>"
    site.pages["/end"] = "The end"
    path = tmp_path / "hop.wacz"
    with gym.make("rollout/test.open", record_archive=str(path)) as env:
        assert "The end" in Visit(env.unwrapped, site.url()).click("Go")
    site.pages.clear()
    assert "The end" in Visit(shared_env, site.url(), archive=path).click("Go")


def test_a_login_is_recorded_by_hand_without_its_secrets(shared_env, site, ray_cluster, tmp_path):
    password, cookie, token = "plum-tree-9", "0a1b2c3d4e5f6a7b8c9d0e1f", "9f8e7d6c5b4a39281706f5e4"
    site.pages[
        "/"
    ] = """<form method=post action=/in?api_key=k3y-0f-the-page><input name=p type=password autofocus>
        <input name=sent type=hidden><script>document.forms[0].sent.value = Date.now()</script></form>"""
    welcome = f'Welcome <script>session = {{"access_token": "{token}"}}</script>'
    site.pages["/in"] = Reply(welcome, headers={"Set-Cookie": f"sid={cookie}; HttpOnly"})
    path = tmp_path / "login.wacz"

    def log_in(typed):
        return f"keyboard_type('{typed}')\nkeyboard_press('Enter')"

    with viewing.serving("play", site.url(), ray_cluster, f"browser.record_archive={path}") as url:
        assert (
            "Welcome" in viewing.post(f"{url}api/act", action=log_in(password))["now"]["axtree_txt"]
        )
    stored = b"".join(address.encode() + content for _, address, content in records_of(path))
    assert b"Welcome" in stored and path.stat().st_mode & 0o077 == 0
    assert [
        x
        for x in (password, cookie, token, "/in?api_key=k3y-0f-the-page HTTP")
        if x.encode() in stored
    ] == []
    site.requests.clear()
    assert "Welcome" in Visit(shared_env, site.url(), archive=path).do(log_in(password))
    assert "Not found" in Visit(shared_env, site.url(), archive=path).do(log_in("another"))
    assert site.requests == []


def test_another_programs_archive_is_not_recorded_over(chromium, archive):
    before = archive.read_bytes()
    with (
        gym.make("rollout/test.open", record_archive=str(archive)) as env,
        pytest.raises(rollout.ConfigError, match="another program"),
    ):
        Visit(env.unwrapped, "about:blank")
    assert archive.read_bytes() == before
