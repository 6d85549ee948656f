"""Installs Chromium unless there is one, and fetches MiniWoB++'s pages."""

import os
import shutil
import subprocess
import sys

from rollout import ConfigError
from rollout.backends.browser.executable import find_chromium
from rollout.tasks.miniwob.pages import html_folder

PACKAGES = ["chromium-headless-shell", "fonts-liberation"]


def install_chromium() -> None:
    if shutil.which("apt-get") and os.geteuid() == 0:
        subprocess.run(["apt-get", "update", "-qq"], check=False)
        command = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *PACKAGES]
        if subprocess.run(command, check=False).returncode == 0:
            return
    playwright = [sys.executable, "-m", "playwright"]
    subprocess.run([*playwright, "install", "--with-deps", "--only-shell", "chromium"], check=True)


try:
    find_chromium()
except ConfigError:
    install_chromium()
try:
    if not os.environ.get("MINIWOB_URL"):
        html_folder()
except ConfigError as error:
    sys.exit(str(error))
