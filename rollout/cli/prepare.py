"""`rollout prepare`."""

from collections.abc import Sequence
from pathlib import Path

from rollout.config.load import merge
from rollout.config.schema import RunConfig
from rollout.core.errors import ConfigError, locate
from rollout.suites.checkout import checkout_of


def prepare_command(suite: str, checkout: Path, settings: Sequence[str]) -> None:
    if suite == "mobilegym":
        _build_phone(checkout, settings)
    else:
        _set_up_device(checkout, settings)


def _set_up_device(checkout: Path, settings: Sequence[str]) -> None:
    from rollout.suites.android_world.apps import set_up_apps
    from rollout.suites.android_world.harness import harness_of

    config = merge(settings).resolve(RunConfig)
    harness_of(root := checkout_of(checkout, "AndroidWorld", "android_world/task_evals"))
    from rollout.backends.android.backend import AndroidBackend

    print("Installing AndroidWorld's apps. Its own code downloads them from Google's storage.")
    try:
        with AndroidBackend(config.android, config.limits).changing_for_good() as device:
            set_up_apps(device, root)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"the apps could not be set up: {locate(error)}") from error
    print("The device has every app, and a snapshot of its data.")


def _build_phone(checkout: Path, settings: Sequence[str]) -> None:
    from rollout.suites.mobilegym.build import apps_without_data, build

    if settings:
        raise ConfigError(f"'{settings[0]}': building MobileGym takes no settings.")
    print("MobileGym's app data and pictures are under CC BY-NC 4.0, for non-commercial use only.")
    build(root := checkout_of(checkout, "MobileGym", "bench_env"))
    print("The phone is built.")
    if lacking := apps_without_data(root):
        print(f"The data of {', '.join(sorted(lacking))} is missing, so their tasks are left out.")
