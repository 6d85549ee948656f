"""What Playwright is asked to record of one episode: its traffic, a trace, a video."""

import time
import uuid
from pathlib import Path
from typing import Any

from playwright.sync_api import BrowserContext

from rollout.config.schema import BrowserConfig
from rollout.errors import ConfigError


class Captures:
    def __init__(self, config: BrowserConfig, task_id: str, seed: int) -> None:
        name = f"{seed}-{time.time_ns()}-{uuid.uuid4().hex[:4]}"
        self._video_dir = config.record_video_dir
        self._har = self._trace = None
        if config.network == "record":
            # Under a name that is not read, until the file is whole.
            self._har = _made(Path(config.har_dir, task_id), "har_dir") / f"{name}.partial"
        if config.record_trace_dir:
            folder = _made(Path(config.record_trace_dir), "record_trace_dir")
            self._trace = folder / f"{task_id}-{name}.zip"
        #: Each of them needs a context to itself.
        self.any = bool(self._video_dir or self._har or self._trace)

    def context_options(self, viewport: dict[str, int]) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if self._video_dir:
            folder = Path(self._video_dir) / "task_video"
            options.update(record_video_dir=folder, record_video_size=viewport)
        if self._har:
            options.update(record_har_path=self._har, record_har_content="embed")
        return options

    def start(self, context: BrowserContext) -> None:
        if self._trace:
            context.tracing.start(screenshots=True, snapshots=True)

    def stop(self, context: BrowserContext) -> None:
        if self._trace:
            context.tracing.stop(path=self._trace)

    def keep(self) -> None:
        """Once the context is closed."""
        if self._har:
            self._har.rename(self._har.with_suffix(".har"))


def _made(folder: Path, key: str) -> Path:
    try:
        folder.expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"browser.{key}: {folder} cannot be made: {error}") from None
    return folder.expanduser().resolve()
