"""Replay, recorded networks and forks, on real Ray and Chromium."""

import shutil
import zipfile

import gymnasium as gym
import pandas as pd
import pytest
import yaml
from PIL import Image

import rollout
from rollout.backends.tree import parse_tree
from rollout.cli.stored.replay import replay_command
from tests.support import ROOT
from tests.support.model_server import ModelServer
from tests.support.scoring import assert_scores_alike, every_built_in
from tests.support.site import Reply
from tests.support.tasks import Visit

pytestmark = pytest.mark.usefixtures("ray_cluster")
FORM = "<form method=post action=/sent><input name=q aria-label=Q><button>Send</button></form>"


def replay(folder, *arguments, video=None, trace=None, pause_s=0):
    return replay_command(str(folder), ["browser.actors=2", *arguments], video, trace, pause_s)


@pytest.mark.long
def test_pages_that_run_on_time_replay_alike_with_pauses(tmp_path, capsys):
    names = "stock-market click-pie terminal visual-addition use-autocomplete click-collapsible-2 choose-date".split()
    config = {
        "tasks": [f"miniwob.{x}" for x in names],
        "seeds": 1,
        "max_steps": 3,
        "output": tmp_path,
    }
    list(rollout.run(config, "policy=random", "browser.clock=virtual", "browser.actors=2"))
    assert replay(tmp_path, pause_s=0.3) == 0
    assert "7 of 7 episodes agree" in capsys.readouterr().out


@pytest.fixture
def walk(site, tmp_path):
    """A run that follows three links."""
    site.pages = {
        x: f"<p>page {n}</p><a href=/{n + 1}>on</a>" for n, x in enumerate(["/", "/1", "/2", "/3"])
    }
    config = {
        "imports": ["tests.support.tasks"],
        "tasks": [{"id": "test.open", "kwargs": {"url": site.url(), "note": "\\${kept}"}}],
        "seeds": 1,
        "max_steps": 3,
        "policy": {"target": "tests.support.tasks:follow_links"},
        "browser": {"har_dir": tmp_path / "har"},
    }
    return lambda name, *more: next(
        iter(list(rollout.run(config, f"output={tmp_path / name}", *more)))
    )


def test_a_changed_page_is_named_by_its_step_and_gets_no_new_score(walk, site, tmp_path, capsys):
    episode = walk("run")
    reward = "reward_function.reward_components=[{type: url-match, options: {pattern: /2$}}]"
    files = {"video": tmp_path / "video", "trace": tmp_path / "trace"}
    assert (
        replay(tmp_path / "run", episode.episode_id, reward, f"output={tmp_path}/new", **files) == 0
    )
    assert pd.read_parquet(tmp_path / "new/steps").reward.dropna().tolist() == [0, 1, 0]
    assert Image.open(tmp_path / f"video/{episode.episode_id}.gif").n_frames == 4
    assert "trace.trace" in zipfile.ZipFile(next(tmp_path.glob("trace/*.zip"))).namelist()

    site.pages["/2"] = "<p>changed</p><a href=/3>on</a>"
    assert replay(tmp_path / "run", reward, f"output={tmp_path}/newer") == 1
    shown = capsys.readouterr().out
    assert (
        "step 2, after click('4'): axtree_txt differs" in shown
        and "+  StaticText 'changed'" in shown
    )
    assert pd.read_parquet(tmp_path / "newer/episodes").total_reward.isna().all()
    with pytest.raises(rollout.ConfigError, match="no scored episode 'x'"):
        replay(tmp_path / "run", "x")


def test_a_recorded_task_runs_with_its_server_stopped(walk, site):
    with pytest.raises(rollout.ConfigError, match="network=record first"):
        walk("early", "browser.network=replay")
    live = walk("live", "browser.network=record")
    site.stop()
    offline = walk("offline", "browser.network=replay", "max_steps=4")
    assert [x.axtree_txt for x in offline.steps] == [
        x.axtree_txt for x in (*live.steps, live.final)
    ]
    assert [x.unrecorded for x in offline.steps] == [[], [], [], [f"GET {site.url('/4')}"]]
    assert "not in the recording" in offline.steps[3].action_error


