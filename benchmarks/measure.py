"""CPU time and memory of a whole process tree. Runs in the peer's venv too."""

import contextlib
import ctypes

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans():
    """Keep Chromium's orphaned helpers in our tree, or their CPU time would go uncounted."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _sum_over_tree(read, root):
    root = root or psutil.Process()
    total = 0.0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += read(process)
    return total


def cpu_seconds(root=None):
    """User and system time, of the living and of those that they have reaped."""
    return _sum_over_tree(lambda process: sum(process.cpu_times()[:4]), root)


def pss_megabytes(root=None):
    return _sum_over_tree(lambda process: process.memory_full_info().pss / 2**20, root)
