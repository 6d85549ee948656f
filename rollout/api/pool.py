"""`rollout.Pool`."""

from rollout.api.transport import LocalTransport
from rollout.config.load import ConfigSource
from rollout.config.validation import validate
from rollout.pool.groups import GroupRules
from rollout.pool.pool import BasePool
from rollout.pool.transport import Arguments


class Pool(BasePool):
    """Actors that stay warm, for groups of episodes and for step-by-step sessions.

    It takes the config of `rollout.run`, and stores episodes only if that names an `output`.
    Closing it stores what has finished, tears down the other episodes, and writes the report.

        with rollout.Pool({"tasks": ["miniwob.click-button"], "policy": "random"}) as pool:
            group = pool.submit("miniwob.click-button", seed=0, size=4).result()

    `overrides` are `key=value` texts or further configs. The other arguments are rules for
    groups and sessions.

    - `max_in_flight` is the most groups that may have started without yet being taken by
      `result()`, `await` or `groups()`. The rest wait, but a group that you block on starts
      regardless, even in `concurrent.futures.wait`. That function takes no group, and a
      callback takes one only if it calls `result()`.
    - Groups more than `max_staleness` versions behind `policy_version` are cancelled, even if
      they have finished but have not been taken.
    - With `replace_failed`, a member that is lost to a fault of the machine even after its
      retries is replaced by a new episode, at most `size` times in a group. The failed ones
      are still stored.
    - With `skip_uniform`, a group in which every advantage is 0 or None is stored and then
      cancelled.
    - A session loses its actor, and its episode fails, when `lease_s` seconds pass without a
      call.
    """

    def __init__(
        self,
        config: ConfigSource | None = None,
        *overrides: ConfigSource,
        max_in_flight: int = 256,
        max_staleness: int | None = None,
        lease_s: float = 600.0,
        replace_failed: bool = False,
        skip_uniform: bool = False,
    ) -> None:
        given = {
            "max_in_flight": max_in_flight,
            "max_staleness": max_staleness,
            "replace_failed": replace_failed,
            "skip_uniform": skip_uniform,
        }
        rules = validate(GroupRules, given)
        lease_s = validate(Arguments, {"lease_s": lease_s}).lease_s
        super().__init__(LocalTransport([config, *overrides], rules, lease_s))