def test_the_newest_recording_is_served(walk, site):
    for name in ("old", "new"):
        site.pages["/3"] = name
        walk(name, "browser.network=record")
    assert "'new'" in walk("offline", "browser.network=replay").final.axtree_txt


def test_scoring_anew_gives_the_same_for_every_built_in_reward(site, tmp_path):
    site.pages["/"] = "<button onclick=\"alert('Hi'); this.append(' pressed')\">Go</button>"
    actions = ["click('99')", "noop(0)", "click('3')", "Done. end_episode('success', 'yes')"]
    with ModelServer("SCORE: 0.7") as judge:
        config = {
            "imports": ["tests.support.tasks"],
            "tasks": [{"id": "test.open", "kwargs": {"url": site.url()}}],
            "policy": {"target": lambda obs: actions[obs["step"]]},
            "seeds": 1,
            "output": tmp_path / "run",
        }
        list(rollout.run(config | every_built_in(judge, "Go pressed", "nothing")))
        site.stop()
        paid = assert_scores_alike(tmp_path / "run")
    assert set(paid[paid == 0].index) == {"task", "log-event"}
    assert judge.seen[:2] == judge.seen[2:]


def test_a_recording_keeps_forms_redirects_cookies_and_order(site, other_site, tmp_path):
    count = iter(range(9))
    site.pages["/"] = FORM
    site.pages["/sent"] = Reply(
        status=303, headers={"Location": site.url("/done"), "Set-Cookie": "a=1"}
    )
    site.pages["/done"] = lambda request: (
        f"é {next(count)}<script>document.write(document.cookie)</script>"
    )

    def send(env, *texts):
        visit, seen = Visit(env.unwrapped, site.url()), []
        for text in texts:
            visit.do(f"goto('{site.url()}')")
            visit.do(f"fill('{visit.bid('Q')}', '{text}')")
            seen.append(visit.step(f"click('{visit.bid('Send')}')") or visit.text)
        return seen

    with gym.make("rollout/test.open", network="record", har_dir=tmp_path) as env:
        live = send(env, "a", "a")
    site.stop()
    with gym.make("rollout/test.open", network="replay", har_dir=tmp_path) as env:
        *offline, other = send(env, "a", "a", "b")
        assert offline == live and "é 1" in live[1] and "a=1" in live[1]
        assert "not in the recording" in other
        recorded, site = site.url(), other_site  # as when a task starts its server on a free port
        assert send(env, "a") == [live[0].replace(recorded, site.url())] and not site.requests


@pytest.fixture(scope="class")
def pool(ray_cluster):
    tasks = ["miniwob.login-user", "tracker.file-ticket", "test.open"]
    config = {"imports": ["tasks.tracker", "tests.support.tasks"], "tasks": tasks}
    # Five browsers start at once, on cores that other tests use too.
    browser = "browser={clock: virtual, actors: 5, settle_s: 20}"
    with rollout.Pool(config, browser, "limits.step_s=90") as made:
        yield made


def bid(session, role, name=""):
    tree = parse_tree(session.observation["axtree_txt"])
    return next(x.bid for x in tree if x.role == role and name in x.name)


