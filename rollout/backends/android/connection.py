"""One adb connection, through adb-shell, with exit codes and deadlines."""

import contextlib
import io
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adb_shell import adb_message, constants, exceptions
from adb_shell.adb_device import AdbDevice, _AdbIOManager
from adb_shell.adb_message import AdbMessage
from adb_shell.auth.sign_pythonrsa import PythonRSASigner
from adb_shell.hidden_helpers import _AdbTransactionInfo
from adb_shell.transport.base_transport import BaseTransport

from rollout.core.errors import ConfigError, describe

_STDOUT, _STDERR, _EXIT = 1, 2, 3
_PACKET_HEADER = struct.Struct("<BI")
_ADB_ERRORS: tuple[type[Exception], ...] = tuple(
    each
    for each in vars(exceptions).values()
    if isinstance(each, type) and issubclass(each, Exception)
)


class ConnectionLost(Exception):
    """Whether the command ran cannot be known."""


class PushRefused(Exception):
    """The device is well, but the path is read-only or forbidden, or the disk is full."""


@dataclass(frozen=True)
class ShellResult:
    output: bytes
    stderr: str
    exit_code: int

    @property
    def stdout(self) -> str:
        return self.output.decode(errors="replace")


class _Transport(BaseTransport):  # type: ignore[misc]
    """Unlike adb-shell's: no Nagle delay, no `select` (which fails from descriptor 1024 on),
    no short writes, and one deadline for a whole exchange."""

    def __init__(self, host: str, port: int) -> None:
        self._address = (host, port)
        self._socket: socket.socket | None = None
        self.deadline = 0.0

    def connect(self, transport_timeout_s: float | None) -> None:
        self._socket = socket.create_connection(self._address, self._time_left())
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self) -> None:
        connected, self._socket = self._socket, None
        if connected:
            with contextlib.suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)
            connected.close()

    def bulk_read(self, numbytes: int, transport_timeout_s: float | None = None) -> bytearray:
        data = bytearray(numbytes)
        unfilled = memoryview(data)
        while unfilled:
            connected = self._armed()
            if hasattr(socket, "TCP_QUICKACK"):
                # adbd holds a packet's payload back until its header is acknowledged.
                connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            if not (count := connected.recv_into(unfilled)):
                raise ConnectionResetError("the device closed the connection")
            unfilled = unfilled[count:]
        return data

    def bulk_write(self, data: bytes, transport_timeout_s: float | None = None) -> int:
        self._armed().sendall(data)
        return len(data)

    def is_open(self) -> bool:
        if self._socket is None:
            return False
        try:
            self._socket.setblocking(False)
            return bool(self._socket.recv(1, socket.MSG_PEEK))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def _armed(self) -> socket.socket:
        if (connected := self._socket) is None:
            raise ConnectionAbortedError("the connection is closed")
        connected.settimeout(self._time_left())
        return connected

    def _time_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return left


class _PacketReader(_AdbIOManager):  # type: ignore[misc]
    def _read_packet_from_device(self, adb_info: Any) -> tuple[bytes, int, int, bytes]:
        # Without adb-shell's checksum in Python, which doubles a frame's time. TCP has its own.
        wire_id, arg0, arg1, length, _ = adb_message.unpack(
            self._transport.bulk_read(constants.MESSAGE_SIZE)
        )
        if wire_id not in constants.WIRE_TO_ID or length > constants.MAX_ADB_DATA:
            raise ConnectionError("it does not speak adb, or wants TLS pairing")
        return constants.WIRE_TO_ID[wire_id], arg0, arg1, bytes(self._transport.bulk_read(length))


class _Client(AdbDevice):  # type: ignore[misc]
    def _filesync_flush(self, adb_info: Any, filesync_info: Any) -> None:
        # adb-shell drops a refusal that comes in the middle of a push, and then waits for ever.
        data = filesync_info.send_buffer[: filesync_info.send_idx]
        message = AdbMessage(constants.WRTE, adb_info.local_id, adb_info.remote_id, data)
        self._io_manager.send(message, adb_info)
        filesync_info.send_idx, command = 0, None
        while command != constants.OKAY:
            command, said = self._read_until([constants.OKAY, constants.WRTE], adb_info)
            filesync_info.recv_buffer += said
            if filesync_info.recv_buffer.startswith(constants.FAIL):
                # adbd writes the header and the reason apart, so more packets may follow.
                _, _, reason = self._filesync_read([constants.FAIL], adb_info, filesync_info)
                raise exceptions.PushFailedError(reason)


