"""A stand-in for the SDK's `emulator`: Debian's real adbd, confined, behind an emulator's ports.

Like the real one it takes one adb connection at a time, locks its AVD, and has a console.
"""

import contextlib
import ctypes
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

HERE = Path(__file__).parent
TOOLS = HERE.parents[2] / ".tools/adbd"
INNER_PORT = 5555
CLONE_NEWNET = 0x40000000


def start_adbd(folder, port):
    """In the caller's network namespace, which must hold loopback alone."""
    for name in ("root", "data"):
        (folder / name).mkdir(exist_ok=True)
    python = os.path.realpath(sys.executable)
    confined = [
        "unshare",
        "--mount",
        "--pid",
        "--fork",
        "--kill-child",
        "bash",
        HERE / "confine.sh",
    ]
    arguments = [TOOLS, folder / "root", folder / "data", python, str(port)]
    adbd = subprocess.Popen([*confined, *arguments], stdin=subprocess.DEVNULL)
    while adbd.poll() is None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return adbd
        time.sleep(0.02)
    sys.exit("adbd did not start")


def pump(source, sink, data):
    with contextlib.suppress(OSError):
        while chunk := source.recv(1 << 20):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            # A test's way to lose the reply to a command that has run.
            if b"REPLY" in chunk and data and (data / "cut").exists():
                (data / "cut").unlink()
                break
            sink.sendall(chunk[:-6] + b"tcp:7\0" if chunk.endswith(b"root:\0") else chunk)
    for each in (source, sink):
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def relay(listener, data):
    while True:
        with (
            listener.accept()[0] as client,
            socket.create_connection(("127.0.0.1", INNER_PORT)) as adbd,
        ):
            for each in (client, adbd):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=pump, args=(client, adbd, None), daemon=True).start()
            pump(adbd, client, data)


def root_service(data):
    """`pump` sends adb's `root:` here, since Debian's adbd is built without it."""
    listener = socket.create_server(("127.0.0.1", 7))
    while True:
        with listener.accept()[0] as client:
            if (data / "no-root").exists():
                client.sendall(b"adbd cannot run as root in production builds\n")
            else:
                (data / "rooted").touch()
                client.sendall(b"restarting adbd as root\n")


def console(listener, folder, read_only, skips_snapshots, shut_down):
    token_file = folder / ".emulator_console_auth_token"
    token_file.write_text("stand-in")
    state = folder / "data/state"
    while True:
        with listener.accept()[0] as client, contextlib.suppress(ConnectionError):
            client.sendall(
                f"Android Console: you can find your <auth_token> in \r\n'{token_file}'\r\nOK\r\n".encode()
            )
            trusted = False
            for line in client.makefile():
                match line.split():
                    case ["auth", "stand-in"]:
                        trusted = True
                    case ["avd", "snapshot", "save", name] if trusted and not read_only:
                        if not skips_snapshots:
                            (folder / name).write_text(state.read_text() if state.exists() else "")
                    case ["avd", "snapshot", "delete", name] if (
                        trusted and (folder / name).exists()
                    ):
                        (folder / name).unlink()
                    case ["avd", "snapshot", "list"] if trusted:
                        for each in folder.glob("rollout-*"):
                            client.sendall(f"--   {each.name}   74M\r\n".encode())
                    case ["sms", "send", *words] if trusted:
                        with open(folder / "data/inbox", "a") as inbox:
                            print(*words, file=inbox)
                    case ["kill"] if trusted:
                        shut_down()
                    case ["avd", "snapshot", "load", name] if trusted and (folder / name).exists():
                        shutil.copy(folder / name, state)
                        if not state.read_text():
                            state.unlink()
                    case _:
                        client.sendall(b"KO: refused\r\n")
                        continue
                client.sendall(b"OK\r\n")


def main(arguments):
    if "-accel-check" in arguments:
        sys.exit("accel: the stand-in uses no KVM")

    def value(flag):
        return arguments[arguments.index(flag) + 1]

    assert "-no-window" in arguments and "-grpc" not in arguments
    avd = Path(os.environ["ANDROID_AVD_HOME"], f"{value('-avd')}.avd")
    read_only = "-read-only" in arguments
    if (avd / "hardware-qemu.ini.lock").exists():
        sys.exit("ERROR | Running multiple emulators with the same AVD is an experimental feature.")
    if not read_only:
        (avd / "hardware-qemu.ini.lock").write_text(str(os.getpid()))
    if not Path(os.environ["ANDROID_HOME"], "platform-tools").is_dir():
        sys.exit("PANIC: Broken AVD system path. Check your ANDROID_SDK_ROOT value")
    if "target=" not in avd.with_suffix(".ini").read_text():
        sys.exit("ERROR | API level 1000 is not supported")
    with open(avd / "launches", "a") as file:
        print("read-only" if read_only else "writable", file=file)
    if not (avd / "userdata-qemu.img").exists():
        if read_only:
            sys.exit("ERROR | the user data of the shared AVD is damaged")
        (avd / "userdata-qemu.img").touch()
    ports = [socket.create_server(("127.0.0.1", int(each))) for each in value("-ports").split(",")]

    # The two listeners stay outside. All that follows has a network of its own.
    if ctypes.CDLL(None).unshare(CLONE_NEWNET):
        sys.exit("cannot make a network namespace")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    folder = Path(tempfile.mkdtemp(prefix="stand-in-"))
    (folder / "data").mkdir()
    if "-never-boot" in arguments:
        (folder / "data/booting").touch()
    if "-slow-unlock" in arguments:
        for stage in ("locked", "no-launcher"):
            (folder / "data" / stage).write_text("...")
    adbd = start_adbd(folder, INNER_PORT)
    skips_snapshots = "-Vulkan" not in arguments or "-skip-snapshots" in arguments

    def shut_down():
        (avd / "hardware-qemu.ini.lock").unlink()
        adbd.kill()

    threading.Thread(target=root_service, args=(folder / "data",), daemon=True).start()
    threading.Thread(target=relay, args=(ports[1], folder / "data"), daemon=True).start()
    threading.Thread(
        target=console, args=(ports[0], folder, read_only, skips_snapshots, shut_down), daemon=True
    ).start()
    sys.exit(adbd.wait())


if __name__ == "__main__":
    main(sys.argv[1:])
