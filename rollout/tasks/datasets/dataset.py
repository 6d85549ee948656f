"""A file of tasks, as the driver holds it. An actor gets only the rows that it plays."""

import logging
import os
import pickle
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from rollout.archives.limits import check_file, check_name
from rollout.config.choices import Columns, DatasetChoice, column_key, folded
from rollout.core.errors import ConfigError, suggest
from rollout.core.text import as_text, storable
from rollout.core.types import TaskRow
from rollout.tasks.datasets.tables import Row, Table

logger = logging.getLogger("rollout")
#: The column that holds each part of a task, or with other columns, each key of `where`.
_Names = dict[str, str]
_HOST = re.compile(r"[\w.-]+(:\d+)?([/?#].*)?", re.DOTALL)
_LOCAL_HOST = re.compile(r"(localhost|[\d.]+)\b(?!\.?[\w-])")


class Dataset:
    """The chosen rows of one file, by task id."""

    def __init__(self, choice: DatasetChoice, has_judge: bool) -> None:
        """Without a judge, or another reward that scores, every row needs an answer."""
        self._choice, self._has_judge = choice, has_judge
        named = choice.columns.model_dump()
        self._wanted = {part: name or part for part, name in named.items()}
        if column_key(named["criteria"] or "") == "answer" and not named["answer"]:
            del self._wanted["answer"]  # that column is for the judge, and not for matching
        self._table = Table(choice.dataset, choice.encoding, self._wanted.values())
        self._stem = PurePosixPath(urlsplit(self._table.label).path).name.partition(".")[0]
        self._names_by_keys: dict[tuple[str, ...], _Names] = {}
        self._columns: dict[str, str] = {}
        # Pickled, which takes a third of the memory.
        self._rows: dict[str, bytes] = {}
        self._archives: dict[str, str | None] = {}
        rows = self._selected()
        for task_id, row in choice.sampled(rows, lambda each: each[0]) if choice.sample else rows:
            self._add(task_id, row)
        self.ids = list(self._rows)
        self.kwargs: dict[str, Any] = {}

    @property
    def label(self) -> str:
        return self._table.label

    def __contains__(self, task_id: object) -> bool:
        return task_id in self._rows

    def __getitem__(self, task_id: str) -> TaskRow:
        return TaskRow(*pickle.loads(self._rows[task_id]))

    def _selected(self) -> Iterator[tuple[str, Row]]:
        """It does as little as it can for each row, since a sample drops most of them."""
        conditions, count, selected = self._choice.conditions.items(), 0, 0
        matched: dict[str, set[str]] = {key: set() for key, _ in conditions}
        for row in self._table.rows():
            cells = row[1]
            names = self._names_by_keys.get(keys := tuple(cells)) or self._learn(keys)
            task_id = as_text(cells.get(names.get("id", ""))).strip() if "id" in names else ""
            if not task_id and not any(as_text(each).strip() for each in cells.values()):
                continue
            count += 1
            if conditions:
                held = {
                    x: folded(as_text(cells.get(names.get(f"where {x}", "\0")))) for x in matched
                }
                if not all(held[key] in values for key, values in conditions):
                    continue
                for key, value in held.items():
                    matched[key].add(value)
            selected += 1
            yield self._choice.prefix + (task_id or f"{self._stem}.{count}"), row
        if not count:
            raise ConfigError(f"{self.label} has no rows.")
        self._check_columns()
        if not selected:
            raise ConfigError(
                f"where: none of the {count} rows of {self.label} matches {self._choice.where}. "
                "In YAML, a value such as '007' needs its quotes."
            )
        for key, values in conditions:
            for value in sorted(values - matched[key]):
                logger.warning("where: no row of %s is chosen by %s=%r", self.label, key, value)

    def _learn(self, keys: tuple[str, ...]) -> _Names:
        present = {column_key(key): key for key in keys}
        self._columns |= present
        for key in keys:
            if column_key(key) and (other := present[column_key(key)]) != key:
                raise ConfigError(f"{self.label} has both '{key}' and '{other}'. Rename one.")
        wanted = {part: column_key(name) for part, name in self._wanted.items()}
        wanted |= {f"where {key}": key for key in self._choice.conditions}
        names = {part: present[name] for part, name in wanted.items() if name in present}
        self._names_by_keys[keys] = names
        return names

    def _check_columns(self) -> None:
        named = self._choice.columns.model_dump(exclude_none=True)
        needed = ["goal", *["start_url"] * (not self._choice.start_url), *named]
        asked = {f"columns.{part}": self._wanted[part] for part in needed}
        for key, name in (asked | {f"where.{x}": x for x in self._choice.where}).items():
            if column_key(name) not in self._columns:
                columns = ", ".join(filter(None, self._columns.values()))
                hint = suggest(name, self._columns.values())
                hint = hint if hint.startswith("Did") else f"It has: {columns:.500}."
                raise ConfigError(f"{self.label} has no column '{name}'. {hint} Check {key}.")

    def _add(self, task_id: str, row: Row) -> None:
        number, cells = row
        names = self._names_by_keys[tuple(cells)]
        part = {name: cells.get(names[name]) for name in Columns.model_fields if name in names}

        def refuse(problem: str) -> ConfigError:
            self._check_columns()
            return ConfigError(f"{self._table.place(number)}: {problem}")

        goal, criteria = as_text(part.get("goal")), as_text(part.get("criteria") or "").strip()
        address = as_text(part.get("start_url")).strip() or self._choice.start_url or ""
        answers = _answers(part.get("answer"))
        if not goal.strip():
            raise refuse(f"'{self._wanted['goal']}' is empty. Give it a goal, or delete the row.")
        if not (url := _web_address(address)):
            raise refuse(
                f"'{self._wanted['start_url']}' is {address!r:.200}. "
                "Give it an address such as https://example.com."
            )
        if not (answers or self._has_judge):
            raise refuse(
                "this task cannot be scored, since it has no answer. Give it one, name its column "
                "in columns.answer, or add a trajectory-judge to reward_function."
            )
        if (task_id := storable(task_id)) in self._rows:
            raise refuse(f"an earlier row has the id '{task_id}' too. Give each row its own.")
        try:
            if (cell := as_text(part.get("archive")).strip()) not in self._archives:
                self._archives[cell] = self._find_archive(cell)
        except ConfigError as error:
            raise refuse(str(error)) from None
        used = {names[name] for name in part}
        texts = ((key.strip(), as_text(value)) for key, value in cells.items() if key not in used)
        tags = {storable(key): storable(text) for key, text in texts if key and text}
        self._rows[task_id] = pickle.dumps(
            (goal, url, answers, criteria, tags, self._archives[cell])
        )

    def _find_archive(self, cell: str) -> str | None:
        """Returns the address of a row's archive, which is given relative to the data set."""
        if not cell:
            return None
        check_name(cell := cell.replace("\\", "/"))
        if "://" in cell:
            return cell
        if "://" in self._choice.dataset:
            folder, mark, options = self._choice.dataset.partition("?")
            scheme, _, name = folder.partition("://")
            return (
                f"{scheme}://{posixpath.normpath(posixpath.join(name, '..', cell))}{mark}{options}"
            )
        folder = os.path.dirname(os.path.expanduser(self._choice.dataset))
        check_file(path := Path(folder, os.path.expanduser(cell)).resolve())
        return str(path)


def _answers(cell: Any) -> tuple[str, ...]:
    texts = map(as_text, cell if isinstance(cell, list) else [cell])
    return tuple(each for each in texts if each.strip())


def _web_address(text: str) -> str | None:
    """Many files give a bare domain."""
    if _HOST.fullmatch(text) and ("." in text or _LOCAL_HOST.match(text)):
        text = f"{'http' if _LOCAL_HOST.match(text) else 'https'}://{text}"
    try:
        parts = urlsplit(text)
        return (
            text
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            else None
        )
    except ValueError:
        return None
