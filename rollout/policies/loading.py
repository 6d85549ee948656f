"""Checks a policy's config on the driver, and gives what builds it on the actors."""

import inspect
from collections.abc import Collection
from functools import partial

from rollout.config.extras import require
from rollout.config.imports import check_arguments, load_target
from rollout.config.schema import RunConfig
from rollout.core.errors import ConfigError
from rollout.policies.base import PolicyFactory
from rollout.policies.heuristic import HeuristicPolicy
from rollout.policies.simple import OraclePolicy, PythonPolicy, RandomPolicy
from rollout.tasks.entry import TaskEntry


def policy_factory(config: RunConfig, tasks: Collection[TaskEntry]) -> PolicyFactory:
    policy = config.policy
    if policy.type == "python":
        return _python_factory(config)
    if policy.type == "rllib":
        require("rllib")
        from rollout.policies.checkpoint import checkpoint_factory

        return checkpoint_factory(config)
    if policy.type == "openai":
        require("llm")
        from rollout.policies.chat_model import chat_model_factory

        return chat_model_factory(config, tasks)
    if policy.type == "command":
        from rollout.policies.proxied import proxied_model_factory

        return proxied_model_factory(config, tasks)
    if policy.type == "oracle":
        for task in tasks:
            if not task.can_cheat:
                raise ConfigError(f"'oracle' calls cheat(), which task '{task.id}' does not have.")
        return OraclePolicy
    if "axtree" not in config.observation:
        raise ConfigError(f"'{policy.type}' reads the tree. Add axtree to `observation`.")
    return RandomPolicy if policy.type == "random" else HeuristicPolicy


def _python_factory(config: RunConfig) -> PolicyFactory:
    if config.policy.target is None:
        raise ConfigError("'python' needs policy.target, such as 'agents:act'.")
    target, options = load_target(config.policy.target), config.policy.options
    name = getattr(target, "__name__", "the policy")
    if not inspect.isclass(target):
        check_arguments(partial(target, None), options, name)
    elif hasattr(target, "act") or "__call__" in dir(target):
        check_arguments(target, options, name)
    else:
        raise ConfigError(f"the class {name} needs a method act(self, obs).")
    return partial(PythonPolicy, target, options)
