"""CPU time for an episode of an ordinary BrowserGym task on a real application.

Each figure stands between BrowserGym's and the floor's. Arguments may name the tasks.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from functools import partial
from statistics import median

import psutil
from dashboard.site import dashboard
from sides import HERE, run_side

from tasks.oscar.shop import SHOP, Copy
from tests.support import eventually, free_port

ROUNDS = 3
#: Each action names its element by a pattern for the tree.
ACTIONS = {
    "admin": [
        ("fill('{}', 'admin')", "textbox 'Username"),
        ("fill('{}', 'admin')", "textbox 'Password"),
        ("click('{}')", "button 'Log in'"),
        ("click('{}')", "link 'Users'"),
        ("click('{}')", "link 'user07'"),
    ],
    "shop": [
        ("fill('{}', 'kettle')", "textbox 'Search'"),
        ("click('{}')", "button 'Search'"),
        ("click('{}')", "link '[^']*', url='[^']*/catalogue/[^/]*_\\d+/'"),
        ("click('{}')", "button 'Add to basket'"),
    ],
    "dashboard": [
        ("click('{}')", "button 'Accept all'"),
        ("click('{}')", "tab 'ORDERS'"),
        ("fill('{}', 'Okafor')", "textbox 'Customer'"),
        ("click('{}')", "button 'OPEN'"),
        ("click('{}')", "button 'REFUND'"),
    ],
}


@contextlib.contextmanager
def sites():
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        dashboard() as os.environ["DASHBOARD_URL"],
        SHOP.start() as shop,
    ):
        Copy(shop, user_id=2).close()
        os.environ.update(SHOP_URL=shop.url, SHOP_DATABASE=str(shop.state / "shop.sqlite3"))
        command = [sys.executable, HERE / "admin_site.py", folder, str(port)]
        server = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            assert eventually(server.net_connections, 60), "Django's admin did not start"
            os.environ.update(ADMIN_URL=f"http://127.0.0.1:{port}")
            os.environ["PEER_SWITCHES"] = "--window-size=1280,720"
            yield
        finally:
            server.kill()


def cost(side, task, actions, episodes, **arguments):
    played = {task: [(seed, actions) for seed in range(episodes)]}
    result = run_side(side, "ordinary_cost", played, **arguments)
    assert result["success"] == 1
    return result["cpu_ms"]


def contenders(task):
    by_bid = ACTIONS[task]
    by_place = run_side("rollout", "by_coordinates", {task: [(0, by_bid)]})
    return {
        "BrowserGym, sleeps off": partial(cost, "browsergym", task, by_bid, 3),
        "gui-rollout, every observation": partial(cost, "rollout", task, by_bid, 8),
        "gui-rollout, screenshots alone": partial(
            cost, "rollout", task, by_place, 8, observation=["screenshot"]
        ),
        "the floor, caches emptied": partial(cost, "floor", task, by_place, 4, empties=True),
        "the floor, caches kept": partial(cost, "floor", task, by_place, 4, empties=False),
    }


def main():
    with sites():
        for task in sys.argv[1:] or ACTIONS:
            measures = contenders(task)
            # In turns, so that the machine's drift falls on all alike.
            rounds = [[measure() for measure in measures.values()] for _ in range(ROUNDS)]
            columns = dict(zip(measures, zip(*rounds, strict=True), strict=True))
            peer = columns["BrowserGym, sleeps off"]
            for name, column in columns.items():
                each = " ".join(f"{x / y:.1f}" for x, y in zip(peer, column, strict=True))
                ratio = median(peer) / median(column)
                print(f"{task:<10}{name:<32}{median(column):>7.0f} ms{ratio:>6.1f}x ({each})")


if __name__ == "__main__":
    main()
