"""Tells whether a connection on loopback comes from a process of the server's own user."""

import contextlib
import ipaddress
import os
import struct
from pathlib import Path

import psutil

Address = tuple[str, int]
_TABLES = Path("/proc/net")


def is_own_user(client: Address, server: Address) -> bool:
    if not (_TABLES / "tcp").exists():
        return _is_in_own_process(client, server)
    # A table that changes while it is read can leave a row out.
    owners = (_owner(client, server) for _ in range(3))
    return next((each for each in owners if each is not None), None) == os.geteuid()


def _owner(client: Address, server: Address) -> int | None:
    """Finds the user of the client's socket in Linux's tables."""
    for table in ("tcp", "tcp6"):
        ends = f" {_as_listed(client, table)} {_as_listed(server, table)} "
        with contextlib.suppress(FileNotFoundError), open(_TABLES / table) as rows:
            for row in rows:
                if ends in row:
                    user, _, inode = row.split()[7:10]
                    if inode != "0":  # a socket that has been closed is listed as root's
                        return int(user)
    return None


def _as_listed(address: Address, table: str) -> str:
    packed = ipaddress.ip_address(address[0]).packed
    if table == "tcp6" and len(packed) == 4:
        packed = ipaddress.ip_address(f"::ffff:{address[0]}").packed
    words = "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed))
    return f"{words}:{address[1]:04X}"


def _is_in_own_process(client: Address, server: Address) -> bool:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.uids().effective == os.geteuid() and any(
                (each.laddr, each.raddr) == (client, server)
                for each in process.net_connections("tcp")
            ):
                return True
    return False
