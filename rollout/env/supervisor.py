"""Plays episodes on a back end, with a deadline on every call and a cause for every failure."""

import contextlib
import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent import futures
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

from rollout.backends.base import Backend
from rollout.config.schema import EnvConfig
from rollout.core.errors import Cause, ConfigError, EpisodeFailure, FailureKind, describe, locate
from rollout.core.types import Transition
from rollout.env.rules import Rules
from rollout.env.teardown import FINISH_S, Teardown, handle_sigterm, refuse_if_ending
from rollout.tasks.apps.app import App
from rollout.tasks.entry import TaskEntry

_Result = TypeVar("_Result")
logger = logging.getLogger("rollout")
_GRACE_S = 3.0


class Supervisor:
    """Runs the rules on the back end's thread, and waits for each call up to its deadline.

    It keeps one back end between episodes. After a failure the episode is torn down, and the back
    end is replaced only if it is itself at fault or did not answer.
    """

    def __init__(self, build_backend: Callable[[], Backend]) -> None:
        self._build_backend = build_backend
        self._backend: Backend | None = None
        self._teardown: Teardown | None = None
        #: Those of its tasks, which each have a copy waiting for the next episode.
        self._apps: set[App] = set()
        #: Task code is still running on a thread that was given up on.
        self.leaked_thread = False
        #: How long the last reset or step waited for other episodes of this process.
        self.waited_s = 0.0
        #: Only so much waiting is taken off an episode's clock, or the driver would give it up.
        self._credit_s = 0.0
        handle_sigterm()

    @property
    def rules(self) -> Rules | None:
        """The rules of the episode under way."""
        teardown = self._teardown
        return teardown.rules if teardown else None

    @property
    def backend(self) -> Backend:
        self._backend = self._backend or self._build_backend()
        return self._backend

    @property
    def has_backend(self) -> bool:
        return self._backend is not None

    def reset(
        self,
        entry: TaskEntry,
        seed: int,
        task_kwargs: Mapping[str, Any],
        config: EnvConfig,
        sites: Mapping[str, str] | None = None,
    ) -> Transition:
        """`sites` has the address that the episode is leased of each site."""
        self.finish()
        self.launch()
        backend = self.backend

        def begin() -> Transition:
            task = entry.build(seed, task_kwargs, sites)
            with _blaming(backend):
                settings = backend.resolve_settings(entry.id, task, config.observation)
                backend.episode_settings, backend.action_set = settings, settings.action_set
                backend.prepare(entry.id, seed, task, config.observation)
            rules = Rules(entry.id, task, backend, config)
            if self._backend is not backend:
                raise EpisodeFailure(FailureKind.TIMEOUT, "the reset has been given up")
            self._apps |= set(rules.apps.declared.values())
            self._teardown = Teardown(rules)
            first = rules.begin()
            if settings.platform != backend.settings_for(entry.task_class).platform:
                first.info["platform"] = asdict(settings.platform)  # chosen in `__init__`
            return first

        self._credit_s = config.limits.episode_s
        with self._turn(config.limits.reset_deadline_s):
            return self._guarded("setup", begin, config.limits.reset_deadline_s)

    def launch(self) -> None:
        backend = self.backend
        self._guarded(
            f"starting the {backend.name}", _blaming(backend)(backend.launch), backend.launch_s
        )

    def step(self, action: object) -> Transition:
        rules = self.rules
        if rules is None:
            raise RuntimeError("there is no episode: call reset() first")
        with self._turn(rules.config.limits.step_s):
            rules.discount(self.waited_s)
            return self._guarded("the step", lambda: rules.step(action), rules.step_s)

    def look(self, kinds: Collection[str]) -> dict[str, Any]:
        """The back end's part of an observation, with no step."""
        assert self.rules, "no episode"
        observe = partial(self.backend.observe, kinds)
        return self._guarded("observing", observe, self.rules.config.limits.step_s)

    def finish(self) -> None:
        """Tear the episode down, if there is one."""
        teardown = self._teardown
        if teardown is None:
            return
        rules = teardown.rules

        def end() -> None:
            try:
                teardown.run()
            finally:
                with _blaming(rules.backend):
                    rules.backend.finish()

        try:
            self._guarded("teardown", end, rules.config.limits.step_s, tearing_down=True)
        except EpisodeFailure as error:
            # The score stands: teardown may only have tripped over what the agent did.
            if error.kind is not FailureKind.TASK:
                raise
            logger.warning("%s: %s", rules.task_id, error.message)
        self._teardown = None

    def abort(self) -> None:
        """From any thread: whatever the episode does next fails."""
        if backend := self._backend:
            backend.abort()

    def close(self) -> None:
        try:
            self.finish()
        finally:
            self._discard(stuck=False)
            while self._apps:
                self._apps.pop().close()

    @contextlib.contextmanager
    def _turn(self, deadline_s: float) -> Iterator[None]:
        asked = time.monotonic()
        with self.backend.turn(deadline_s / 2):
            self.waited_s = min(time.monotonic() - asked, self._credit_s)
            self._credit_s -= self.waited_s
            yield

    def _guarded(
        self, what: str, job: Callable[[], _Result], deadline_s: float, tearing_down: bool = False
    ) -> _Result:
        backend = self.backend

        def classified() -> _Result:
            if not tearing_down:
                refuse_if_ending()
            try:
                return job()
            except ConfigError:
                raise
            except (Exception, SystemExit) as error:
                # Task or reward code often is the first to meet a dead browser.
                if fault := backend.fault():
                    cause = Cause.MACHINE if backend.is_lost() else Cause.UNKNOWN
                    raise EpisodeFailure(backend.failure_kind, fault, cause) from error
                if isinstance(error, EpisodeFailure):
                    raise
                raise EpisodeFailure(FailureKind.TASK, f"{what}: {locate(error)}") from error

        future = backend.thread.submit(classified)
        try:
            if not futures.wait([future], deadline_s).done:
                late = EpisodeFailure(
                    FailureKind.TIMEOUT, f"{what} took more than {deadline_s:g} s"
                )
                late.add_note(f"The back end's thread was at:\n{backend.thread.stack()}")
                raise late
            return future.result()
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt | SystemExit):
                futures.wait([future], FINISH_S)  # so that `teardown` still has its page
            unsound = (backend.failure_kind, FailureKind.TIMEOUT)
            if not isinstance(error, EpisodeFailure) or error.kind in unsound:
                self._discard(stuck=not future.done())
            elif not tearing_down:
                with contextlib.suppress(EpisodeFailure):  # the first cause is the one to report
                    self.finish()
            raise

    def _discard(self, stuck: bool) -> None:
        backend, self._backend = self._backend, None
        teardown, self._teardown = self._teardown, None
        if backend is None:
            return
        if stuck:
            backend.abort()
        elif teardown:
            # First, while the page still works: a task may clean up through it.
            futures.wait([backend.thread.submit(teardown.run)], teardown.rules.config.limits.step_s)

        def clean_up() -> None:
            with contextlib.suppress(Exception):
                if teardown:
                    teardown.run()
            backend.close()

        futures.wait([backend.thread.submit(clean_up)], _GRACE_S if stuck else 5 * _GRACE_S)
        backend.abort()
        if not backend.thread.stop(0.5):
            self.leaked_thread = True


@contextlib.contextmanager
def _blaming(backend: Backend) -> Iterator[None]:
    """No task code runs here, so an error is the back end's."""
    try:
        yield
    except (EpisodeFailure, ConfigError):
        raise
    except Exception as error:
        raise EpisodeFailure(backend.failure_kind, describe(error)) from error
