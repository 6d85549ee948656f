"""The `openai` policy."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

from rollout.config.schema import PolicyConfig, RunConfig
from rollout.core.errors import ConfigError, EpisodeFailure, FailureKind
from rollout.core.messages import Messages
from rollout.core.types import EpisodeSpec, Step
from rollout.models.apis.base import Api
from rollout.models.apis.chat import Chat, ChatWithToolCalls
from rollout.models.client import PLAIN_SAMPLING, TOKEN_DETAILS, Endpoint, PromptTooLong
from rollout.models.conversation import CONTEXT_FULL, Conversation
from rollout.models.prompter import Prompter
from rollout.policies.base import Policy, PolicyContext, PolicyFactory
from rollout.tasks.entry import TaskEntry

logger = logging.getLogger("rollout")


def chat_model_factory(config: RunConfig, tasks: Collection[TaskEntry]) -> PolicyFactory:
    policy = config.policy
    if not policy.model:
        raise ConfigError("'openai' needs policy.model, and policy.base_url for your own server.")
    for kind in policy.inputs:
        if kind not in config.observation:
            raise ConfigError(f"`inputs` has {kind}. Add it to `observation`.")
    check_request_options(policy.options, "options")
    prompter = Prompter.of(policy)
    for backend in {task.backend for task in tasks} if prompter.format else ():
        subsets = backend.settings(config).action_subsets
        if subsets is not None and "coord" not in subsets:
            raise ConfigError(
                f"this `format` acts on points. Add coord to {backend.config_key}.action_subsets."
            )
    api = prompter.format.api if prompter.format else Chat
    if find_spec(api.library) is None:
        raise ConfigError(f"this policy needs `{api.library}`. Install gui-rollout[llm].")
    return partial(ChatModelPolicy, endpoints_of(policy, api), prompter, policy.options)


def endpoints_of(policy: PolicyConfig, api: type[Api]) -> list[Endpoint]:
    assert policy.model
    given = policy.base_url or os.environ.get(api.url_variable)
    urls: Sequence[str | None] = given if isinstance(given, list) else [given]
    key = policy.api_key_env or api.key_variable
    return [Endpoint(policy.model, url, key, policy.timeout_s, api) for url in urls]


def endpoint_for(endpoints: Sequence[Endpoint], spec: EpisodeSpec) -> Endpoint:
    """An attempt stays with one server, whose cache has its prompt. The next tries another."""
    turn = int(spec.group_id, 16) + spec.group_index + spec.attempt
    endpoint = endpoints[turn % len(endpoints)]
    return replace(endpoint, base_url=spec.base_url or endpoint.base_url)


def check_request_options(options: Mapping[str, Any], key: str) -> None:
    for name in sorted(options.keys() & {"messages", "stream", "n", "extra_body"}):
        advice = f"Put its keys in `{key}` itself." if name == "extra_body" else "Leave it out."
        raise ConfigError(f"{key}.{name} cannot be set. {advice}")


@cache
def _warn_of_missing_ids(base_url: str | None) -> None:
    logger.warning("%s gives no token ids, so these episodes have no trajectories", base_url)


class ChatModelPolicy(Policy):
    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        prompter: Prompter,
        options: dict[str, Any],
        context: PolicyContext,
    ) -> None:
        spec = context.spec
        self._endpoint = endpoint = endpoint_for(endpoints, spec)
        self._options, self._is_outdated = options | spec.policy_options, context.is_outdated
        self._wishes = dict(prompter.format.request if prompter.format else {})
        has_ids = endpoint.api.has_token_ids
        if has_ids:
            self._wishes = TOKEN_DETAILS | self._wishes
            if any((self._wishes | self._options)[key] for key in TOKEN_DETAILS):
                self._wishes = PLAIN_SAMPLING | self._wishes
        # A call that the server's parser removes can be read only from the tokens.
        self._drops_ids = endpoint.api is ChatWithToolCalls and not self._options.pop(
            "return_token_ids", True
        )
        self._wants_ids = has_ids and prompter.config.context == "append"
        self._conversation = Conversation._of(prompter, context.settings.platform)

    def act(self, observation: dict[str, Any], record: Step) -> object:
        conversation = self._conversation
        messages: Messages | None = conversation.messages(observation)
        while messages:
            try:
                reply = self._endpoint.complete(
                    messages, self._options, self._wishes, self._is_outdated
                )
            except PromptTooLong as error:
                cause = f"even the shortest prompt is too long: {error}"
                messages = conversation.shorter()
                continue
            call = reply.call
            if self._drops_ids:
                call.prompt_token_ids = call.response_token_ids = None
            if self._wants_ids and not (call.prompt_token_ids and call.response_token_ids):
                _warn_of_missing_ids(self._endpoint.base_url)
            record.prompt_shortened = conversation.shortened
            details = {k: v for k, v in vars(call).items() if k not in ("messages", "response")}
            return conversation.decision(reply.text, reply.finish_reason == "length", **details)
        if record.step:
            return CONTEXT_FULL
        raise EpisodeFailure(FailureKind.MODEL, cause)  # the agent has done nothing yet
