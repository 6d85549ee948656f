"""A step whose bulky fields stay in its file until someone asks for them."""

import bisect
import copy
import itertools
import weakref
from dataclasses import fields
from functools import lru_cache
from typing import Any

from rollout.store.calls import restored_calls
from rollout.store.parquet import Row
from rollout.store.staging import StepsFile
from rollout.types import Episode, ModelCall, Step

_BULKY = (
    "axtree_txt screenshot reward_info messages response prompt_token_ids response_token_ids "
    "logprobs policy_info model_calls task_info"
).split()
_FIELDS = [each.name for each in fields(Step)]
_calls: weakref.WeakKeyDictionary[StepsFile, list[list[ModelCall]]] = weakref.WeakKeyDictionary()


class _InFile:
    """Reads a field that the instance lacks."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, step: "StoredStep | None", owner: type) -> Any:
        if step is None or step._file is None:
            return None
        if self._name == "model_calls":
            value = _model_calls(step._file)[step.step]
        else:
            value = _value(step._file, self._name, step.step)
        if isinstance(value, list):  # its owner may change it
            vars(step)[self._name] = value
        return value


class StoredStep(Step):
    """Pickling it outside the engine gives a plain `Step`, which needs no file."""

    _file: StepsFile | None = None
    _counts: tuple[int, int] | None = None

    @classmethod
    def of(cls, step: Step, file: StepsFile) -> "StoredStep":
        light = cls.__new__(cls)
        vars(light).update({k: v for k, v in vars(step).items() if k not in _BULKY or not v})
        light._file, light._counts = file, step._token_counts()
        return light

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and _values(self) == _values(other)

    def __reduce_ex__(self, protocol: Any) -> Any:
        is_on_node = self._file is not None and self._file.location is None
        return super().__reduce_ex__(protocol) if is_on_node else (Step, _values(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> "StoredStep":
        twin = StoredStep.__new__(StoredStep)
        vars(twin).update(copy.deepcopy(vars(self), memo | {id(self._file): self._file}))
        return twin

    def _token_counts(self) -> tuple[int, int]:
        return self._counts or super()._token_counts()


for _name in _BULKY:
    setattr(StoredStep, _name, _InFile(_name))


def whole_file_of(episode: Episode) -> StepsFile | None:
    """The file that already holds its rows of `steps/`, if there is one."""
    file = episode.final._file if isinstance(episode.final, StoredStep) else None
    return file if file and file.is_whole else None


def _values(step: Step) -> tuple[Any, ...]:
    return tuple(getattr(step, name) for name in _FIELDS)


@lru_cache(len(_BULKY))
def _last_read(file: "weakref.ref[StepsFile]", column: str) -> dict[int, Any]:
    """By step. Callers mostly go through steps in order, and a row group has several."""
    return {}


def _value(file: StepsFile, column: str, step: int) -> Any:
    kept = _last_read(weakref.ref(file), column)
    if step not in (values := kept.copy()):
        with file.opened() as opened:
            groups = map(opened.metadata.row_group, range(opened.num_row_groups))
            ends = list(itertools.accumulate(group.num_rows for group in groups))
            table = opened.read_row_group(bisect.bisect_right(ends, step), ["step", column])
        values = dict(zip(table["step"].to_pylist(), table[column].to_pylist(), strict=True))
        kept.clear()
        kept.update(values)
    return values[step]


def _model_calls(file: StepsFile) -> list[list[ModelCall]]:
    """Those of all its steps, since a prompt shows pictures that earlier rows hold."""
    if file not in _calls:
        with file.opened() as opened:
            columns = ["model_calls", "messages", "screenshot"]
            tables = (opened.read_row_group(x, columns) for x in range(opened.num_row_groups))
            rows: list[Row] = [row for table in tables for row in table.to_pylist()]
        _calls[file] = list(restored_calls(rows))
    return _calls[file]
