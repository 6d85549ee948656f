"""`rollout view` and `rollout play`."""

import contextlib
import socket
from collections.abc import Sequence

from rollout.config.load import ConfigSource, merge
from rollout.config.schema import RunConfig
from rollout.report.page import page_with
from rollout.viewer.server import PageServer, listen

#: A person may leave an episode for this long.
_PATIENCE_S = 24 * 3600
_MOST_TASKS = 2000


def view_command(addresses: Sequence[str], port: int) -> int:
    from rollout.viewer.runs import Runs

    with listen(port) as listener:
        runs = Runs(addresses)
        server = PageServer(listener, page_with({"runs": [*runs.names.items()]}), runs.routes)
        return _serve(server, listener, "Showing " + ", ".join(runs.names.values()))


def play_command(task: str, settings: Sequence[str], seed: int, port: int) -> int:
    from rollout.api.pool import Pool
    from rollout.store.writer import output_address
    from rollout.tasks.browse import Browse
    from rollout.tasks.registry import register_task
    from rollout.viewer.player import Player

    defaults = {"max_steps": None, "output": None, "limits": {"episode_s": _PATIENCE_S}}
    chosen = [task] if task.endswith((".yaml", ".yml")) and "://" not in task else []
    sources: list[ConfigSource] = [defaults, *chosen, *settings]
    if task.startswith(("http://", "https://")):
        register_task("browse", Browse, {"url": task})
        sources.append({"tasks": ["browse"]})
    elif not chosen:
        sources.append({"tasks": [task]})
    merged = merge(sources)
    output = merged.tree["output"]
    output = output and output_address(str(output))
    archive = merged.resolve(RunConfig).browser.record_archive
    alone = {"output": output, "browser": {"actors": 1}, "android": {"actors": 1}}
    with listen(port) as listener, Pool(*sources, alone, lease_s=_PATIENCE_S) as pool:
        if len(pool.tasks) > _MOST_TASKS:
            print(f"The page offers the first {_MOST_TASKS:,} of {len(pool.tasks):,} tasks.")
        player = Player(pool, output, archive)
        player.reset(pool.tasks[0], seed)
        server = PageServer(listener, page_with({"tasks": pool.tasks[:_MOST_TASKS]}), player.routes)
        return _serve(server, listener, f"Play {pool.tasks[0]}")


def _serve(server: PageServer, listener: socket.socket, what: str) -> int:
    with contextlib.suppress(KeyboardInterrupt):
        print(f"{what} at {server.url} until Ctrl-C.", flush=True)
        server.run([listener])
    return 0