class AdbConnection:
    def __init__(self, host: str, port: int, key_files: Sequence[str]) -> None:
        self._transport = _Transport(host, port)
        self._adb = _Client(self._transport, banner=b"gui-rollout")
        self._adb._io_manager = _PacketReader(self._transport)
        self._key_files = key_files
        load_keys(key_files)

    def open(self, timeout_s: float) -> None:
        with self._exchange(timeout_s):
            try:
                # Read anew, since an emulator makes a missing key only after its launch.
                keys = load_keys(self._key_files)
                self._adb.connect(keys, auth_timeout_s=timeout_s, read_timeout_s=timeout_s)
            except exceptions.DeviceAuthError:
                raise ConfigError(
                    "the device asks for an RSA key. Name one that it trusts in android.adb_keys, "
                    "or run `adb keygen ~/.android/adbkey`."
                ) from None

    def is_open(self) -> bool:
        return self._transport.is_open()

    def shell(self, command: str, timeout_s: float) -> ShellResult:
        with self._exchange(timeout_s):
            stream = self._adb._streaming_command(
                b"shell,v2,raw", command.encode(), None, timeout_s, None
            )
            return _split_streams(b"".join(stream))

    def push(self, content: bytes, path: str, timeout_s: float) -> None:
        """Raises PushRefused if the device will not write there."""
        with self._exchange(timeout_s):
            try:
                self._adb.push(io.BytesIO(content), path, 0o100644, read_timeout_s=timeout_s)
            except exceptions.PushFailedError as error:
                self.close()  # adb-shell leaves the stream open
                raise PushRefused(bytes(error.args[0]).decode(errors="replace")) from None

    def exchange(self, service: str, request: bytes, timeout_s: float) -> bytes:
        """Returns what a service such as `tcp:9008` answers, or nothing if there is none."""
        adb, received = self._adb, []
        with self._exchange(timeout_s):
            # adb-shell's own opening would wait out its time-out on a refusal.
            adb._local_id += 1
            stream = _AdbTransactionInfo(adb._local_id, None, None, timeout_s, None)

            def send(command: bytes, data: bytes = b"") -> None:
                message = AdbMessage(command, stream.local_id, stream.remote_id or 0, data)
                adb._io_manager.send(message, stream)

            send(constants.OPEN, service.encode() + b"\0")
            command, stream.remote_id, _, _ = adb._io_manager.read(
                [constants.OKAY, constants.CLSE], stream
            )
            while command != constants.CLSE:
                if command == constants.OKAY and request:
                    send(constants.WRTE, request[: adb.max_chunk_size])
                    request = request[adb.max_chunk_size :]
                command, data = adb._read_until(
                    [constants.OKAY, constants.WRTE, constants.CLSE], stream
                )
                received.append(data)
            if stream.remote_id:
                send(constants.CLSE)
        return b"".join(received)

    def close(self) -> None:
        """Ends the connection. Any thread may call it."""
        self._transport.close()

    @contextlib.contextmanager
    def _exchange(self, timeout_s: float) -> Iterator[None]:
        self._transport.deadline = time.monotonic() + timeout_s
        try:
            yield
        except Exception as error:
            if not isinstance(error, (OSError, *_ADB_ERRORS)):
                raise
            # The stream's state is unknown now. Closing also ends a command that is still running.
            self.close()
            if isinstance(error, TimeoutError | exceptions.AdbTimeoutError):
                raise TimeoutError(f"no answer in {timeout_s:g} s") from error
            raise ConnectionLost(describe(error)) from error


def _split_streams(packets: bytes) -> ShellResult:
    parts: dict[int, list[memoryview]] = {_STDOUT: [], _STDERR: [], _EXIT: []}
    view, at = memoryview(packets), 0
    while at + _PACKET_HEADER.size <= len(view):
        stream, length = _PACKET_HEADER.unpack_from(view, at)
        at += _PACKET_HEADER.size + length
        parts.setdefault(stream, []).append(view[at - length : at])
    output, errors, status = (b"".join(parts[each]) for each in (_STDOUT, _STDERR, _EXIT))
    if not status:
        raise ConnectionError("the command ended without an exit status")
    return ShellResult(output, errors.decode(errors="replace"), status[0])


def load_keys(files: Sequence[str]) -> list[Any]:
    default = Path.home() / ".android/adbkey"
    paths = [Path(each).expanduser() for each in files] or ([default] if default.exists() else [])
    keys = []
    for path in paths:
        try:
            public = Path(f"{path}.pub")
            keys.append(
                PythonRSASigner(public.read_text() if public.exists() else "", path.read_text())
            )
        except (OSError, ValueError) as error:
            raise ConfigError(f"android.adb_keys: {path} is not a usable key: {error}") from None
    return keys
