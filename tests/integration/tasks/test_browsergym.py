"""BrowserGym's own packages, unchanged: a suite with no core, and the core beside us."""

import json
import os
import subprocess
import sys

import gymnasium as gym
import pytest

from tests.support import ROOT, need

SUITE, CORE = (ROOT / f".tools/browsergym-{name}" for name in ("timewarp", "core"))


def peer(*arguments, path, **environment):
    need(SUITE.exists(), "run scripts/fetch_browsergym.sh")
    done = subprocess.run(
        [sys.executable, ROOT / "tests/support/peers/browsergym_suite.py", *arguments],
        env=os.environ | environment | {"PYTHONPATH": os.pathsep.join(map(str, path))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture
def timewarp(site, tmp_path):
    """The suite looks for NLTK's data as it is imported, and never reads it."""
    (tmp_path / "tokenizers/punkt_tab").mkdir(parents=True)
    sites = dict.fromkeys(("TW_WIKI", "TW_WEBSHOP", "TW_NEWS"), site.url())
    return {**sites, "NLTK_DATA": str(tmp_path)}


@pytest.mark.usefixtures("chromium")
def test_an_installed_suite_is_scored_on_an_actor(site, timewarp):
    site.pages["/"] = "<h1>Wiki</h1>"
    assert peer("play", "ray.address=local", path=[SUITE], **timewarp) == {"0": 1, "1": 0}


@pytest.mark.usefixtures("chromium")
def test_text_forms_agree_with_browsergyms_for_every_pair_of_options(site, timewarp):
    site.pages["/"] = """<title>T</title><style>p > b {color: red}</style><!-- a note -->
        <div><span>Plain &amp; <b>bold</b></span><br><a href=/x>Link</a><p></p></div>
        <label><input type=checkbox checked> Tick</label><input value=text required>
        <select><option>One<option>Two</select><iframe srcdoc="<button>Inner</button>"></iframe>
        <ul style="margin-top: 2000px"><li><button disabled>Far</button></ul><script>1 < 2</script>"""
    assert peer("flatten", site.url(), path=[SUITE, CORE], **timewarp) == 91


@pytest.mark.usefixtures("chromium")
@pytest.mark.parametrize("forces", [False, True])
def test_retry_with_force_presses_whatever_is_there(site, forces):
    site.pages["/"] = """<button id=b>Go</button>
        <div style="position: fixed; inset: 0" onclick="document.title = 'cover'"></div>"""
    arguments = {"task_kwargs": {"start_url": site.url()}, "retry_with_force": forces}
    with gym.make("browsergym/openended", **arguments) as env:
        env.reset(seed=0)
        bid = env.unwrapped.page.get_attribute("#b", "bid")
        obs, *_ = env.step(f"click('{bid}')")
        assert (bool(obs["last_action_error"]), obs["open_pages_titles"][0] == "cover") == (
            not forces,
            forces,
        )
        env.unwrapped.chat.add_message("user", "exit")
        assert env.step("noop(0)")[1:3] == (0, True)
