"""Compares every table of a copy with its start, and that difference with what a task asks for."""

import re
import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tasks.oscar.shop import Copy, Row

# What Oscar writes by itself: while one browses, or as a result of a change that is compared.
_IGNORED_TABLES = (
    "analytics_",
    "communication_email",
    "django_session",
    "order_communicationevent",
    "order_lineprice",
    "order_orderlinediscount",
    "order_orderstatuschange",
    "partner_stockalert",
    "sqlite_",
    "voucher_voucherapplication",
)
_IGNORED_COLUMNS = frozenset(
    "date_created date_updated last_login hash search_text rating num_allocated num_applications "
    "num_basket_additions num_orders num_orders_as_billing_address num_orders_as_shipping_address "
    "total_discount".split()
)
_TAG_WITH_ATTRIBUTES = re.compile(r"<(\w+)\s[^<>]*>")
_IN_A_BASKET = """JOIN basket_basket ON basket_basket.id = basket_id
    WHERE status NOT IN ('Submitted', 'Merged')"""
# Oscar makes, merges and closes baskets by itself, so only what is in the live ones counts.
_QUERIES = {
    "basket_basket": None,
    "basket_line": f"SELECT owner_id, status, product_id, quantity FROM basket_line {_IN_A_BASKET}",
    "basket_basket_vouchers": (
        f"SELECT owner_id, status, voucher_id FROM basket_basket_vouchers {_IN_A_BASKET}"
    ),
    "order_ordernote": "SELECT order_id, message FROM order_ordernote WHERE note_type != 'System'",
}


@dataclass(frozen=True)
class Change:
    """A row that was added or removed. An edit is one of each.

    In what a task wants, `row` may leave columns out, and a value may be a test of the value.
    """

    kind: Literal["added", "removed"]
    table: str
    row: Row

    def is_met_by(self, found: "Change") -> bool:
        return (self.kind, self.table) == (found.kind, found.table) and all(
            wanted(found.row[name]) if callable(wanted) else _plain(wanted) == found.row[name]
            for name, wanted in self.row.items()
        )


def added(table: str, **row: Any) -> Change:
    return Change("added", table, row)


def removed(table: str, **row: Any) -> Change:
    return Change("removed", table, row)


class Start:
    """The state of a copy when the episode begins."""

    def __init__(self, copy: Copy) -> None:
        self._copy = copy
        self._changes: list[Change] = []
        with copy.transaction() as database:
            self._queries = _queries(database)
            self._rows = {x: database.execute(q).fetchall() for x, q in self._queries.items()}
            self._version = _version(database)

    def edited(self, table: str, row_id: int, **new: Any) -> list[Change]:
        """The changes by which one row gets new values, and keeps all others."""
        (old,) = self._copy.rows(f"{self._queries[table]} WHERE id = ?", row_id)
        return [removed(table, **old), added(table, **{**old, **new})]

    def changes(self) -> list[Change]:
        with self._copy.transaction() as database:
            if (version := _version(database)) != self._version:
                self._changes = [x for table in self._queries for x in self._diff(database, table)]
                self._version = version
        return self._changes

    def _diff(self, database: sqlite3.Connection, table: str) -> list[Change]:
        cursor = database.execute(self._queries[table])
        rows = cursor.fetchall()
        if rows == self._rows[table]:
            return []
        names = [each[0] for each in cursor.description]
        before, after = (
            Counter(tuple(map(_plain, row)) for row in each) for each in (self._rows[table], rows)
        )
        return [
            make(table, **dict(zip(names, row, strict=True)))
            for make, difference in ((removed, before - after), (added, after - before))
            for row in difference.elements()
        ]


def compare(wanted: Sequence[Change], found: Sequence[Change]) -> tuple[list[Change], list[Change]]:
    """What is wanted and not found, and what is found and not wanted."""
    missing, extra = [], list(found)
    for each in wanted:
        if match := next((change for change in extra if each.is_met_by(change)), None):
            extra.remove(match)
        else:
            missing.append(each)
    return missing, extra


def _version(database: sqlite3.Connection) -> tuple[int, int]:
    """It differs after any write, by the server or by us."""
    return database.execute("PRAGMA data_version").fetchone()[0], database.total_changes


def _queries(database: sqlite3.Connection) -> dict[str, str]:
    def names(query: str, *values: str) -> list[str]:
        return [name for (name,) in database.execute(query, values)]

    referred_to = names(
        'SELECT DISTINCT key."table" FROM sqlite_master, pragma_foreign_key_list(name) AS key'
    )
    queries: dict[str, str | None] = {}
    for table in names("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name"):
        if not table.startswith(_IGNORED_TABLES):
            # If nothing refers to a row, removing it and adding it again changes nothing.
            ignored = _IGNORED_COLUMNS | (set() if table in referred_to else {"id"})
            columns = names("SELECT name FROM pragma_table_info(?)", table)
            listed = ", ".join(f'"{each}"' for each in columns if each not in ignored)
            queries[table] = f"SELECT {listed} FROM {table}"
    return {table: query for table, query in (queries | _QUERIES).items() if query}


def _plain(value: Any) -> Any:
    """Saving a form may turn nothing into empty text, and change white space. The rich text editor
    also saves the attributes with which an observation marks its elements."""
    if isinstance(value, str):
        return " ".join(_TAG_WITH_ATTRIBUTES.sub(r"<\1>", value).split())
    return "" if value is None else value
