"""The methods of `rollout.Pool` and `rollout.RemotePool`."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rollout.config.validation import validate
from rollout.core.types import Group
from rollout.pool.closing import Closing
from rollout.pool.evaluation import Evaluation
from rollout.pool.future import GroupFuture
from rollout.pool.session import Session
from rollout.pool.transport import Arguments, Submission, TaskStats, Transport


class BasePool(Closing):
    """A pool over any transport. Code that takes a `Pool` or a `RemotePool` names this type.

    For example, this function works on both:

        def play(pool: BasePool) -> Group:
            return pool.submit("miniwob.click-test", seed=0, size=4).result()
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    @property
    def tasks(self) -> list[str]:
        """The ids that `submit` and `session` take."""
        return self._transport.tasks()

    @property
    def policy_version(self) -> int:
        """The newest version that was set or submitted. Groups too far behind are cancelled."""
        return self._transport.status().policy_version

    @policy_version.setter
    def policy_version(self, version: int) -> None:
        self._transport.set_version(validate(Arguments, {"policy_version": version}).policy_version)

    @property
    def stale_groups(self) -> int:
        """The number of groups that `max_staleness` has cancelled."""
        return self._transport.status().stale_groups

    @property
    def replaced_episodes(self) -> int:
        """The number of episodes that `replace_failed` has replaced."""
        return self._transport.status().replaced_episodes

    @property
    def skipped_groups(self) -> int:
        """The number of groups that `skip_uniform` has cancelled."""
        return self._transport.status().skipped_groups

    def pause(self) -> None:
        """Holds new episodes and new calls of the policy, so that you can load new weights.

        It stops the clocks of `limits.episode_s`, `lease_s` and the `elapsed-time` reward, but not
        those of a live page. Sessions and judges are not held. It does not wait for calls in
        flight: one that the server aborts or drops meanwhile is made again after `resume`, so the
        server may even restart. A Python policy's `act` is then called again with the same
        observation.

        An episode has its group's `policy_version`, and each step has the pool's at the time of its
        call. Steps keep the group's if `policy_options` name a `model`, and for a Python policy
        until there has been a pause. A session's step has the version at which its observation was
        given.
        """
        self._transport.set_paused(True)

    def resume(self) -> None:
        """Ends a `pause`."""
        self._transport.set_paused(False)

    def submit(
        self,
        task: str,
        seed: int,
        size: int | None = None,
        policy_version: int | None = None,
        *,
        task_kwargs: Mapping[str, Any] | None = None,
        policy_options: Mapping[str, Any] | None = None,
        base_url: str | Sequence[str] | None = None,
        max_episode_steps: int | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> GroupFuture:
        """Queues `size` episodes of the problem that `task` and `seed` make, and returns their
        future at once.

        - `size` is the config's `group_size` by default. Submitting a problem again continues
          its `group_index`, so episode ids stay distinct.
        - `policy_version` is a label of your own. The pool's version rises to it.
        - `task_kwargs` and `policy_options` override the config's. The options may be weights
          for a Python policy, or `{"model": "adapter-7"}` for a server. If they cannot be
          pickled, taking the group raises `ConfigError`, and other groups go on.
        - `base_url` is the model server of the whole group, or a list with one for each
          episode.
        - `max_episode_steps` replaces the step limit of the config and the task.
        - `tags` maps names to text, and is added to each episode's own. Names that begin with
          `rollout.` are reserved.

        The future can be awaited or cancelled. Episodes under way then finish unseen, and its
        `result()` raises a `CancelledError` that says why, as it does for a stale or a
        skipped group. Its callbacks run on a thread of their own, so they may be slow or wait
        for another group, and `close` waits for them.
        """
        given = {
            "task": task,
            "seed": seed,
            "size": size,
            "policy_version": policy_version,
            "task_kwargs": task_kwargs or {},
            "policy_options": policy_options or {},
            "base_url": base_url,
            "max_episode_steps": max_episode_steps,
            "tags": tags or {},
        }
        return self._transport.submit(validate(Submission, given))

    def evaluate(
        self,
        tasks: str | Iterable[str] | None = None,
        seeds: int | Iterable[int] = 1,
        size: int = 1,
        **arguments: Any,
    ) -> Evaluation:
        """Plays `size` episodes of each task and seed, and waits for them all.

        `tasks` are the pool's by default. `seeds` are a list, or a count from 0. `arguments` are
        those of `submit`, from `policy_version` on. The groups are never skipped or stale, and
        stay out of `groups()`, `task_stats()` and exports. Another thread may train meanwhile.

        The result has `success`, `pass_at(k)`, `by_task` and `groups`, counted as `rollout compare`
        counts. Its episodes are stored with the tag `rollout.evaluation`. The pool does not check
        that you have held them out.
        """
        tasks = self.tasks if tasks is None else [tasks] if isinstance(tasks, str) else tasks
        seeds = range(seeds) if isinstance(seeds, int) else seeds
        shared = {"size": size, "evaluation": True} | arguments
        if shared.get("policy_version") is None:  # one version, even if training moves on
            shared["policy_version"] = self.policy_version
        problems = [{"task": task, "seed": seed} for task, seed in itertools.product(tasks, seeds)]
        given = {key: value for key, value in shared.items() if value is not None}
        submissions = [validate(Submission, given | problem) for problem in problems]
        futures: list[GroupFuture] = []
        try:
            futures.extend(map(self._transport.submit, submissions))
            return Evaluation([future.result() for future in futures])
        except BaseException:
            self._transport.groups.cancel(futures)
            raise

    def task_stats(self) -> dict[str, TaskStats]:
        """Returns how each task's last 100 episodes went, in groups and sessions.

        Skipped groups count. Evaluations do not, nor do episodes that a fault took.

        It maps a task to the `episodes`, `success` and `mean_reward` of those. It remembers
        100,000 tasks, and starts empty in a new pool.
        """
        return self._transport.task_stats()

    def groups(self) -> Iterator[Group]:
        """Yields groups as they finish, until none is left. More may be submitted meanwhile."""
        while taken := self._transport.groups.take():
            if group := taken.result():
                yield group

    async def agroups(self) -> AsyncIterator[Group]:
        """Does what `groups` does, for async code."""
        while taken := self._transport.groups.take():
            if isinstance(taken, GroupFuture):
                yield taken.result()
            else:
                await asyncio.wrap_future(taken)

    def cancel(self) -> None:
        """Drops every group that has not been taken."""
        self._transport.groups.cancel()

    def session(
        self,
        task: str,
        *,
        task_kwargs: Mapping[str, Any] | None = None,
        wait_s: float | None = None,
    ) -> Session:
        """Returns an environment of `task` to step, with `task_kwargs` over the config's.

        Its `reset` leases an actor, ahead of queued groups, and raises `TimeoutError` if none
        comes free in `wait_s`. That is 300 seconds by default, or the server's
        `serve.wait_s`.
        """
        given = validate(Arguments, {"task_kwargs": task_kwargs or {}, "wait_s": wait_s})
        return Session(self._transport.stepper(task, given.task_kwargs, given.wait_s))

    def max_sessions(self, task: str) -> int | None:
        """Returns how many sessions of `task` can run at once, or None if the cluster can grow."""
        return self._transport.max_sessions(task)

    def close(self) -> None:
        """Ends the pool's groups and sessions, and waits for the groups' callbacks."""
        self._transport.close()
