"""A thread that owns a back end.

Playwright's sync API works only on the thread that started it, never inside a running asyncio
loop, and once a thread. A thread for each back end lifts all three limits, and lets a caller
stop waiting for code that never returns.
"""

import contextlib
import contextvars
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_IDLE_INTERVAL_S = 0.05


class BackendThread:
    def __init__(
        self,
        idle: Callable[[], None],
        working: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
    ) -> None:
        """`idle` is called now and then between jobs. `working` is held during each job."""
        self._idle, self._working = idle, working
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._jobs = queue.SimpleQueue()
        self._stopped = False
        serve = partial(contextvars.copy_context().run, self._serve)
        self._thread = threading.Thread(target=serve, name="rollout-backend", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], _Result]) -> "Future[_Result]":
        if self._stopped:
            raise RuntimeError("this object belongs to an environment that is closed or has failed")
        future: Future[_Result] = Future()
        self._jobs.put((job, future))
        return future

    def call(self, job: Callable[[], _Result]) -> _Result:
        return job() if self.is_current() else self.submit(job).result()

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def stack(self) -> str:
        """Returns the thread's stack, to explain a call that has missed its deadline."""
        frame = sys._current_frames().get(self._thread.ident or 0)
        return "".join(traceback.format_stack(frame)) if frame else ""

    def stop(self, wait_s: float) -> bool:
        """Ends the thread after its jobs. Returns False if it is stuck in one after `wait_s`."""
        self._stopped = True
        self._jobs.put(None)
        self._thread.join(wait_s)
        return not self._thread.is_alive()

    def _serve(self) -> None:
        while True:
            try:
                item = self._jobs.get(timeout=_IDLE_INTERVAL_S)
            except queue.Empty:
                # A back end that broke while idle says so at its next job.
                with contextlib.suppress(Exception):
                    self._idle()
                continue
            if item is None:
                return
            job, future = item
            try:
                with self._working():
                    result = job()
                future.set_result(result)
            except BaseException as error:
                future.set_exception(error)
            item = result = None
            del job, future


class ThreadBound:
    """Stands for an object that lives on a BackendThread, and uses it there."""

    __slots__ = ("_home", "_target")

    def __init__(self, target: Any, home: BackendThread) -> None:
        object.__setattr__(self, "_target", target)
        object.__setattr__(self, "_home", home)

    def _use(self, job: Callable[[], Any]) -> Any:
        return _bind(self._home.call(job), self._home)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target)

    def __getattr__(self, name: str) -> Any:
        return self._use(lambda: getattr(self._target, name))

    def __setattr__(self, name: str, value: Any) -> None:
        self._use(lambda: setattr(self._target, name, _unbind(value)))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        named = {name: _unbind(value) for name, value in kwargs.items()}
        return self._use(lambda: self._target(*map(_unbind, args), **named))

    def __enter__(self) -> Any:
        return self._use(self._target.__enter__)

    def __exit__(self, *details: Any) -> Any:
        return self._use(lambda: self._target.__exit__(*details))

    def __eq__(self, other: object) -> bool:
        return bool(self._target == _unbind(other))

    def __hash__(self) -> int:
        return hash(self._target)

    def __repr__(self) -> str:
        return repr(self._target)


def _needs_thread(value: Any) -> bool:
    from_playwright = type(value).__module__.startswith("playwright.")
    return from_playwright or (callable(value) and not isinstance(value, type))


def _bind(value: Any, home: BackendThread) -> Any:
    if isinstance(value, list) and any(map(_needs_thread, value)):
        return [_bind(each, home) for each in value]
    return ThreadBound(value, home) if _needs_thread(value) else value


def _unbind(value: Any) -> Any:
    return value._target if type(value) is ThreadBound else value
