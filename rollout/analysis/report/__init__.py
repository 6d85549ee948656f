"""`report.html`: one file with a run's figures and a sample of its episodes."""

import base64
import hashlib
import json
import logging
from collections.abc import Collection
from importlib import resources

from rollout.analysis.report.figures import figures
from rollout.analysis.report.sample import sample_episodes
from rollout.errors import ConfigError
from rollout.store.reader import RunReader
from rollout.store.writer import RunWriter

logger = logging.getLogger("rollout")
_NAME = "report.html"


def write_report(reader: RunReader, episode_ids: Collection[str] = ()) -> str:
    """Gives where it is. The viewer has `episode_ids` for sure."""
    data = {**figures(reader), "episodes": sample_episodes(reader, episode_ids)}
    page, style, script = (
        (resources.files("rollout.analysis.report") / f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    parts = {
        "STYLE": style,
        "SCRIPT": script,
        "DIGEST": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Last, so that nothing in it is replaced; and with no "<", so that it ends no element.
        "DATA": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    for name, text in parts.items():
        page = page.replace(f"%{name}%", text, 1)
    try:
        reader.location.write(_NAME, page.encode())
    except OSError as error:
        raise ConfigError(f"{reader.location.label}/{_NAME} cannot be written: {error}") from None
    return f"{reader.location.label}/{_NAME}"


def try_to_write_report(writer: RunWriter | None) -> None:
    """At the end of a run, whose outcome a missing report must not hide."""
    try:
        if writer:
            write_report(writer.reader)
            writer.has_report = True
    except (ConfigError, OSError) as error:
        logger.warning("no report: %s", error)
