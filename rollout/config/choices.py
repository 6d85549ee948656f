"""The entries of a config's `tasks`: a registered task, a data set or a suite."""

import codecs
import hashlib
import heapq
import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Any, TypeVar

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    field_validator,
    model_validator,
)

from rollout.config.validation import StrictModel
from rollout.config.values import Count, Names
from rollout.core.text import as_text

_Item = TypeVar("_Item")
Text = Annotated[str, Field(coerce_numbers_to_str=True)]
Texts = Annotated[
    list[Annotated[str, BeforeValidator(as_text)]],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]


class TaskChoice(StrictModel):
    id: str
    kwargs: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, data: Any) -> Any:
        return {"id": data} if isinstance(data, str) else data

    @property
    def ids(self) -> list[str]:
        """As a data set has them."""
        return [self.id]


class Selection(StrictModel):
    """The keys that choose among a data set's rows or a suite's tasks."""

    where: dict[str, Texts] = {}
    sample: Count | None = None

    @cached_property
    def conditions(self) -> dict[str, set[str]]:
        return {column_key(key): set(map(folded, values)) for key, values in self.where.items()}

    def selects(self, tags: Mapping[str, str]) -> bool:
        held = {column_key(key): folded(value) for key, value in tags.items()}
        return all(held.get(key, "") in values for key, values in self.conditions.items())

    def sampled(self, items: Iterable[_Item], id_of: Callable[[_Item], str]) -> list[_Item]:
        """Those whose ids hash lowest, in their first order. So a larger sample holds a smaller."""
        if self.sample is None:
            return list(items)

        def rank(numbered: tuple[int, _Item]) -> bytes:
            return hashlib.blake2s(id_of(numbered[1]).encode(errors="replace")).digest()

        chosen = heapq.nsmallest(self.sample, enumerate(items), key=rank)
        return [item for _, item in sorted(chosen, key=lambda each: each[0])]


class Columns(StrictModel):
    """The column of the file for each part of a task, where it has another name."""

    id: Text | None = None
    goal: Text | None = None
    start_url: Text | None = None
    answer: Text | None = None
    criteria: Text | None = None
    archive: Text | None = None


class DatasetChoice(Selection):
    dataset: Annotated[str, Field(min_length=1)]
    columns: Columns = Field(default_factory=Columns)
    #: For the rows that have none.
    start_url: str | None = None
    prefix: Text = ""
    encoding: str | None = None

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"'{name}' is unknown. Excel on Windows uses cp1252.") from None


class SuiteChoice(Selection):
    suite: str
    split: Text | None = None
    only: Names | None = None
    options: dict[str, JsonValue] = {}


def folded(text: str) -> str:
    return text.strip().casefold()


def column_key(name: str) -> str:
    """`Start URL` and `startUrl` name the column `start_url`."""
    return re.sub(r"[\s_-]", "", name).casefold()


def _kind(data: Any) -> str:
    keys = data if isinstance(data, dict) else getattr(data, "__dict__", ())
    # The suffix keeps the tag out of an error's place, which lists what is a key of the entry.
    # A misspelt key counts too, so that the error can name the right one.
    near = (
        kind
        for kind in ("dataset", "suite")
        if get_close_matches(kind, map(str, keys), cutoff=0.75)
    )
    return next(near, "task") + " entry"


AnyChoice = Annotated[
    Annotated[TaskChoice, Tag("task entry")]
    | Annotated[DatasetChoice, Tag("dataset entry")]
    | Annotated[SuiteChoice, Tag("suite entry")],
    Discriminator(_kind),
]
