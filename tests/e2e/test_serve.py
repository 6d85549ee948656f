"""`rollout serve` on Chromium, with the peers' own clients in their own venvs."""

import json

import pandas as pd
import pytest
import ray

import rollout
from tests.support import ROOT
from tests.support.served import peer, serve_process

PEERS = ROOT / "tests/support/peers"


def output_of(process):
    text = process.communicate(timeout=400)[0]
    assert process.returncode == 0, text
    return text


@pytest.fixture(scope="module")
def served(ray_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    faults = dict.fromkeys("012", "validate:kill-browser")
    faulty = {"id": "test.faulty", "kwargs": {"faults": faults, "folder": str(folder), "times": 3}}
    config = {
        "imports": ["tests.support.tasks"],
        "tasks": ["miniwob.click-test", faulty],
        "policy": "heuristic",
    }
    (folder / "serve.yaml").write_text(json.dumps(config))
    with serve_process(
        folder / "serve.yaml", ray_cluster, "browser.actors=4", f"output={folder}/run"
    ) as (process, url):
        yield process, url, folder / "run"


@pytest.mark.long
def test_openenv_validates_it_and_plays_64_clients_after_one_was_killed(served):
    _, url, _ = served
    assert json.loads(output_of(peer("openenv", "openenv", "validate", "--json", "--url", url)))[
        "passed"
    ]
    holder = peer("openenv", "python", PEERS / "openenv_clients.py", "hold", url)
    assert holder.stdout.readline() == "holding\n"
    holder.kill()
    played = json.loads(
        output_of(peer("openenv", "python", PEERS / "openenv_clients.py", "all", url))
    )
    assert played == [[seed, "iVBOR", 1, True] for seed in range(64)]


def test_a_killed_browser_is_an_error_in_both_clients(served):
    _, url, _ = served
    said = json.loads(
        output_of(peer("openenv", "python", PEERS / "openenv_clients.py", "fault", url))
    )
    assert said.startswith("Server error: browser: ")
    with rollout.RemotePool(url).session("test.faulty") as session:
        session.reset(2)
        with pytest.raises(rollout.EpisodeFailure) as raised:
            session.step("noop(0)")
    assert (raised.value.cause, session.episode.total_reward) == ("machine", None)


def test_verls_loop_plays_through_the_light_client_beside_another_ray(served):
    _, url, _ = served
    found = json.loads(
        output_of(peer("verl", "python", PEERS / "verl_loop.py", url)).splitlines()[-1]
    )
    assert (
        found["ray"] != ray.__version__ and not found["has_playwright"] and found["group"] == [1, 1]
    )
    solved = {"sampled": "noop(0)click('13')", "reward": 1, "stop_reason": "task_done"}
    assert found["text"] == solved | {"pictures": [0, 0, 0], "placeholders": 0}
    assert found["pictures"] == solved | {"pictures": [1, 2, 2], "placeholders": 2}
    assert (found["short"]["stop_reason"], found["short"]["sampled"]) == ("context_full", "noop(0)")
    assert found["window"] == [["noop(0)", 1, 1, 1], ["noop(0)", 1, 2, 2], ["click('13')", 1, 2, 2]]
    assert found["killed"] == [] and "max_prompt_length" in found["overlong"]


@pytest.mark.long
def test_verls_own_worker_stores_each_step_of_a_window_and_ranks_it(served, tmp_path):
    worker = peer("verl", "python", PEERS / "verl_worker.py", served[1], tmp_path)
    found = json.loads(output_of(worker).splitlines()[-1])
    solved = [["noop(0)", 1, 0.71], ["noop(0)", 2, 0.71], ["click('13')", 2, 0.71]]
    given_up = [["noop(0)", 1, -0.71], ["report_infeasible('no')", 2, -0.71]]
    assert found == {"status": "finished", "steps": sorted(solved + given_up)}


def test_sigterm_stores_what_has_finished(served):
    process, url, folder = served
    with rollout.RemotePool(url) as pool, pool.session("miniwob.click-test") as session:
        session.reset(99)
        session.step("click('13')")
        process.terminate()
        assert process.wait(60) == 0
    stored = pd.read_parquet(folder / "episodes")
    assert stored[stored.seed == 99].total_reward.tolist() == [1] and stored.episode_id.is_unique
