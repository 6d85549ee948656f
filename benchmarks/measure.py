"""CPU time and memory of a whole process tree. Runs in the peer's venv too."""

import contextlib
import ctypes
import subprocess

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


def cpu_seconds_of(command):
    """Runs it. Sampled, since Ray does not reap its workers in a way that keeps their times."""
    earlier = set(psutil.Process().children(recursive=True))
    seen, process = {}, subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        for each in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                seen[each] = sum(each.cpu_times()[:2])
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
    assert process.returncode == 0
    return sum(seconds for each, seconds in seen.items() if each not in earlier)


def pss_megabytes(root=None):
    return _sum_over_tree(lambda process: process.memory_full_info().pss / 2**20, root)
