"""What RLlib offers no hook for. Each patch affects `rollout/` environments alone."""

import functools
import logging
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_runner_group import EnvRunnerGroup


def _is_ours(config: AlgorithmConfig) -> bool:
    return str(config.env).startswith("rollout/")


@functools.cache
def lift_sampling_timeouts() -> None:
    """RLlib throws a batch away if it takes over a minute, as its default one does on real
    browsers. Ours keep deadlines of their own."""
    original = AlgorithmConfig.environment
    defaults = AlgorithmConfig()

    @functools.wraps(original)
    def environment(config: AlgorithmConfig, *args: Any, **kwargs: Any) -> AlgorithmConfig:
        before = config.env
        original(config, *args, **kwargs)
        if config.env != before and _is_ours(config):
            for name in ("sample_timeout_s", "evaluation_sample_timeout_s"):
                if getattr(config, name) == getattr(defaults, name):
                    setattr(config, name, 24 * 3600.0)
        return config

    AlgorithmConfig.environment = environment  # type: ignore[method-assign, assignment]


@functools.cache
def never_skip_runners() -> None:
    """RLlib sends no state to a runner that is still busy with the last. After a restore that is
    only milliseconds old, and the runner would go on with random weights."""
    sync_weights, sync_states = EnvRunnerGroup.sync_weights, EnvRunnerGroup.sync_env_runner_states

    @functools.wraps(sync_weights)
    def send_weights(group: EnvRunnerGroup, *args: Any, **kwargs: Any) -> None:
        _await_last_state(group)
        sync_weights(group, *args, **kwargs)

    @functools.wraps(sync_states)
    def send_states(group: EnvRunnerGroup, *, config: AlgorithmConfig, **kwargs: Any) -> None:
        if config.in_evaluation:  # in training they are sent all the time, and APPO must not wait
            _await_last_state(group)
        sync_states(group, config=config, **kwargs)

    patched: Any = EnvRunnerGroup
    patched.sync_weights, patched.sync_env_runner_states = send_weights, send_states


def _await_last_state(group: Any) -> None:
    if _is_ours(group._remote_config):
        patience_s = group._remote_config.env_runner_health_probe_timeout_s
        group.fetch_ready_async_reqs(tags="set_state", timeout_seconds=patience_s)
        if late := group._worker_manager.num_outstanding_async_reqs("set_state"):
            message = "%d env runners were busy for %g s, and may keep old weights"
            logging.getLogger("rollout").warning(message, late, patience_s)
