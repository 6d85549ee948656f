"""What Playwright is asked to record of one episode: its traffic, a trace, a video."""

import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from playwright.sync_api import BrowserContext

from rollout.archives.matching import stable_body
from rollout.archives.wacz import add_to_wacz, check_target
from rollout.backends.browser.chromium.bodies import Bodies
from rollout.backends.browser.network.redaction import redact_har, redact_trace, redacted_log
from rollout.config.schema import BrowserConfig
from rollout.core.errors import ConfigError

_TRAFFIC, _TRACE = "traffic.har", "trace.zip"


class Captures:
    def __init__(self, config: BrowserConfig, task_id: str, seed: int) -> None:
        name = f"{seed}-{time.time_ns()}-{uuid.uuid4().hex[:4]}"
        self._video_dir = config.record_video_dir
        self._har = self._trace = self._archive = None
        if config.network == "record":
            self._har = _made(Path(config.har_dir, task_id), "har_dir") / f"{name}.har"
        if config.record_trace_dir:
            folder = _made(Path(config.record_trace_dir), "record_trace_dir")
            self._trace = folder / f"{task_id}-{name}.zip"
        if config.record_archive:
            target = Path(config.record_archive)
            check_target(archive := _made(target.parent, "record_archive") / target.name)
            self._archive = archive
        self.bodies = Bodies() if self._har or self._archive else None
        if self._har or self._trace or self._archive:
            # Playwright writes credentials in the clear, so its own files go in a private folder.
            self._scratch = tempfile.TemporaryDirectory(prefix="rollout-")

    def context_options(self, viewport: dict[str, int]) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if self._video_dir:
            folder = _made(Path(self._video_dir, "task_video"), "record_video_dir", mode=0o700)
            options.update(record_video_dir=folder, record_video_size=viewport)
        if self._har or self._archive:
            options.update(record_har_path=self._raw(_TRAFFIC), record_har_content="embed")
        return options

    def start(self, context: BrowserContext) -> None:
        if self._trace:
            context.tracing.start(screenshots=True, snapshots=True)

    def stop(self, context: BrowserContext) -> None:
        if self._trace:
            context.tracing.stop(path=self._raw(_TRACE))

    def keep(self) -> None:
        """Writes the recordings without their credentials. The context has to be closed first."""
        if self.bodies:
            self.bodies.complete(self._raw(_TRAFFIC))
        if self._har:
            self._write(self._har, _TRAFFIC, redact_har)
        if self._archive:
            add_to_wacz(self._archive, redacted_log(self._raw(_TRAFFIC), stable_body)["entries"])
        if self._trace:
            self._write(self._trace, _TRACE, redact_trace)
        if self._har or self._trace or self._archive:
            self._scratch.cleanup()

    def _raw(self, name: str) -> Path:
        return Path(self._scratch.name, name)

    def _write(self, path: Path, raw: str, redact: Callable[[Path, IO[bytes]], None]) -> None:
        """Writes a file that is private from its creation, and is named only once it is whole."""
        descriptor, partial = tempfile.mkstemp(".partial", dir=path.parent)
        with open(descriptor, "wb") as file:
            redact(self._raw(raw), file)
        Path(partial).rename(path)


def _made(folder: Path, key: str, mode: int = 0o777) -> Path:
    try:
        folder.expanduser().mkdir(mode, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"browser.{key}: {folder} cannot be made: {error}") from None
    return folder.expanduser().resolve()
