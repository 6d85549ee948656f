"""Decides each setting of a browser episode. Where both speak, the config overrules the task."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from rollout.archives.index import Archive, open_archive
from rollout.backends.base import EpisodeSettings
from rollout.backends.browser import emulation
from rollout.backends.browser.network.recording import recordings_to_replay
from rollout.config.schema import BrowserConfig, Frames
from rollout.core.errors import ConfigError

_EMULATED = {"screen", "user_agent", "is_mobile", "has_touch"}
#: A proxy that cannot be reached stops what is never paused for us, such as a preconnect.
_OFFLINE = {"proxy": {"server": "http://127.0.0.1:0"}, "service_workers": "block"}


@dataclass(frozen=True)
class ContextSettings:
    """What a context is made with. It serves another episode only if that one's are equal."""

    #: The arguments of Playwright's `new_context`.
    options: Mapping[str, Any]
    #: The folder of each static site, by host.
    static_sites: Mapping[str, str | Path]
    #: The device scale of the first tab, which is 1 if no picture is taken.
    scale: float


@dataclass(frozen=True)
class BrowserSettings(EpisodeSettings):
    """The fields that have no comment are attributes of `AbstractBrowserTask`."""

    context: ContextSettings
    #: Why the context cannot serve another episode, if that is known from the start.
    single_use: str | None
    #: The HAR files that stand in for the network. There are none if the network is live.
    recordings: tuple[Path, ...]
    #: No request leaves the browser.
    is_offline: bool
    archive: Archive | None
    page_date: datetime | None
    timeout: float
    scale_factor: float
    marking: str
    #: The pages stop drawing while the agent thinks.
    rests: bool
    allowed_hosts: tuple[str, ...]
    reusable_page: bool
    setup_needs_time: bool
    forkable: bool


def resolve(
    defaults: EpisodeSettings,
    config: BrowserConfig,
    task_id: str,
    task: Any,
    kinds: Collection[str],
    devices: Mapping[str, Any],
) -> BrowserSettings:
    """Reads the task's attributes. Most may be missing, since a task needs no base class."""
    default_zone = "UTC" if config.clock == "virtual" else None  # the same on every node
    path = getattr(task, "archive", None)
    archive = open_archive(path) if isinstance(path, Path) else None
    device = emulation.device_of(emulation.asked_for(config, task), devices)
    viewport = config.viewport or device.viewport
    is_offline = bool(archive) or getattr(task, "offline", False) is True
    options = {
        "viewport": viewport.model_dump() if viewport else task.viewport,
        **device.model_dump(include=_EMULATED, exclude_defaults=True),
        "locale": config.locale or getattr(task, "locale", None),
        "timezone_id": config.timezone_id or getattr(task, "timezone_id", None) or default_zone,
        **config.pw_context_kwargs,
        **(_OFFLINE if is_offline else {}),
    }
    scale_factor = getattr(task, "scale_factor", 1.0) * device.device_scale_factor
    is_pictured = "screenshot" in kinds or "set_of_marks" in kinds
    scale = scale_factor * config.screenshot_scale if is_pictured else 1.0
    hosts = getattr(task, "allowed_hosts", ())
    reusable_page = getattr(task, "reusable_page", False) and not archive
    recordings = () if archive else recordings_to_replay(config, task_id)
    captures = config.record_archive, config.record_video_dir, config.record_trace_dir
    is_captured = config.network == "record" or any(captures)
    reasons = {
        "browser.reuse_pages is false": not config.reuse_pages,
        "an agent may drive the browser itself": config.cdp,
        "the episode is recorded": is_captured or any(key.startswith("record_") for key in options),
        "contexts start from a storage_state": options.get("storage_state"),
        "the network is replayed": recordings and not reusable_page,
    }
    return BrowserSettings(
        platform=defaults.platform,
        action_set=defaults.action_set,
        context=ContextSettings(options, dict(getattr(task, "static_sites", {})), scale),
        single_use=next((reason for reason, holds in reasons.items() if holds), None),
        recordings=recordings,
        archive=archive,
        is_offline=is_offline or bool(recordings),
        page_date=_page_date(task) or (archive.date if archive else None),
        timeout=getattr(task, "timeout", 5000) if config.timeout is None else config.timeout,
        scale_factor=scale_factor,
        marking=getattr(task, "marking", "full") if config.marking == "auto" else config.marking,
        rests=_rests(config, task),
        allowed_hosts=(hosts,) if isinstance(hosts, str) else tuple(hosts or ()),
        reusable_page=reusable_page,
        setup_needs_time=getattr(task, "setup_needs_time", True),
        forkable=getattr(task, "forkable", False),
    )


def check_unchanged(settings: BrowserSettings, task: Any) -> None:
    """Refuses an archive that was named too late, since the episode would be on the live site."""
    named = getattr(task, "archive", None)
    if named and isinstance(named, str | Path) and not settings.archive:
        raise ConfigError(f"{type(task).__name__} sets `archive` in setup. Set it in __init__.")


def _page_date(task: Any) -> datetime | None:
    date = getattr(task, "page_date", None)
    if not isinstance(date, datetime | None):
        raise ConfigError(f"{type(task).__name__}.page_date is {date!r:.80}. Give it a datetime.")
    return date and date.replace(tzinfo=date.tzinfo or UTC)


def _rests(config: BrowserConfig, task: Any) -> bool:
    if (asked := getattr(task, "frames", "auto")) not in get_args(Frames):
        choices = ", ".join(map(repr, get_args(Frames)))
        raise ConfigError(f"{type(task).__name__}.frames is {asked!r:.80}. Use one of {choices}.")
    if (frames := asked if config.frames == "auto" else config.frames) != "auto":
        return frames == "on_demand"
    is_filmed = config.record_video_dir or "record_video_dir" in config.pw_context_kwargs
    is_headless = config.pw_chromium_kwargs.get("headless", config.headless)
    return is_headless and not (is_filmed or config.record_trace_dir)
