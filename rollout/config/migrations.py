"""Brings a config that an earlier release stored, in a run folder or a checkpoint, up to date.

A change that renames or deletes a key, or gives an old run's default a new meaning, adds its step
to `migrated`. Nothing else in the package knows the earlier keys.
"""

import copy
from typing import Any

#: The version of run folders, which their stored configs carry as `format_version`.
FORMAT_VERSION = 3


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Returns the same settings under today's keys. One that no release stored is left as it is."""
    version = stored.get("format_version")
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        return stored
    config = copy.deepcopy(stored) | {"format_version": FORMAT_VERSION}
    if isinstance(browser := config.get("browser"), dict):
        if version == 1:
            browser.setdefault("marking", "basic")  # its stored bids mean that
        browser.pop("pointer", None)
    policy = config.get("policy")
    if version < 3 and isinstance(policy, dict) and policy.get("api_key_env") == "OPENAI_API_KEY":
        del policy["api_key_env"]  # the default, which now follows the protocol
    return config
