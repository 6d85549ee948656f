"""What real adbd does only by chance, or never, is played by a scripted peer."""

import socket
import struct
import threading

import pytest
from adb_shell.adb_message import AdbMessage, unpack
from adb_shell.auth.keygen import keygen
from adb_shell.auth.sign_pythonrsa import PythonRSASigner

from rollout import ConfigError
from rollout.backends.android.connection import AdbConnection, PushRefused

REASON = "couldn't create /café"
REFUSAL = b"FAIL" + struct.pack("<I", len(REASON.encode())) + REASON.encode()


def test_a_device_that_asks_for_a_key_gets_a_signature(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    key, token = str(tmp_path / ".android/adbkey"), b"t" * 20
    (tmp_path / ".android").mkdir()

    def challenge(server):
        for _ in range(2):
            with server.accept()[0] as client, client.makefile("rb") as incoming:
                incoming.read(unpack(incoming.read(24))[3])
                client.sendall(AdbMessage(b"AUTH", 1, 0, token).pack() + token)
                header = incoming.read(24)
                if header and incoming.read(unpack(header)[3]) == PythonRSASigner.FromRSAKeyPath(
                    key
                ).Sign(token):
                    client.sendall(AdbMessage(b"CNXN", 1, 4096).pack())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=challenge, args=(server,), daemon=True).start()
        connection = AdbConnection(*server.getsockname(), [])
        with pytest.raises(ConfigError, match=r"android\.adb_keys"):
            connection.open(5)
        keygen(key)  # as an emulator does after its launch
        connection.open(5)
        assert connection._adb.available


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("acknowledged_after", [0, 1, 2])
@pytest.mark.parametrize("cut", [2, 8, 12, len(REFUSAL) - 1])
def test_a_refusal_is_read_whole_however_its_packets_fall(cut, acknowledged_after, size):
    def refuse(server):
        with server.accept()[0] as client, client.makefile("rb") as incoming:

            def receive():
                _, sender, _, length, _ = unpack(incoming.read(24))
                incoming.read(length)
                return sender

            receive()
            client.sendall(AdbMessage(b"CNXN", 1, 4096).pack())
            stream = receive()
            client.sendall(AdbMessage(b"OKAY", 1, stream).pack())
            receive()
            packets = [(b"WRTE", REFUSAL[:cut]), (b"WRTE", REFUSAL[cut:])]
            packets.insert(acknowledged_after, (b"OKAY", b""))
            for command, data in packets:
                client.sendall(AdbMessage(command, 1, stream, data).pack() + data)
            incoming.read()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=refuse, args=(server,), daemon=True).start()
        connection = AdbConnection(*server.getsockname(), [])
        connection.open(5)
        with pytest.raises(PushRefused, match=f"^{REASON}$"):
            connection.push(bytes(size), "/café", 5)
