"""Our device layer beside adb-shell as shipped, the `adb` program and android_env, on one adbd.

It needs a network namespace that holds loopback alone. Android's commands are stand-ins.
"""

import os
import platform
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from adb_shell.adb_device import AdbDeviceTcp
from android_env.components import adb_call_parser, adb_controller, config_classes
from android_env.proto import adb_pb2

from rollout.backends.android.device import Device
from tests.support.android.emulator import TOOLS, start_adbd

PORT, SERVER_PORT = 6555, 6037
ADB = TOOLS / "usr/lib/android-sdk/platform-tools/adb"


def compare(name, peer_name, peer, ours, times):
    pairs = [[milliseconds(each) for each in (peer, ours)] for _ in range(times)]
    theirs, own = (median(each) for each in zip(*pairs, strict=True))
    print(f"{name:<22}{peer_name:<13}{theirs:>7.1f} ms   ours {own:>6.1f} ms   {theirs / own:.2f}x")


def milliseconds(job):
    started = time.perf_counter()
    job()
    return 1000 * (time.perf_counter() - started)


def main(folder):
    libraries = TOOLS / f"usr/lib/{platform.machine()}-linux-gnu"
    os.environ.update(HOME=folder, LD_LIBRARY_PATH=f"{libraries}:{libraries}/android")
    device, stock = Device("127.0.0.1", PORT, [], 30), AdbDeviceTcp("127.0.0.1", PORT)
    assert device.try_to_connect() is None and stock.connect()

    def their_trip():
        # Its own `shell` asks for a terminal, which this adbd cannot make.
        assert "there" in stock._service(b"shell,v2,raw", b"echo there")

    def our_trip():
        assert "there" in device.shell("echo there").stdout

    compare("a round trip", "adb-shell", their_trip, our_trip, 50)

    address = f"127.0.0.1:{PORT}"
    adb = [ADB, "-P", str(SERVER_PORT)]
    server = subprocess.Popen([*adb, "nodaemon", "server"], stderr=subprocess.DEVNULL)
    try:
        time.sleep(1)
        subprocess.run([*adb, "connect", address], check=True, capture_output=True)

        def frame():
            command = [*adb, "-s", address, "shell", "screencap"]
            done = subprocess.run(command, capture_output=True)
            assert len(done.stdout) > 10**7, done

        compare("a 1080x2400 frame", "adb", frame, device.screenshot, 20)
        config = config_classes.AdbControllerConfig(
            adb_path=str(ADB), adb_server_port=SERVER_PORT, device_name=address
        )
        parser = adb_call_parser.AdbCallParser(adb_controller.AdbController(config))
        requests = [
            adb_pb2.AdbRequest(tap={"x": 5, "y": 5}),
            adb_pb2.AdbRequest(generic={"args": ["shell", "screencap"]}),
        ]

        def their_step():
            assert all(parser.parse(each).status == adb_pb2.AdbResponse.OK for each in requests)

        def our_step():
            device.tap(5, 5)
            device.screenshot()

        compare("a tap and a frame", "android_env", their_step, our_step, 20)
    finally:
        server.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        adbd = start_adbd(Path(scratch), PORT)
        try:
            main(scratch)
        finally:
            adbd.kill()
