"""`--where`, which chooses among a run's episodes."""

from collections import defaultdict
from collections.abc import Sequence

from rollout.config.choices import Selection, column_key
from rollout.core.errors import ConfigError, suggest
from rollout.core.text import as_text
from rollout.store.reader import Row, RunReader

#: The columns of `episodes` that can be named as a tag can. A tag of the same name wins.
COLUMNS = ("task_id", "seed", "policy_version", "backend", "status", "stop_reason", "success")


def labels_of(row: Row) -> dict[str, str]:
    """Returns an episode's tags and columns as text, by the names that `column_key` gives."""
    both = [*((name, as_text(row[name])) for name in COLUMNS), *dict(row["tags"] or ()).items()]
    return {column_key(name): value for name, value in both}


def selection_of(conditions: Sequence[str], readers: Sequence[RunReader]) -> Selection:
    """Each condition is KEY=VALUE. Those with the same key are alternatives."""
    where = defaultdict(list)
    for condition in conditions:
        key, found, value = condition.partition("=")
        if not found:
            raise ConfigError(f"--where {condition!r:.80}: write KEY=VALUE, such as split=train.")
        where[column_key(key)].append(value)
    check_names("--where", [each.partition("=")[0] for each in conditions], readers)
    return Selection(where=where)


def check_names(option: str, names: Sequence[str], readers: Sequence[RunReader]) -> None:
    """A name that no episode has is a slip, and would choose nothing."""
    rows = (row for reader in readers for row in reader.episodes(["tags"])) if names else ()
    known = {*COLUMNS, *(name for row in rows for name, _ in row["tags"] or ())}
    for name in names:
        if column_key(name) not in map(column_key, known):
            hint = suggest(name, sorted(known))
            raise ConfigError(f"{option}: no episode has a tag or a column '{name:.80}'. {hint}")
