"""`rollout replay`."""

import contextlib
import io
import os
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from rollout.cli.display import printable
from rollout.cli.run import play, print_by_task
from rollout.core.errors import ConfigError
from rollout.core.types import Episode
from rollout.offline.replay import ReplayOpenRun, replay_plan
from rollout.store.damage import check_whole
from rollout.store.files.location import Location
from rollout.store.reader import RunReader

_SHOWN_IN_FULL, _NAMED = 5, 200
_FRAME_MS, _MARK = 1000, 4


def replay_command(
    run: str, arguments: Sequence[str], video: Path | None, trace: Path | None, pause_s: float
) -> int:
    check_whole(reader := RunReader(Location(run)))
    settings: list[object] = [each for each in arguments if _is_setting(each)]
    episode_ids = {each for each in arguments if not _is_setting(each)}
    if trace:
        settings.append({"browser": {"record_trace_dir": _made(trace)}})
    if video:
        settings.append({"observation": sorted({*reader.config.observation, "screenshot"})})
        _made(video)
    plan = replay_plan(reader, settings)
    differing = rescored = 0

    def watch(episode: Episode, in_pages: str | None, in_score: str | None) -> None:
        nonlocal differing, rescored
        if video:
            _write_gif(episode, video / f"{episode.episode_id}.gif")
        differing += bool(in_pages)
        rescored += bool(in_score and not in_pages)
        if (how := in_pages or in_score) and differing + rescored <= _NAMED:
            lines = how.split("\n")[: None if differing + rescored <= _SHOWN_IN_FULL else 1]
            name = f"{episode.episode_id} ({episode.task_id} seed {episode.seed})"
            print(f"{name}, " + "\n    ".join(map(printable, lines)), flush=True)

    with contextlib.closing(ReplayOpenRun(plan, reader, episode_ids, pause_s, watch)) as open_run:
        status, seconds = play([open_run])
    totals = open_run.tally.overall
    if open_run.writer:
        print_by_task(open_run.tally, {}, seconds)
        print(f"Stored in {open_run.writer.location.label}")
    for cause, count in open_run.tally.causes.items():
        if not cause.startswith("replay:"):
            print(f"{count} could not be replayed: {printable(cause):.500}")
    if (
        reader.config.browser.network == "record"
        and totals.failed
        and plan.config.browser.network == "live"
    ):
        print("That was against the live site. browser.network=replay uses the run's recording.")
    print(f"{totals.scored - rescored} of {open_run.requested} episodes agree.")
    if rescored:
        kept = "is stored" if open_run.writer else "is stored if you add output=FOLDER"
        print(f"{rescored} saw the same pages and got a new verdict, which {kept}.")
    for backend in plan.backends.values() if differing else ():
        if hint := backend.repeatability_hint(reader.config):
            print(hint)
    return status or int(bool(rescored and not open_run.writer))


def _is_setting(argument: str) -> bool:
    return "=" in argument or argument.endswith((".yaml", ".yml")) or os.path.isfile(argument)


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"{folder} cannot be made a folder: {error}") from None
    return folder.resolve()


def _write_gif(episode: Episode, path: Path) -> None:
    """A second for each step, with a frame around what was acted on."""
    frames = []
    for step in (*episode.steps, episode.final):
        if step and step.screenshot:
            frame = Image.open(io.BytesIO(step.screenshot)).convert("RGB")
            if step.target_box:
                x, y, width, height = step.target_box
                box = (x - _MARK, y - _MARK, x + width + _MARK, y + height + _MARK)
                ImageDraw.Draw(frame).rectangle(box, outline="#e5484d", width=3)
            frames.append(frame)
    if frames:
        frames[0].save(path, save_all=True, append_images=frames[1:], duration=_FRAME_MS, loop=0)
