"""Reads a run folder."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

from rollout.config.schema import FORMAT_VERSION, RunConfig
from rollout.config.validation import dotted, validate
from rollout.errors import ConfigError
from rollout.store.location import Location

Row = dict[str, Any]
CONFIG = "config.yaml"


class RunReader:
    """A part of `episodes` has its steps in the part of `steps` with the same name."""

    def __init__(self, location: Location) -> None:
        self.location = location
        try:
            text = location.read(CONFIG)
            stored = yaml.safe_load(text or "")
        except (OSError, yaml.YAMLError) as error:
            raise ConfigError(f"{location.label}/{CONFIG} cannot be read: {error}") from None
        if not isinstance(stored, dict) or not isinstance(stored.get("format_version"), int):
            raise ConfigError(
                f"{location.label} is not a run folder: no run wrote a {CONFIG} there. "
                "A sweep's runs are its subfolders, and a training's is evaluation/."
            )
        if stored["format_version"] > FORMAT_VERSION:
            raise ConfigError(
                f"{location.label} has format {stored['format_version']}, and this release reads "
                f"up to {FORMAT_VERSION}. Upgrade gui-rollout."
            )
        self.config = validate(
            RunConfig, stored, lambda key: f"{location.label}/{CONFIG}: {dotted(key)}"
        )

    def parts(self, data_set: str = "episodes") -> list[str]:
        return [name for name in self.location.names(data_set) if name.endswith(".parquet")]

    def table(self, data_set: str, part: str, columns: Sequence[str] | None = None) -> pa.Table:
        path = self.location.of(f"{data_set}/{part}")
        try:
            with pq.ParquetFile(path, filesystem=self.location.filesystem) as file:
                return file.read(columns, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise ConfigError(
                f"{self.location.label}/{data_set}/{part} cannot be read: {error}. Delete "
                f"episodes/{part} and run again to play its episodes anew."
            ) from None

    def episodes(self, columns: Sequence[str] | None = None) -> Iterator[Row]:
        for part in self.parts():
            yield from self.table("episodes", part, columns).to_pylist()

    def steps(
        self, part: str, episode_ids: Collection[str], columns: Sequence[str] | None = None
    ) -> dict[str, list[Row]]:
        table = self.table("steps", part, columns and ["episode_id", *columns])
        wanted = table.filter(pc.is_in(table["episode_id"], pa.array(episode_ids, pa.string())))
        steps = defaultdict(list)
        for step in wanted.to_pylist(maps_as_pydicts="strict"):
            steps[step["episode_id"]].append(step)
        return steps

    def trajectories(
        self, episode_ids: Collection[str] | None = None
    ) -> Iterator[tuple[Row, list[Row]]]:
        """Each scored episode with its steps, of which the last holds the final observation."""
        for part in self.parts():
            rows = {
                row["episode_id"]: row
                for row in self.table("episodes", part).to_pylist()
                if row["status"] != "failed"
                and (episode_ids is None or row["episode_id"] in episode_ids)
            }
            steps = self.steps(part, list(rows)) if rows else {}
            for episode_id, row in rows.items():
                yield row, steps[episode_id]
