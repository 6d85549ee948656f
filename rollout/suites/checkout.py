"""The option `checkout` of the suites that are played from a folder which the user has cloned."""

from pathlib import Path
from typing import Any

from rollout.core.errors import ConfigError


def checkout_of(given: Any, project: str, holds: str) -> Path:
    """`holds` is a folder that every checkout of the project has."""
    mend = f"Name a checkout of {project}: the folder that holds {holds}/."
    if not given or not isinstance(given, str | Path):
        raise ConfigError(f"options.checkout: this key is required. {mend}")
    if not ((root := Path(given).expanduser().resolve()) / holds).is_dir():
        raise ConfigError(f"options.checkout: there is no {root / holds}. {mend}")
    return root
