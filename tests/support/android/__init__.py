"""A stand-in SDK for tests. ROLLOUT_TEST_DEVICE=host:port points the device tests at a real one."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support import need
from tests.support.android.emulator import HERE

REAL_DEVICE = os.environ.get("ROLLOUT_TEST_DEVICE")
stand_in_only = pytest.mark.skipif(bool(REAL_DEVICE), reason="it reaches into the stand-in")


def install_sdk(folder):
    """Returns the environment that points at it."""
    program = folder / "sdk/emulator/emulator"
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{HERE}/emulator.py" "$@"\n')
    program.chmod(0o755)
    (folder / "avd/pixel.avd").mkdir(parents=True)
    (folder / "avd/pixel.avd/config.ini").write_text("hw.lcd.width=1080\n")
    (folder / "avd/pixel.avd/userdata-qemu.img").touch()
    (folder / "avd/pixel.ini").write_text(f"path={folder}/avd/pixel.avd\ntarget=android-33\n")
    (folder / "sdk/platform-tools").mkdir()
    return {"ANDROID_HOME": str(folder / "sdk"), "ANDROID_AVD_HOME": str(folder / "avd")}


def settings(**android):
    return {"devices": [REAL_DEVICE], **android} if REAL_DEVICE else android


def shared_files(kind):
    folder = Path(os.environ.get("ROLLOUT_ANDROID_FILES", "/nowhere")) / kind
    need(folder.is_dir(), "ROLLOUT_ANDROID_FILES does not name a folder of real files")
    return folder


def take_commands(device):
    """What the stand-in's commands have been called with since this was last asked."""
    return [
        json.loads(line)
        for line in device.shell("cat /data/commands; : > /data/commands").stdout.splitlines()
    ]
