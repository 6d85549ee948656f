"""The apps that AndroidWorld's tasks need on a device."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rollout.core.errors import ConfigError
from rollout.suites.android_world.harness import harness_of

if TYPE_CHECKING:
    from rollout.backends.android.device import Device

#: Its tasks never restore this one.
_STATELESS = "clipper"


def set_up_apps(device: "Device", checkout: Path) -> None:
    """Installs each app, taps through its first screens, and saves its data as a snapshot."""
    harness = harness_of(checkout)
    from rollout.suites.android_world.env import env_on

    device.root()
    device.tree.begin_episode()
    harness.setup.setup_apps(env_on(device, harness))
    check_apps(device, checkout, (app.app_name for app in harness.setup._APPS))


def check_apps(device: "Device", checkout: Path, names: Iterable[str]) -> None:
    """Its tasks would only log a missing snapshot, and start from the last episode's data."""
    harness = harness_of(checkout)
    device.root()
    installed = device.read("pm list packages").replace("package:", "").split()
    folder = harness.device_constants.SNAPSHOT_DATA
    saved = device.shell(["ls", folder], check=False, repeatable=True).stdout.split()
    faults = []
    for name in filter(harness.setup.get_app_mapping, names):
        package = harness.adb_utils.get_adb_activity(name).partition("/")[0]
        if package not in installed:
            faults.append(f"{name} ({package}) is not installed")
        elif package not in saved and name != _STATELESS:
            faults.append(f"{name} has no snapshot in {folder}")
    if faults:
        raise ConfigError(
            f"the device is not set up for AndroidWorld: {'; '.join(faults)}. Run `rollout prepare "
            f"android-world {checkout}` with this run's android.avd or android.devices."
        )
