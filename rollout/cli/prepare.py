"""`rollout prepare`."""

from collections.abc import Sequence
from pathlib import Path

from rollout.core.errors import ConfigError
from rollout.suites.checkout import checkout_of


def prepare_command(suite: str, checkout: Path, settings: Sequence[str]) -> None:
    if suite == "mobilegym":
        _build_phone(checkout, settings)


def _build_phone(checkout: Path, settings: Sequence[str]) -> None:
    from rollout.suites.mobilegym.build import apps_without_data, build

    if settings:
        raise ConfigError(f"'{settings[0]}': building MobileGym takes no settings.")
    print("MobileGym's app data and pictures are under CC BY-NC 4.0, for non-commercial use only.")
    build(root := checkout_of(checkout, "MobileGym", "bench_env"))
    print("The phone is built.")
    if lacking := apps_without_data(root):
        print(f"The data of {', '.join(sorted(lacking))} is missing, so their tasks are left out.")
