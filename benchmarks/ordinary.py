"""CPU time for an episode of an ordinary BrowserGym task on a real application, on both sides."""

import contextlib
import os
import subprocess
import sys
import tempfile
from statistics import median

import psutil
from sides import HERE, run_side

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
}


@contextlib.contextmanager
def sites():
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, HERE / "admin_site.py", folder, str(port)]
        server = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            assert eventually(server.net_connections, 60), "Django's admin did not start"
            os.environ.update(ADMIN_URL=f"http://127.0.0.1:{port}", SHOP_PYTHON=sys.executable)
            os.environ["PEER_SWITCHES"] = "--window-size=1280,720"
            yield
        finally:
            server.kill()


def cost(side, task, episodes, **arguments):
    played = {task: [(seed, ACTIONS[task]) for seed in range(episodes)]}
    result = run_side(side, "ordinary_cost", played, **arguments)
    assert result["success"] == 1
    return result["cpu_ms"]


def main():
    contenders = {
        "BrowserGym, sleeps off": lambda task: cost("browsergym", task, 3),
        "gui-rollout": lambda task: cost("rollout", task, 8),
        "gui-rollout, reuse_pages=false": lambda task: cost("rollout", task, 4, reuse_pages=False),
    }
    with sites():
        for task in ACTIONS:
            # In turns, so that the machine's drift falls on all alike.
            rounds = [[measure(task) for measure in contenders.values()] for _ in range(ROUNDS)]
            medians = [median(each) for each in zip(*rounds, strict=True)]
            for name, cpu_ms in zip(contenders, medians, strict=True):
                print(f"{task:<7}{name:<32}{cpu_ms:>8.0f} ms{medians[0] / cpu_ms:>6.1f}x")
            print("       by round:", *(f"{each[0] / each[1]:.1f}x" for each in rounds))


if __name__ == "__main__":
    main()
