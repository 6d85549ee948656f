import asyncio
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import pytest
from playwright.sync_api import Page

import tasks.encyclopedia  # noqa: F401
from rollout import ConfigError, EpisodeFailure, register_task
from tests.support import eventually, is_running
from tests.support.site import Reply
from tests.support.tasks import Visit, own_processes

pytestmark = pytest.mark.usefixtures("chromium")
TRACES = """async () => [document.cookie, localStorage.length, sessionStorage.length, window.name,
    (await indexedDB.databases()).length, scrollY, document.querySelectorAll(':hover').length]"""


class Foreign:
    """Has the contract without our base class, as a subclass of BrowserGym's does."""

    viewport, timeout, slow_mo, locale, timezone_id = (
        {"width": 200, "height": 100},
        5000,
        1000,
        "fr-FR",
        "Asia/Tokyo",
    )

    def __init__(self, seed, word, other="default"):
        self.words = word, other

    def setup(self, page):
        page.route("**/api", lambda route: route.fulfill(body="routed"))
        page.route("**/home", lambda route: route.fulfill(content_type="text/html", body=self.HOME))
        page.goto("http://app.test/home")
        page._bgym_scale_factor = 2
        image = {"type": "image_url", "image_url": {"url": "data:,"}}
        return [{"type": "text", "text": " ".join(self.words)}, image], {"a": 1}

    HOME = "<button onclick=\"fetch('/api').then(r => r.text()).then(t => this.innerText = t)\">Go</button>"

    def validate(self, page, chat_messages):
        answered = chat_messages[-1]["message"] == "42"
        return answered, answered, "thanks" if answered else "", {}


register_task("test.foreign", Foreign, task_kwargs={"word": "frozen"})


def test_a_task_written_for_browsergym():
    with gym.make("browsergym/test.foreign", task_kwargs={"other": "given"}) as env:
        obs, info = env.reset()
        assert (obs["goal"], len(obs["goal_object"]), info["task_info"]) == (
            "frozen given",
            2,
            {"a": 1},
        )
        assert obs["screenshot"].shape == (200, 400, 3)
        settings = "[navigator.language, Intl.DateTimeFormat().resolvedOptions().timeZone]"
        assert env.unwrapped.page.evaluate(settings) == ["fr-FR", "Asia/Tokyo"]
        assert "routed" in env.step("click('3')")[0]["axtree_txt"]
        obs, reward, terminated, _, info = env.step("send_msg_to_user('42')")
        assert (reward, terminated, info["success"]) == (1, True, True)
        roles = [each["role"] for each in obs["chat_messages"]]
        assert roles == ["assistant", "user", "user_image", "assistant", "user"]
        env.reset()
        assert env.step("report_infeasible('no')")[1:3] == (0, True)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"task_kwargs": {"word": "x"}}, "word is frozen"),
        ({"action_mapping": None}, "action_mapping"),
        ({"wait_for_user_message": True}, "wait_for_user_message"),
        ({"view_port": {}}, "Did you mean 'viewport'"),
    ],
)
def test_arguments_are_refused_by_name(arguments, complaint):
    with pytest.raises(ConfigError, match=complaint):
        gym.make("rollout/test.foreign", **arguments)


def test_an_id_that_browsergym_has_taken_is_left_alone():
    gym.register("browsergym/test.taken", "theirs:env")
    register_task("test.taken", Foreign)
    assert gym.spec("browsergym/test.taken").entry_point == "theirs:env"


def test_several_envs_inside_an_asyncio_loop_and_across_threads():
    def solve(env):
        inner = env.unwrapped
        assert isinstance(inner.page, Page) and inner.context.pages == [inner.page]
        inner.task.cheat(inner.page, inner.chat.messages)
        return env.step("noop(0)")[1]

    async def main():
        envs = [gym.make("rollout/encyclopedia.open-article") for _ in range(2)]
        for env in envs:
            env.reset(seed=1)
        with ThreadPoolExecutor() as pool:
            rewards = [solve(envs[0]), pool.submit(solve, envs[1]).result()]
        for env in envs:
            env.close()
        return rewards

    assert asyncio.run(main()) == [1, 1]


def test_dialog_and_viewport_arguments(site):
    site.pages["/"] = "<button onclick=\"this.textContent = confirm('?')\">Ask</button>"
    with gym.make(
        "rollout/test.open", dialogs="accept", viewport={"width": 320, "height": 240}
    ) as env:
        visit = Visit(env.unwrapped, site.url())
        assert "'true'" in visit.click("Ask")
        assert visit.obs["screenshot"].shape == (240, 320, 3)


@pytest.mark.parametrize("reusable", [False, True])
@pytest.mark.parametrize(
    "script",
    [
        "document.cookie = 'a=1'",
        "fetch('/cookie')",
        "localStorage.a = sessionStorage.a = 1",
        "indexedDB.open('a')",
        "onpagehide = () => localStorage.a = 1",
        "window.name = 'a'; history.pushState(1, '', '/b'); scrollTo(0, 9)",
    ],
)
def test_nothing_passes_to_the_next_episode(browse, site, reusable, script):
    site.pages["/cookie"] = Reply(headers={"Set-Cookie": "a=1"})
    html = f'<button style="height:200px" onclick="{script}">Go</button><p style="height:900px">'
    first = browse(html, reusable_page=reusable)
    length = first.js("history.length")
    first.click("Go")
    second = browse(html, reusable_page=reusable)
    assert second.js(TRACES) == ["", 0, 0, "", 0, 0, 0]
    assert second.js("history.length") == length