class TestForks:
    def branch(self, parent, field):
        before = parent.observation["axtree_txt"]
        forks = parent.fork(4)
        for index, fork in enumerate(forks):
            assert fork.observation["axtree_txt"].count("\n") == before.count("\n")
            assert "so far" in fork.observation["axtree_txt"]
            seen = fork.step(f"fill('{field}', 'way {index}')")[0]["axtree_txt"]
            assert [f"way {n}" in seen for n in range(4)] == [n == index for n in range(4)]
        return before, forks

    def test_on_miniwob(self, pool):
        with pool.session("miniwob.login-user") as parent:
            parent.reset(0)
            field = bid(parent, "textbox")
            for action in ("noop(500)", "click('999')", f"fill('{field}', 'so far')"):
                parent.step(action)
            before, forks = self.branch(parent, field)
            assert parent.step("noop(0)")[0]["axtree_txt"] == before
            for fork in forks:
                fork.close()

    @pytest.mark.long
    def test_on_the_real_application(self, pool):
        with pool.session("tracker.file-ticket") as parent:
            parent.step(f"goto('{parent.reset(0)[0]['url']}newticket')")
            parent.step(f"fill('{bid(parent, 'textbox', 'Summary')}', 'so far')")
            parent.step(f"click('{bid(parent, 'button', 'Create ticket')}')")
            before, forks = self.branch(parent, bid(parent, "textbox", "WikiFormatting"))
            for index, fork in enumerate(forks):
                info = fork.step(f"click('{bid(fork, 'button', 'Submit changes')}')")[4][
                    "task_info"
                ]
                assert info["edits"] == [(13, "comment", f"way {index}")]
                fork.close()
            seen, *_, info = parent.step("noop(0)")
            assert seen["axtree_txt"] == before and info["task_info"]["edits"] == []

    def test_a_fork_that_differs_or_is_not_allowed_raises(self, pool, site):
        visits = iter(range(9))
        site.pages["/"] = lambda request: f"visit {next(visits)}"
        for forkable, count, message in (
            (False, 1, "forkable = True"),
            (True, 1, "visit 2"),
            (True, 5, "actors=6"),
        ):
            arguments = {"url": site.url(), "forkable": forkable, "setup_needs_time": False}
            with pool.session("test.open", task_kwargs=arguments) as x:
                x.reset(0)
                with pytest.raises(rollout.ForkError, match=message):
                    x.fork(count)
                assert not x.step("noop(0)")[2]

    def test_a_fork_at_another_page_time_raises(self, pool, site):
        pauses = iter([0, 2])
        site.pages["/"] = "<script async src=/slow></script>"
        site.pages["/slow"] = lambda request: Reply(
            delay=next(pauses), headers={"Cache-Control": "no-store"}
        )
        with pool.session("test.open", task_kwargs={"url": site.url(), "forkable": True}) as parent:
            parent.reset(0)
            with pytest.raises(rollout.ForkError, match="page time was"):
                parent.fork(1)


def test_a_folder_of_format_1_replays_with_the_bids_that_it_had(tmp_path, site, capsys):
    """Only the basic marking leaves the listener of this page unlisted."""
    site.pages["/"] = "<div onclick=void(0)>Open</div>"
    tasks = [{"id": "test.open", "kwargs": {"url": site.url()}}]
    config = {"imports": ["tests.support.tasks"], "tasks": tasks, "seeds": 1, "max_steps": 1}
    policy = {"policy": {"target": lambda obs: "noop(0)"}, "browser": {"marking": "basic"}}
    list(rollout.run(config | policy, f"output={tmp_path}"))
    stored = yaml.safe_load((tmp_path / "config.yaml").read_text())
    del stored["browser"]["marking"]
    for version, status in ((1, 0), (2, 1)):
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored | {"format_version": version}))
        assert replay(tmp_path) == status
    assert "clickable" in capsys.readouterr().out


def test_a_folder_of_format_1_replays_and_stays_as_it_is(tmp_path, capsys):
    folder = shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "run")
    before = {x: x.read_bytes() for x in folder.rglob("*") if x.is_file()}
    # Without the pictures, since fonts differ between machines.
    assert replay(folder, "observation=[axtree]") == 0
    assert "2 of 2 episodes agree" in capsys.readouterr().out
    assert {x: x.read_bytes() for x in folder.rglob("*") if x.is_file()} == before
