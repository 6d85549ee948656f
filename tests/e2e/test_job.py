"""`ray job submit` to a head with two more nodes, with token authentication on."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import rollout
from rollout.config.cache import cache_folder
from tests.support import ROOT, eventually, free_port
from tests.support.android import stand_in_only
from tests.support.tutorials import steps_of

pytestmark = stand_in_only
BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def cluster(chromium, android_sdk, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or the head looks for a cloud
    environment = {
        **os.environ,
        "HOME": str(home),
        "ROLLOUT_CACHE": str(cache_folder()),
        # A job joins the cluster that was started last in this folder, so it has its own.
        "RAY_TMPDIR": (scratch := tempfile.mkdtemp(dir="/tmp")),
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": "made-up-for-this-test",
    }
    port = free_port()
    command = [sys.executable, "cluster/local.py", "--kvm=1", "--cpus=2", f"--port={port}"]
    nodes = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)

    def job(verb, *arguments, folder=ROOT, **changes):
        return subprocess.run(
            [BIN / "ray", "job", verb, f"--address=http://127.0.0.1:{port}", *arguments],
            cwd=folder,
            env=environment | changes,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def submit(*arguments, flags=(), **options):
        return job("submit", "--working-dir=.", *flags, "--", "rollout", *arguments, **options)

    submit.job = job
    try:
        submit.plain_node, submit.kvm_node, _ = (nodes.stdout.readline().split()[1] for _ in "123")
        yield submit
    finally:
        nodes.terminate()
        nodes.wait(60)
        shutil.rmtree(scratch, ignore_errors=True)


def test_a_mixed_job_puts_every_emulator_on_the_kvm_node(cluster, tmp_path):
    settings = "imports=[tasks]", "tasks=[calculator.sum,shop.order]", "policy=oracle", "seeds=4"
    done = cluster("run", "conf/article.yaml", *settings, f"output={tmp_path}")
    assert done.returncode == 0 and "succeeded" in done.stdout, done.stdout
    stored = pd.read_parquet(tmp_path / "episodes")
    assert len(stored) == 8 and stored.success.all()
    assert set(stored.query("backend == 'android'").node) == {cluster.kvm_node}
    assert cluster.plain_node in set(stored.query("backend == 'browser'").node)


def test_a_users_folder_and_a_true_status(cluster, tmp_path):
    folder = tmp_path / "mine"
    (folder / "tasks").mkdir(parents=True)
    (folder / "tasks/__init__.py").write_text(
        "import rollout\n"
        "class Mine(rollout.AbstractBrowserTask):\n"
        "    def setup(self, page): return 'Wait.', {}\n"
        "    def validate(self, page, chat): raise KeyError('mine')\n"
        "rollout.register_task('mine', Mine)\n"
    )
    settings = "run", "imports=[tasks]", "tasks=mine", "seeds=1", "limits.retries=0"
    done = cluster(*settings, f"output={tmp_path}/out", folder=folder)
    assert done.returncode == 1 and "1 failed with task: the step: KeyError" in done.stdout
    done = cluster(*settings, "output=runs/lost", folder=folder)
    assert done.returncode == 1 and "temporary folder" in done.stdout


@pytest.mark.long
def test_the_tutorial_on_clusters_works(cluster, tmp_path):
    (command,) = steps_of("cluster")[1]
    arguments = shlex.split(command.replace("/tmp/cluster-run", str(tmp_path)))
    assert arguments[:4] == ["ray", "job", "submit", "--address"]
    done = cluster.job("submit", *arguments[5:])
    assert done.returncode == 0, done.stdout
    assert pd.read_parquet(tmp_path / "episodes").success.tolist() == [True] * 6


def test_a_wrong_token_is_refused(cluster):
    done = cluster("run", RAY_AUTH_TOKEN="another")
    assert done.returncode and "uthentication" in done.stdout


@pytest.mark.long
def test_a_job_serves_sessions(cluster):
    flags = ["--no-wait", "--submission-id=server"]
    job = cluster("serve", "conf/shop.yaml", "serve.port=0", flags=flags)
    assert job.returncode == 0, job.stdout

    def address():
        log = cluster.job("logs", "server").stdout
        has_ended = re.search("failed|succeeded", cluster.job("status", "server").stdout)
        assert not has_ended, log
        return re.search(r"Serving 1 tasks at (\S+)\.", log)

    found = eventually(address, 120)
    assert found, cluster.job("logs", "server").stdout
    with rollout.RemotePool(found[1]) as pool, pool.session("shop.order") as session:
        session.reset(0)
        assert session.step("report_infeasible('no')")[2]
        assert session.episode.task_id == "shop.order"
