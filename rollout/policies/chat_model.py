"""The `openai` policy."""

import os
from functools import partial
from typing import Any

from rollout.actions.parser import parse_calls
from rollout.config.schema import RunConfig
from rollout.errors import ActionError, ConfigError, EpisodeFailure, FailureKind
from rollout.models.client import (
    TOKEN_DETAILS,
    Completion,
    Endpoint,
    PromptTooLong,
    without_reasoning,
)
from rollout.policies.base import Policy, PolicyContext, PolicyFactory
from rollout.policies.prompt import PastStep, Prompter, with_screenshot
from rollout.text import as_json
from rollout.types import Step


def chat_model_factory(config: RunConfig) -> PolicyFactory:
    policy = config.policy
    if not policy.model:
        raise ConfigError("'openai' needs policy.model, and policy.base_url for your own server.")
    for kind in policy.inputs:
        if kind not in config.observation:
            raise ConfigError(f"`inputs` has {kind}. Add it to `observation`.")
    for name in sorted(policy.options.keys() & {"messages", "stream", "n", "extra_body"}):
        advice = "Put its keys in `options` itself." if name == "extra_body" else "Leave it out."
        raise ConfigError(f"options.{name} cannot be set. {advice}")
    base_url = policy.base_url or os.environ.get("OPENAI_BASE_URL")
    endpoint = Endpoint(policy.model, base_url, policy.api_key_env, policy.timeout_s)
    return partial(ChatModelPolicy, endpoint, Prompter.of(policy), policy.options)


class ChatModelPolicy(Policy):
    def __init__(
        self,
        endpoint: Endpoint,
        prompter: Prompter,
        options: dict[str, Any],
        context: PolicyContext,
    ) -> None:
        self._endpoint, self._prompter = endpoint, prompter
        self._options = options | context.spec.policy_options
        self._backend, self._action_set = context.backend, context.action_set
        self._past: list[PastStep] = []

    def act(self, observation: dict[str, Any], record: Step) -> object:
        if self._past:
            self._past[-1].error = observation["last_action_error"]
        actions = self._action_set.describe()
        prompts = self._prompter.prompts(observation, self._past, self._backend, actions)
        for messages, shortened in prompts:
            try:
                sent = with_screenshot(messages, record.screenshot)
                reply = self._endpoint.complete(sent, self._options, TOKEN_DETAILS)
            except PromptTooLong as error:
                cause = f"even the shortest prompt is too long: {error}"
                continue
            record.messages, record.prompt_shortened = as_json(messages), shortened
            record.response, record.logprobs = reply.text, reply.logprobs
            record.prompt_token_ids = reply.prompt_token_ids
            record.response_token_ids = reply.token_ids
            action = self._action_in(reply)
            self._past.append(PastStep(len(self._past) + 1, action, "", reply.text))
            return action
        raise EpisodeFailure(FailureKind.MODEL, cause)

    def _action_in(self, reply: Completion) -> str:
        answer = without_reasoning(reply.text)
        if reply.cut_off and answer.count("```") < 2:
            # The calls in it may be ones that the model was still weighing.
            return "The reply was cut off at the token limit."
        try:
            return "\n".join(map(str, parse_calls(answer, self._action_set.types)))
        except ActionError:
            return answer  # the environment tells the model what is wrong with it
