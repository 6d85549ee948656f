"""`rollout.run`."""

import contextlib
from collections.abc import Generator
from typing import TYPE_CHECKING

from rollout.core.types import Episode

if TYPE_CHECKING:
    from rollout.config.load import ConfigSource
    from rollout.planning.plan import Plan


def run(
    config: "ConfigSource | None" = None, *overrides: "ConfigSource"
) -> Generator[Episode, None, None]:
    """Play the episodes that `config` asks for, and yield each once it has ended and is stored.

    `config` is a path, a dict or a DictConfig, and overrides are `key=value` or more configs. A bad
    one raises ConfigError at once; the run starts with the first `next`. Episodes that `output`
    already holds are neither played nor yielded again.

        for episode in rollout.run({"tasks": ["miniwob.click-test"]}, "seeds=2"):
            print(episode.seed, episode.total_reward)

    In a dict, a `target` may be the function or class itself. Tasks, rewards and policies that are
    defined in `__main__` travel to the actors. In a notebook, running the cell that registers one
    again replaces it for later runs. Leaving the loop ends the run, and a run that has to stop
    early raises `RunAborted`.
    """
    # Imported here so that `import rollout` stays light.
    from rollout.planning.plan import load_plan

    return _stream(load_plan([config, *overrides]))


def _stream(plan: "Plan") -> Generator[Episode, None, None]:
    from rollout.api.stream import stream
    from rollout.results.open_run import OpenRun

    with contextlib.closing(OpenRun(plan)) as open_run:
        yield from stream([open_run])
