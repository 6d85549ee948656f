"""What a task adds to one of Playwright's Python objects, of which the driver hears nothing."""

import contextlib
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from playwright.sync_api import Browser, BrowserContext, Page, Request


class TaskChanges:
    """Notes the listeners, attributes and time-outs that are set from now on, to remove them."""

    def __init__(self, target: Browser | BrowserContext | Page) -> None:
        self._target: Any = target
        self._listeners: list[tuple[str, Callable[..., Any]]] = []
        self._since_ms = 0.0
        for name in ("on", "once"):
            vars(target)[name] = partial(self._listen, getattr(type(target), name))
        if isinstance(target, Page):
            vars(target)["requests"] = self._own_requests
        self._attributes = dict(vars(target))

    def remove(self) -> None:
        target, self._since_ms = self._target, 1000 * time.time()
        vars(target).clear()
        vars(target).update(self._attributes)
        while self._listeners:
            with contextlib.suppress(KeyError):  # it has been removed already
                target.remove_listener(*self._listeners.pop())
        if not isinstance(target, Browser):
            target.set_default_timeout(None)
            target.set_default_navigation_timeout(None)

    def has_listener(self, event: str, page: Page | None = None) -> bool:
        """With a `page`, a listener on another page does not count."""
        if page and isinstance(self._target, Page) and self._target is not page:
            return False
        return any(name == event for name, _ in self._listeners)

    def _listen(self, add: Callable[..., None], event: str, f: Callable[..., Any]) -> None:
        def once(*arguments: Any) -> Any:
            self._listeners.remove((event, once))
            return f(*arguments)

        # What is left of these says whether the task will answer the next one.
        is_spent_by_use = add.__name__ == "once" and event in ("dialog", "filechooser")
        self._listeners.append((event, once if is_spent_by_use else f))
        add(self._target, *self._listeners[-1])

    def _own_requests(self) -> list[Request]:
        """Returns this episode's requests, since Playwright's list cannot be cleared."""
        requests = Page.requests(self._target)
        return [x for x in requests if x.timing["startTime"] >= self._since_ms]
