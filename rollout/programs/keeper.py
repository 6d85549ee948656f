"""Runs a command, and leaves none of its descendants behind, even those that have detached.

It ends the command when its own standard input closes, so also when its caller is killed. It
runs as a program of its own, with the standard library alone: `keeper.py FOLDER COMMAND...`.
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import time

#: As a shell reports a command that it cannot find.
NOT_FOUND = 127
_PR_SET_CHILD_SUBREAPER = 36
_POLL_S, _GRACE_S = 0.05, 1.0


def _keep(command: list[str]) -> int:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans become our children
    try:
        program = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(error, file=sys.stderr)
        return NOT_FOUND
    while program.poll() is None and not select.select([sys.stdin], [], [], _POLL_S)[0]:
        pass
    if program.poll() is None:
        os.killpg(program.pid, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            program.wait(_GRACE_S)
    code = -signal.SIGKILL if program.returncode is None else program.returncode
    with contextlib.suppress(ChildProcessError):  # none is left
        while True:
            for pid in _children():  # until it is reaped, a child's id is given to no other
                with contextlib.suppress(PermissionError):
                    os.kill(pid, signal.SIGKILL)
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.005)
    return _as_shells_do(code)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
            if file.read().rpartition(b")")[2].split()[1:2] == [b"%d" % os.getpid()]:
                found.append(int(name))
    return found


def _as_shells_do(code: int) -> int:
    return 128 - code if code < 0 else code


if __name__ == "__main__":
    # The work is a grandchild's, since Ray kills the children of an actor that it ends.
    if os.fork():
        sys.exit(_as_shells_do(os.waitstatus_to_exitcode(os.wait()[1])))
    status = _keep(sys.argv[2:])
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    sys.exit(status)
