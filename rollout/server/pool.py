"""The transport of a server's pool, whose callers may name only what its config holds."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Any

from rollout.api.stepping import SessionRequest
from rollout.api.transport import LocalTransport
from rollout.config.load import ConfigSource
from rollout.config.schema import ServeConfig
from rollout.core.errors import ConfigError, suggest
from rollout.core.types import Platform
from rollout.planning.chosen import ROWS
from rollout.pool.closing import Closing
from rollout.pool.future import GroupFuture
from rollout.pool.groups import GroupRules
from rollout.pool.transport import Submission

_SAMPLING_KEYS = """frequency_penalty max_completion_tokens max_tokens min_p model presence_penalty
    repetition_penalty seed stop temperature top_k top_p""".split()


class ServedPool(LocalTransport, Closing):
    """The transport in this process, with the checks that callers over the network need."""

    def __init__(self, sources: Sequence[ConfigSource], settings: ServeConfig) -> None:
        rules = settings.model_dump(include=set(GroupRules.model_fields))
        super().__init__(
            sources, GroupRules(max_in_flight=settings.max_groups, **rules), settings.lease_s
        )
        self.settings = settings
        #: A client has set the version since the server started.
        self.has_set_version = False

    @property
    def error(self) -> BaseException | None:
        """What has stopped the coordinator, if anything has."""
        stopped = self.coordinator.stopped
        return stopped.result() if stopped.done() else None

    @cached_property
    def platforms(self) -> dict[str, Platform]:
        """The platform of each task. The rows of data sets share one."""
        plan = self.plan
        describe = cache(plan.platform_of)
        return {name: describe(name if name in plan.tasks else ROWS) for name in self.tasks()}

    def session(
        self, task: str | None, task_kwargs: dict[str, Any], wait_s: float | None
    ) -> SessionRequest:
        """Returns a session whose actor is free as soon as its episode ends."""
        if task is None and len(self.platforms) > 1:
            raise ConfigError(f"reset needs a `task`. {suggest('', self.platforms)}")
        task = task or next(iter(self.platforms))
        if task not in self.platforms and f"miniwob.{task}" in self.platforms:
            task = f"miniwob.{task}"  # as OpenEnv's BrowserGym names them
        self._check_task_kwargs(task, task_kwargs)
        wait_s = min(wait_s or self.settings.wait_s, self.settings.wait_s)
        request = self.stepper(task, task_kwargs, wait_s).request
        request.keeps_slot = False
        return request

    def submit(self, submission: Submission) -> GroupFuture:
        self._check_options(submission.policy_options)
        self._check_task_kwargs(submission.task, submission.task_kwargs)
        for url in _as_list(submission.base_url):
            if url not in _as_list(self.plan.config.policy.base_url):
                raise ConfigError(
                    f"base_url: {url:.200} is not among the server's policy.base_url."
                )
        return super().submit(submission)

    def _check_task_kwargs(self, task: str, given: Mapping[str, Any]) -> None:
        """A task's arguments may be paths or addresses, so they can only be chosen, not made up."""
        if given and not any(x.id == task and x.kwargs == given for x in self.plan.choices):
            raise ConfigError("task_kwargs have to be those of an entry in the server's `tasks`.")

    def _check_options(self, options: Mapping[str, Any]) -> None:
        policy = self.plan.config.policy
        if options and not policy.calls_a_server:
            raise ConfigError(
                "over the network, policy_options are for the policy type 'openai' or 'command'."
            )
        for key in sorted(options.keys() - set(_SAMPLING_KEYS)):
            raise ConfigError(
                f"policy_options.{key:.80} cannot be set. {suggest(key[:80], _SAMPLING_KEYS)}"
            )
        # Some servers load whatever path or repository a request names.
        model = options.get("model", policy.model)
        is_plain = re.fullmatch(r"\w[\w.:-]{0,200}", str(model))
        is_listed = is_plain and any(fnmatchcase(str(model), x) for x in self.settings.models)
        if model != policy.model and not is_listed:
            raise ConfigError("policy_options.model has to match serve.models, and have no slash.")


def _as_list(urls: str | list[str] | None) -> list[str]:
    return [urls] if isinstance(urls, str) else urls or []
