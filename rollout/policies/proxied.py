"""The model behind `policy.command`. The program writes the requests, and the run the sampling."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from rollout.config.extras import require
from rollout.config.schema import RunConfig
from rollout.core.errors import ConfigError, EpisodeFailure, RequestRefused
from rollout.core.types import Step
from rollout.models.apis.base import Completion
from rollout.models.apis.chat import Chat
from rollout.models.client import PLAIN_SAMPLING, TOKEN_DETAILS, Endpoint, PromptTooLong
from rollout.policies.base import Policy, PolicyContext
from rollout.policies.chat_model import check_request_options, endpoint_for, endpoints_of
from rollout.rewards.base import reward_class
from rollout.tasks.entry import TaskEntry

#: A program's own would make the logprobs wrong, or all members of a group the same.
_SAMPLING = {*PLAIN_SAMPLING, *TOKEN_DETAILS, "frequency_penalty", "presence_penalty", "seed"}
_NOT_PASSED_ON = {*_SAMPLING, "messages", "model", "n", "stream", "stream_options", "top_logprobs"}
_LENGTHS = {"max_tokens", "max_completion_tokens"}
_PROBE_S = 10.0


class ProxiedReply(NamedTuple):
    outcome: Completion | PromptTooLong | RequestRefused
    #: The server failed at first, so the program had to wait through no fault of its own.
    was_repeated: bool


def proxied_model_factory(config: RunConfig, tasks: Collection[TaskEntry]) -> "ProxiedModelFactory":
    require("agents")
    policy = config.policy
    if not policy.command:
        raise ConfigError("'command' needs policy.command, such as 'python agent.py'.")
    check_request_options(policy.options, "options")
    if config.browser.cdp:
        _check_trust(config, [task for task in tasks if task.backend.has_devtools])
    return ProxiedModelFactory(endpoints_of(policy, Chat) if policy.model else (), policy.options)


def _check_trust(config: RunConfig, tasks: Collection[TaskEntry]) -> None:
    components = config.reward_function.reward_components
    readers = [each.type for each in components if reward_class(each.type).reads_page]
    for task in tasks:
        if any(fnmatchcase(task.id, each) for each in config.browser.cdp_trusted):
            continue
        if readers or getattr(task.task_class, "reads_page", True):
            reader = f"the reward '{readers[0]}'" if readers else f"the task '{task.id}'"
            raise ConfigError(
                f"with browser.cdp, the agent can run scripts in the page, and {reader} may take "
                "its verdict from there. If it does not, give its class `reads_page = False`. To "
                f"accept the risk, list '{task.id}' or a pattern in browser.cdp_trusted."
            )


@dataclass(frozen=True)
class ProxiedModelFactory:
    endpoints: Sequence[Endpoint]
    options: dict[str, Any]
    #: Where the run was started, and so where the command runs on each node that has it.
    folder: str = field(default_factory=os.getcwd)

    def __call__(self, context: PolicyContext) -> Policy:
        return ProxiedModel(self.endpoints, self.options, context)


class ProxiedModel(Policy):
    def __init__(
        self, endpoints: Sequence[Endpoint], options: dict[str, Any], context: PolicyContext
    ) -> None:
        self._endpoint = endpoint_for(endpoints, context.spec) if endpoints else None
        self._options = options | context.spec.policy_options
        self._is_outdated = context.is_outdated

    def act(self, observation: dict[str, Any], record: Step) -> object:
        """`observation` is the program's request. Returns a `ProxiedReply`."""
        if self._endpoint is None:
            raise ConfigError("the program has called a model. Set policy.model and base_url.")
        left_out = _NOT_PASSED_ON | (_LENGTHS if _LENGTHS & self._options.keys() else set())
        options = {k: v for k, v in observation.items() if k not in left_out} | self._options
        was_repeated = False

        def before_a_repeat() -> bool:
            nonlocal was_repeated
            was_repeated = True
            return self._is_outdated()

        try:
            wishes, messages = PLAIN_SAMPLING | TOKEN_DETAILS, observation["messages"]
            completion = self._endpoint.complete(messages, options, wishes, before_a_repeat)
        except (PromptTooLong, RequestRefused) as error:
            return ProxiedReply(error, was_repeated)
        except EpisodeFailure as error:
            if " answered 5" not in error.message or self._is_outdated() or not self._is_up():
                raise
            # It fails at this request alone, so a retry of the episode would be a second try.
            return ProxiedReply(RequestRefused(error.kind, error.message), was_repeated=False)
        return ProxiedReply(completion, was_repeated)

    def _is_up(self) -> bool:
        assert self._endpoint
        probe = replace(self._endpoint, timeout_s=min(self._endpoint.timeout_s, _PROBE_S))
        options = {k: v for k, v in self._options.items() if k == "model"} | {"max_tokens": 1}
        try:
            return bool(probe.complete([{"role": "user", "content": "Hello"}], options, {}))
        except EpisodeFailure:
            return False
