"""`rollout doctor`: tries what this node needs, and says how to mend what fails."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

from rollout.browser.executable import find_chromium
from rollout.cli.display import printable
from rollout.config.load import merge
from rollout.config.schema import RunConfig
from rollout.errors import ConfigError, EpisodeFailure
from rollout.factory import make_env
from rollout.miniwob.pages import html_folder
from rollout.registry import find

_EXTRAS = {
    "android": ("adb-shell", "android-env"),
    "rllib": ("torch", "msgpack-numpy"),
    "llm": ("openai",),
}


def doctor_command(settings: Sequence[str]) -> int:
    """Exits with 1 if browser episodes cannot run."""
    config = merge(settings).resolve(RunConfig)
    versions = ", ".join(
        f"{name} {metadata.version(name)}" for name in ("gui-rollout", "ray", "playwright")
    )
    print(f"{versions}; {os.cpu_count()} cores")
    browser = config.browser
    healthy = (
        check(
            "Chromium",
            lambda: find_chromium(browser.executable, browser.headless) or "Playwright's own",
        )
        and check("MiniWoB++ pages", lambda: os.environ.get("MINIWOB_URL") or str(html_folder()))
        and check("browser episode", lambda: _try_browser(config))
    )
    for extra in _EXTRAS:
        check(f"extra '{extra}'", lambda extra=extra: _find_extra(extra), optional=True)  # type: ignore[misc]
    return int(not healthy)


def check(name: str, attempt: Callable[[], str], optional: bool = False) -> bool:
    try:
        mark, detail = "ok", attempt()
    except (ConfigError, EpisodeFailure) as error:
        mark, detail = "--" if optional else "FAIL", str(error)
    print(f"{mark:<5}{name:<20}{printable(detail)}", flush=True)
    return mark == "ok"


def _try_browser(config: RunConfig) -> str:
    started = time.monotonic()
    env: Any = make_env(find("miniwob.click-test")[0], browser=config.browser)
    with contextlib.closing(env):
        env.reset(seed=0)
        bid = env.page.get_by_role("button").get_attribute("bid")
        if env.step(f"click({bid!r})")[1] != 1:
            raise ConfigError("a click on MiniWoB's test button earned nothing.")
        return (
            f"Chromium {env.context.browser.version}, {time.monotonic() - started:.1f} s from cold"
        )


def _find_extra(extra: str) -> str:
    try:
        return ", ".join(f"{name} {metadata.version(name)}" for name in _EXTRAS[extra])
    except metadata.PackageNotFoundError:
        raise ConfigError(f"not installed: pip install '.[{extra}]' in the checkout") from None
