"""An episode changes no site that is not its own, beyond what its agent does there once."""

import json

import pytest

import rollout
from rollout.cli.stored.replay import replay_command
from rollout.cli.tasks import check_command
from tests.support.suites import ORDER_FORM

pytestmark = pytest.mark.usefixtures("ray_cluster")
SETTINGS = {
    "imports": ["tests.support.suites"],
    "seeds": 1,
    "output": None,
    "observation": ["axtree"],
    "browser": {"actors": 1},
}


def order(obs):
    return "click('4')"


def test_an_order_is_placed_again_only_on_a_site_that_is_the_episodes_own(site, other_site):
    site.pages = other_site.pages = {"/": ORDER_FORM, "/order": "Thanks"}
    tasks = [
        {"id": "test.order", "kwargs": {"url": url, "breaks": True}} for url in (site.url(), "own")
    ]
    tasks.append({"suite": "test-orders", "only": "buy", "options": {"url": other_site.url()}})
    played = rollout.run({**SETTINGS, "tasks": tasks, "max_steps": 1, "policy": {"target": order}})
    endings = {each.task_kwargs.get("url"): (each.stop_reason, each.attempts) for each in played}
    assert [each.requests.count("/order") for each in (site, other_site)] == [1, 2]
    assert endings == dict.fromkeys([site.url(), "own", None], ("broke_environment", 1))


def test_an_agent_cannot_change_a_site_that_its_task_only_reads(site):
    sent = {
        "/search": {"method": "POST"},
        "/graphql?read": {"method": "POST", "body": json.dumps({"query": "query { me }"})},
        "/graphql?write": {"method": "POST", "body": json.dumps({"query": "mutation { pay }"})},
        "/ticket": {"method": "POST", "body": json.dumps({"query": "query about my order"})},
        "/item": {"method": "DELETE"},
    }
    script = f"""<button onclick='Object.entries({json.dumps(sent)}).map((x) => fetch(...x));
        for (const x of ["/chat", "/search/live"]) new WebSocket(x)'>Send</button>"""
    site.pages["/"] = ORDER_FORM + script
    tasks = [{"suite": "test-orders", "only": "browse", "options": {"url": site.url()}}]
    with rollout.Pool({**SETTINGS, "tasks": tasks}) as pool, pool.session("browse") as session:
        session.reset(0)
        assert "may only read that site" in session.step("click('4')")[0]["last_action_error"]
        session.step("click('5') noop(300)")
    assert set(site.requests) == {"/", "/search", "/graphql?read", "/search/live"}


def test_a_check_finds_a_task_that_only_its_oracle_can_solve(site, capsys):
    site.pages["/"] = ORDER_FORM
    settings = SETTINGS | {"tasks": [{"id": "test.order", "kwargs": {"url": site.url()}}]}
    assert check_command([f"{key}={json.dumps(x)}" for key, x in settings.items()], ["oracle"]) == 1
    assert "closed to agents" in " ".join(capsys.readouterr().out.split())


def test_a_replay_does_not_order_again_on_a_live_site(site, tmp_path, capsys):
    site.pages = {"/": ORDER_FORM, "/order": "Thanks"}
    (tmp_path / "rows.csv").write_text(f"goal,start_url,answer\nOrder.,{site.url()},done\n")
    settings = {"tasks": [{"dataset": tmp_path / "rows.csv"}], "output": tmp_path / "run"}
    list(rollout.run(SETTINGS | settings | {"max_steps": 1, "policy": {"target": order}}))
    assert replay_command(str(tmp_path / "run"), ["browser.actors=1"], None, None, 0) == 1
    assert site.requests.count("/order") == 1 and "a second time" in capsys.readouterr().out
