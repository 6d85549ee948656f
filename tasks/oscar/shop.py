"""The shop as an app, and an episode's way into its copy of the database."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from typing import Any

from rollout import App, AppCopy

Row = dict[str, Any]
SHOP = App(python="tasks.oscar._site.main:serve", ready="/pictures/1/mug-red.svg", start_s=110)


class Copy:
    """One episode's database."""

    def __init__(self, shop: AppCopy, user_id: int) -> None:
        (shop.state / "user").write_text(str(user_id))  # whom the server takes every request for
        self._lock = threading.Lock()
        self._database = sqlite3.connect(
            shop.state / "shop.sqlite3", timeout=30, isolation_level=None, check_same_thread=False
        )
        self._database.execute("PRAGMA synchronous = OFF")

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            self._database.execute("BEGIN")
            yield self._database

    def rows(self, query: str, *values: object) -> list[Row]:
        with self.transaction() as database:
            cursor = database.execute(query, values)
            names = [each[0] for each in cursor.description or ()]
            return [dict(zip(names, row, strict=True)) for row in cursor]

    def close(self) -> None:
        with self._lock:
            self._database.close()