def test_a_clean_page_is_reused(browse):
    pages = [browse("<p>", reusable_page=reusable).env.page for reusable in (True, True, False)]
    assert pages[0] == pages[1] == pages[2]


@pytest.mark.parametrize("kind", ["jpeg", "webp"])
def test_a_screenshot_can_be_smaller_and_coordinates_follow_it(site, kind):
    site.pages["/"] = (
        "<body bgcolor=red><button style='position: absolute; left: 400px; top: 300px' "
        "onclick='this.append(`!`)'>Go</button>"
    )
    with gym.make("rollout/test.open", screenshot_format=kind, screenshot_scale=0.5) as env:
        for _ in range(2):
            visit = Visit(env.unwrapped, site.url())
            assert visit.obs["screenshot"].shape == (200, 250, 3)
            assert visit.obs["screenshot"][50, 50].tolist() == pytest.approx([255, 0, 0], abs=4)
            assert "Go!" in visit.do("mouse_click(205, 155)")


def test_the_clipboard_does_not_pass_on(browse):
    html = "<input aria-label=A value=copied><input aria-label=B>"
    paste = "press('4', 'Control+v')"
    assert (
        browse(html).do(f"press('3', 'Control+a') press('3', 'Control+c') {paste}").count("value=")
        == 2
    )
    assert browse(html).do(paste).count("value=") == 1
    browse("<button onclick=\"navigator.clipboard.writeText('x')\">Go</button>").click("Go")
    browse(f"""{html}<button onclick="a = document.querySelector('input'); a.select();
        document.execCommand('copy')">Go</button>""").click("Go")
    assert browse(html).do(paste).count("value=") == 1


def test_faults_fail_the_step_and_spare_the_next_episode(site):
    site.pages["/"] = "<button onclick='for (;;);'>Loop</button>"
    others = set(own_processes(""))
    with gym.make("rollout/test.open", limits={"step_s": 2, "reset_s": 30}) as env:
        for marker, kind in [
            ("", "timeout"),
            ("--type=renderer", "browser"),
            ("run-driver", "browser"),
        ]:
            visit = Visit(env.unwrapped, site.url())
            mine = set(own_processes("chromium") + own_processes("run-driver")) - others
            for process in mine & set(own_processes(marker)) if marker else ():
                process.kill()
            with pytest.raises(EpisodeFailure) as caught:
                visit.step("noop(100)" if marker else "click('3')")
            assert caught.value.kind == kind
            assert eventually(lambda mine=mine: not any(map(is_running, mine)))
        assert "Loop" in Visit(env.unwrapped, site.url()).text


def test_the_tasks_server_going_down_is_a_failure_not_a_zero(browse, site):
    visit = browse("<a href=/next>Next</a>")
    site.stop()
    with pytest.raises(EpisodeFailure, match=r"site: .*CONNECTION_REFUSED"):
        visit.click("Next")


def test_a_gateway_error_is_a_failure_only_if_the_whole_site_gives_it(browse, site):
    site.pages["/next"] = Reply("<a href=/next>Next</a>", 502)
    site.pages["/drop"] = lambda handler: handler.connection.shutdown(2) or Reply()
    visit = browse("<a href=/next>Next</a>")
    assert "EMPTY_RESPONSE" in visit.step(f"goto({site.url('/drop')!r})")
    visit.do(f"goto({site.url('/next')!r})")
    site.pages["/"] = Reply(status=502)
    with pytest.raises(EpisodeFailure, match="is down: HTTP 502"):
        visit.click("Next")
    with pytest.raises(EpisodeFailure, match="did not load in setup"):
        browse("<script src=/drop></script>")


def test_an_episode_is_truncated_when_its_time_is_up():
    with gym.make("rollout/test.open", limits={"episode_s": 5}) as env:
        Visit(env, "about:blank")
        assert not env.step("noop(0)")[3]
        *_, truncated, info = env.step("noop(5000)")
        assert truncated and info["stop_reason"] == "time_limit"


@pytest.mark.parametrize("clock", ["real", "virtual"])
def test_pages_that_never_load_cannot_run_a_step_into_its_deadline(site, clock):
    site.pages["/"] = "start"
    site.pages["/script"] = Reply("", delay=30)
    site.pages["/stuck"] = "<script src=/script></script>"
    with gym.make(
        "rollout/test.open", clock=clock, limits={"step_s": 9}, observation="axtree"
    ) as env:
        error = Visit(env, site.url()).step(f"goto('{site.url('/stuck')}')" * 4)
        assert "longer than one step may" in error


def test_a_teardown_that_raises_is_only_logged(browse, caplog):
    browse("", teardown=lambda: 1 / 0)
    assert "next" in browse("next").text and "ZeroDivisionError" in caplog.text


def test_rewards_read_the_screen(site):
    site.pages["/"] = (
        "<p hidden>4</p><select><option>3<option>4</select><iframe srcdoc='<input aria-label=Sum>'></iframe>"
    )
    component = {"type": "screen-text", "options": {"pattern": "^4$", "terminal": True}}
    with gym.make("rollout/test.open", reward_function={"reward_components": [component]}) as env:
        Visit(env, site.url())
        assert env.step("fill('a3', '5')")[1:3] == (0, False)
        assert env.step("fill('a3', '4')")[1:3] == (1, True)
