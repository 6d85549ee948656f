"""The server process: `main CACHE COPIES PORT`. It says where it listens in one line of JSON."""

import fcntl
import hashlib
import json
import os
import shutil
import signal
import sys
import threading
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

_BUILDING_CODE = ("build.py", "invent.py", "settings.py")


def main(cache: Path, copies: Path, port: int) -> None:
    if missing := [name for name in ("django", "oscar") if not find_spec(name)]:
        print(json.dumps({"missing": " and ".join(missing)}), flush=True)
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the owner to handle
    threading.Thread(target=_end_with_owner, args=(copies,), daemon=True).start()

    from tasks.oscar._site.settings import configure

    configure(copies)
    database = _first_database(cache)

    from tasks.oscar._site.web import listen

    server = listen(port)
    print(json.dumps({"port": server.server_port, "database": str(database)}), flush=True)
    server.serve_forever()


def _end_with_owner(copies: Path) -> None:
    """The pipe closes however the owner ends, even if it is killed."""
    while os.read(sys.stdin.fileno(), 1024):
        pass
    shutil.rmtree(copies, ignore_errors=True)
    os._exit(0)


def _first_database(cache: Path) -> Path:
    code = b"".join(Path(__file__).with_name(name).read_bytes() for name in _BUILDING_CODE)
    key = hashlib.sha256(code + version("django").encode()).hexdigest()[:16]
    path = cache / f"oscar-{version('django-oscar')}-{key}.sqlite3"
    if path.exists():
        return path
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "oscar.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():  # else another process built it meanwhile
            from tasks.oscar._site.build import build

            unfinished = path.with_suffix(".unfinished")
            build(unfinished)
            unfinished.rename(path)
    return path


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
