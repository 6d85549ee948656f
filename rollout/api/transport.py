"""The transport of a pool whose coordinator is in this process."""

import atexit
import contextlib
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rollout.api.groups import GroupPlayer, GroupRequest
from rollout.api.hosting import current_host
from rollout.api.pausing import WeightsSwitch
from rollout.api.stepper import LocalStepper
from rollout.api.stepping import SessionRequest, SessionSource
from rollout.config.load import ConfigSource, merge
from rollout.core.errors import ConfigError, suggest
from rollout.core.grouping import EVALUATION_TAG
from rollout.core.types import EpisodeSpec
from rollout.planning.plan import load_plan
from rollout.play.weights import Weights
from rollout.policies.chat_model import check_request_options
from rollout.pool.future import GroupFuture
from rollout.pool.groups import GroupRules, Groups
from rollout.pool.transport import PoolStatus, Submission, TaskStats
from rollout.report import try_to_write_report
from rollout.results.recorder import Recorder

_WAIT_S = 300.0


class LocalTransport:
    """Starts a coordinator, and turns a pool's calls into requests for it."""

    def __init__(
        self, sources: Sequence[ConfigSource | None], rules: GroupRules, lease_s: float
    ) -> None:
        sources, self._host = [{"output": None}, *sources], current_host()
        # Sessions need no policy, so the default one must not restrict their observations.
        self.plan = plan = load_plan(sources, with_policy="policy" in merge(sources).tree)
        self._listed_kwargs = {each.id: each.kwargs for each in plan.choices[::-1]}
        self._version_lock = threading.RLock()
        self.groups = Groups(rules, lambda: self.coordinator.wake())
        with contextlib.ExitStack() as resources:
            self.recorder = Recorder(plan.config)
            plan.staging = self.recorder.outbox.staging
            resources.callback(self.groups.wait_for_callbacks)
            resources.callback(try_to_write_report, self.recorder.outbox.writer)
            resources.callback(self.recorder.close)
            self._switch = WeightsSwitch(self._host.share_weights())
            self._player = GroupPlayer(self.groups, self.recorder)
            self.coordinator = resources.enter_context(
                self._host.coordinating([plan], self._player)
            )
            resources.callback(self._switch.close)
            self._source = SessionSource(
                self.coordinator, plan, self.recorder, self._switch, lease_s
            )
            self.coordinator.stopped.add_done_callback(lambda _: self._fail())
            self._resources = resources.pop_all()
        atexit.register(self.close)

    def tasks(self) -> list[str]:
        return self.plan.task_ids

    def status(self) -> PoolStatus:
        state, groups = self._switch.state, self.groups
        counts = groups.stale, self._player.replaced, groups.skipped
        return PoolStatus(state.version, state.is_paused, *counts)

    def task_stats(self) -> dict[str, TaskStats]:
        return self.recorder.recent.stats()

    def set_version(self, version: int) -> None:
        with self._version_lock:
            self._switch.set_version(version)
            self.groups.advance(version)

    def raise_version(self, version: int) -> None:
        """Sets the version if it is newer than the pool's."""
        with self._version_lock:
            if version > self._switch.state.version:
                self.set_version(version)

    def set_paused(self, is_paused: bool) -> None:
        self._switch.set_paused(is_paused)
        self._player.is_paused = self._switch.state.is_paused
        self.coordinator.wake()

    def submit(self, submission: Submission) -> GroupFuture:
        options, version = submission.policy_options, submission.policy_version
        version = self._switch.state.version if version is None else version
        specs = self._specs(submission, version)
        self.raise_version(version)
        is_python = not self.plan.config.policy.calls_a_server
        brings_weights = not is_python and "model" in options
        at_start = None if brings_weights else self._switch.state
        weights = Weights(self._switch.shared.read, at_start, is_python)
        request = GroupRequest(self._player, self.plan, specs, version, weights)
        try:
            if options and not self.coordinator.stopped.done():
                request.options = self._host.share_options(options)
        except ConfigError as error:  # it is raised to whoever takes the group
            future = self.groups.add(request.name, version, submission.evaluation)
            self.groups.finish(request.name, error)
            return future
        self._player.requests[request.name] = request
        return self.groups.add(request.name, version, submission.evaluation)

    def stepper(self, task: str, task_kwargs: dict[str, Any], wait_s: float | None) -> LocalStepper:
        kwargs = self._task_kwargs(task, task_kwargs)
        return LocalStepper(SessionRequest(self._source, task, kwargs, wait_s or _WAIT_S))

    def max_sessions(self, task: str) -> int | None:
        self._task_kwargs(task, {})
        return self.coordinator.scaler.most_slots(self.plan.backend_of(task).name)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._resources.close()

    def _fail(self) -> None:
        self._source.fail_replies()
        self._player.fail(self._source.why_stopped())

    def _specs(self, submission: Submission, version: int) -> list[EpisodeSpec]:
        """Checks a submission against the config, and returns the recipes of its episodes."""
        policy, urls = self.plan.config.policy, submission.base_url
        size = submission.size or self.plan.config.group_size
        if self.plan.policy is None:
            raise ConfigError("groups are played by the config's `policy`, and it has none.")
        if submission.policy_options and not (policy.type == "python" or policy.calls_a_server):
            raise ConfigError(
                "policy_options are for the policy types 'python', 'openai' and 'command'."
            )
        if submission.policy_options and policy.calls_a_server:
            check_request_options(submission.policy_options, "policy_options")
        if urls and not policy.calls_a_server:
            raise ConfigError(
                "base_url is for the policy types 'openai' and 'command'. Use policy_options."
            )
        if isinstance(urls, list) and len(urls) != size:
            raise ConfigError(f"base_url: give one address, or one for each of {size} episodes.")
        held_out = {EVALUATION_TAG: "true"} if submission.evaluation else {}
        spec = EpisodeSpec(
            submission.task,
            submission.seed,
            self._task_kwargs(submission.task, submission.task_kwargs),
            policy_version=version,
            max_steps=submission.max_episode_steps,
            tags=submission.tags | held_out or None,
        )
        return [
            replace(member, base_url=urls[index] if isinstance(urls, list) else urls)
            for index, member in enumerate(self.recorder.numbered(spec, size))
        ]

    def _task_kwargs(self, task_id: str, given: dict[str, Any]) -> dict[str, Any]:
        """Returns the given arguments of a task over those that the config lists for it."""
        if not self.plan.has_task(task_id):
            hint = suggest(str(task_id), self.tasks())
            raise ConfigError(f"'{task_id}' is not among the pool's `tasks`. {hint}")
        task, kwargs = self.plan.task(task_id), self._listed_kwargs.get(task_id, {}) | given
        task.entry.check(task.kwargs | kwargs)
        return kwargs
