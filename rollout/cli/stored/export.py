"""`rollout export`."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from rollout.backends.registry import find_backend
from rollout.config.imports import import_tree
from rollout.config.load import merge
from rollout.config.schema import RunConfig
from rollout.core.errors import ConfigError
from rollout.core.grouping import is_evaluation
from rollout.core.trajectory import Unit
from rollout.numeric import make_codec
from rollout.offline.exports import write_chat, write_tokens, write_trajectories
from rollout.offline.where import labels_of, selection_of
from rollout.store.damage import check_whole
from rollout.store.files.location import Location
from rollout.store.reader import Row, RunReader


def export_command(
    run: str,
    form: str,
    to: Path | None,
    successes_only: bool,
    settings: Sequence[str],
    where: Sequence[str] = (),
    evaluations: bool = False,
    by: Unit = "sequence",
) -> int:
    if by != "sequence" and form != "trajectories":
        raise ConfigError("--by is for --format trajectories. The others have a line for a step.")
    check_whole(reader := RunReader(Location(run)))
    if to is None and not reader.location.is_local:
        raise ConfigError("name a local folder for the export with --to.")
    folder = to or Path(reader.location.of(f"export/{form}"))
    if to and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ConfigError(f"--to: {folder} is not empty. Choose a new folder.")
    has_advantages = form in ("tokens", "trajectories")
    if not has_advantages:
        _load_backends(reader)
    selection, offered, held_out = selection_of(where, [reader]), 0, 0

    def trajectories() -> Iterator[tuple[Row, list[Row]]]:
        nonlocal offered, held_out
        # Only a trainer that uses advantages can learn from those that broke their environment.
        broken = reader.broken_trajectories() if has_advantages else ()
        for row, steps in itertools.chain(reader.trajectories(), broken):
            if (successes_only and not row["success"]) or not selection.selects(labels_of(row)):
                continue
            if is_evaluation(row["tags"]) and not evaluations:
                held_out += 1
            else:
                offered += 1
                yield row, steps

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Beside it, then renamed, so that nobody trains on half an export.
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as scratch:
            fresh = Path(scratch, "data")
            fresh.mkdir()
            written, why_not = _write(form, reader, trajectories(), fresh, settings, by)
            if not written:
                cause = (
                    why_not
                    if offered
                    else f"it has no {'successful' if successes_only else 'scored'} episode"
                )
                if where and not offered:
                    cause += " that --where chooses"
                if held_out and not offered:
                    cause += ", but for evaluations. To export those, add --evaluations"
                raise ConfigError(f"nothing to export from {run}: {cause}.")
            replaced = to is None and folder.exists()
            names = os.listdir(fresh)
            shutil.rmtree(folder, ignore_errors=True)
            os.rename(fresh, folder)
    except OSError as error:
        raise ConfigError(f"{folder} cannot be written: {error}") from None
    print(f"{written} episodes written to {folder if form == 'rllib' else folder / names[0]}")
    if replaced:
        print("That replaces the last export. To keep one, name a folder with --to.")
    if offered > written:
        print(f"{offered - written} left out: {why_not}.")
    if held_out:
        print(f"{held_out} left out as evaluations. To export those too, add --evaluations.")
    return 0


def _load_backends(reader: RunReader) -> None:
    """The run's modules are imported only if it used a back end that they register."""
    for name in {row["backend"] for row in reader.episodes(["backend"])}:
        try:
            find_backend(name)
        except ConfigError:
            for module in reader.config.imports:
                import_tree(module)


def _write(
    form: str,
    reader: RunReader,
    trajectories: Iterator[tuple[Row, list[Row]]],
    folder: Path,
    settings: Sequence[str],
    by: Unit,
) -> tuple[int, str]:
    """The number of episodes written, and why any other was not."""
    if form != "rllib":
        if settings:
            raise ConfigError(f"'{settings[0]}': only --format rllib takes settings.")
        if form == "chat":
            return write_chat(reader, trajectories, folder), "every action in them failed"
        if form == "trajectories":
            why_not = (
                "no scored episode has a model call with the token ids of its prompt and reply"
            )
            return write_trajectories(reader, trajectories, folder, by), why_not
        return write_tokens(reader, trajectories, folder), "no model was called in them"
    from rollout.rllib.offline import write_episodes

    config = merge([{"numeric": reader.config.numeric.model_dump()}, *settings]).resolve(RunConfig)
    codec = make_codec(config.numeric)
    if codec.needs not in reader.config.observation:
        raise ConfigError(
            f"numeric.form={config.numeric.form} needs {codec.needs}, which the run lacks."
        )
    return write_episodes(trajectories, codec, folder), "an action has no index in the numeric form"
