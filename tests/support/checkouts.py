"""Small checkouts with the layout and interface of suites that CI cannot fetch."""

import re
from pathlib import Path


def write_checkout(folder, name):
    """`tests/data/checkouts/NAME.txt` has each file after a line `--- path`."""
    text = (Path(__file__).parents[1] / f"data/checkouts/{name}.txt").read_text()
    parts = re.split(r"^--- (.+)\n", text, flags=re.MULTILINE)[1:]
    for path, content in zip(parts[::2], parts[1::2], strict=True):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content)
    return folder
