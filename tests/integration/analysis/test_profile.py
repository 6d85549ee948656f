"""`rollout profile`, on real Ray and Chromium."""

import re
import shlex

import pytest

import rollout
from rollout.cli.stored.profile import profile_command
from rollout.results.profile import profile_of
from rollout.store.files.location import Location
from rollout.store.reader import RunReader
from tests.support import ROOT
from tests.support.site import Reply

pytestmark = pytest.mark.usefixtures("ray_cluster")


def test_a_slow_analytics_call_is_named_with_a_setting_that_ends_the_wait(site, tmp_path, capsys):
    site.pages["/"] = """<a href=# onclick="fetch('/collect/' + Date.now() % 2 + '?u=1')">on</a>"""
    site.pages["/collect/0"] = site.pages["/collect/1"] = Reply("", delay=0.7)
    config = {
        "imports": ["tests.support.tasks"],
        "tasks": [{"id": "test.open", "kwargs": {"url": site.url()}}],
        "seeds": 1,
        "max_steps": 2,
        "policy": {"target": "tests.support.tasks:follow_links"},
        "browser": {"actors": 1},
    }
    list(rollout.run(config, f"output={tmp_path / 'slow'}"))
    profile_command(str(tmp_path / "slow"))
    printed = capsys.readouterr().out
    assert f"Steps wait for GET {site.url('/collect/*')}." in printed
    assert re.search(r"^settle +2 ", printed, re.MULTILINE)

    (setting,) = shlex.split(re.search(r"add ('.*'),", printed)[1])
    list(rollout.run(config, f"output={tmp_path / 'quick'}", setting))
    waits = profile_of(RunReader(Location(str(tmp_path / "quick")))).waits
    assert not [cause for cause in waits if "collect" in cause]


def test_a_run_without_timings_says_so():
    with pytest.raises(rollout.ConfigError, match="has no timed step"):
        profile_command(str(ROOT / "tests/data/format-2"))
