"""What RLlib offers no hook for. Each patch affects `rollout/` environments alone."""

import functools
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
def never_skip_weights() -> None:
    """RLlib sends no weights to a runner that is still busy with the last message. After a restore
    that message is only milliseconds old, and the runner would go on with random weights."""
    original = EnvRunnerGroup.sync_weights

    @functools.wraps(original)
    def sync_weights(group: Any, *args: Any, **kwargs: Any) -> None:
        config = group._remote_config
        if _is_ours(config):
            patience_s = config.env_runner_health_probe_timeout_s
            group.fetch_ready_async_reqs(tags="set_state", timeout_seconds=patience_s)
        original(group, *args, **kwargs)

    EnvRunnerGroup.sync_weights = sync_weights  # type: ignore[method-assign, assignment]
