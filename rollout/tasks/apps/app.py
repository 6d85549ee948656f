"""`rollout.App`."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, Self, overload

from rollout.core.errors import ConfigError
from rollout.tasks.apps.copies import AppCopy, Recipe, supply_of
from rollout.tasks.node_files import folder_of

__all__ = ["App", "AppCopy"]


class App:
    """A web application of which each episode gets a private copy.

    Make it an attribute of a task. In an episode, that attribute is the running `AppCopy`.

        class AddNote(rollout.AbstractBrowserTask):
            app = rollout.App("python server.py --port {port}", state="notes")

            def setup(self, page):
                page.goto(self.app.url)
                return "Add a note.", {}

    `command` serves the app in the foreground, on `{port}` or `$PORT`. It is a line for the shell,
    or a list of words. It runs inside the copy of the folder `state`, whose path is `{state}`.
    In its place, `python="module:function"` names a function `(port, state)`. That module is
    imported once, and each copy is a fork, which is far quicker.

    `ready` is a path that answers with a status below 400 once the app is up, or a function that is
    given the copy and returns whether it is. By default any answer below 500 at `/` will do. A copy
    has `start_s` seconds for that, which count towards `limits.reset_s`.

    Each episode under way has an address, `$APP_URL`, which later episodes get again, so the
    browser keeps its warm start. It passes bytes on to the copy, so WebSockets, streams and
    redirects work. The next copy for an address starts while the current one is played. When an
    episode ends, its copy gets SIGTERM and 2 s. Then its process group is killed, and its folder is
    deleted. If the run is killed, a watchdog does the same at once.

    In a copy, a link to a data file or a folder outside `state` is replaced by a copy of that.
    """

    def __init__(
        self,
        command: str | Sequence[str | os.PathLike[str]] | None = None,
        state: str | os.PathLike[str] | None = None,
        ready: str | Callable[[AppCopy], object] | None = None,
        *,
        python: str | None = None,
        start_s: float = 60.0,
    ) -> None:
        if bool(command) == bool(python):
            raise ConfigError("an App needs either a command or python='module:function'.")
        if python and not re.fullmatch(r"[\w.]+:\w+", python):
            raise ConfigError(f"App: python is {python!r:.80}. Write it as 'module:function'.")
        if not (ready is None or callable(ready) or str(ready).startswith("/")):
            raise ConfigError(f"App: ready is {ready!r:.80}. Give a path such as '/health'.")
        words = command if isinstance(command, str) else tuple(map(str, command or ()))
        folder = None if state is None else folder_of(state)
        self._recipe = Recipe(words, python, folder, ready, start_s)

    def start(self) -> AppCopy:
        """Returns a copy that is ready, for use outside a task. Close it, or use `with`."""
        return supply_of(self._recipe).take()

    def close(self) -> None:
        """Ends the copies that were started ahead of need, as a closing environment does."""
        supply_of(self._recipe).close()

    @overload
    def __get__(self, task: None, owner: Any) -> Self: ...
    @overload
    def __get__(self, task: object, owner: Any) -> AppCopy: ...
    def __get__(self, task: object, owner: Any) -> Any:
        """An episode's copy is put in the task's own attributes, which hide this one."""
        if task is None:
            return self
        raise AttributeError("a task has its copy of an App from `setup` on, and not before.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, App) and self._recipe == other._recipe

    def __hash__(self) -> int:
        return hash(self._recipe)
