"""Gives a series of copies one address, by passing its connections on to the current one."""

import contextlib
import socket
import threading
import time

from rollout.tasks.apps.ports import claim_port

_BLOCK_BYTES = 2**17


class Relay:
    """It passes bytes, so WebSockets and streams work, and the app sees the relay's address."""

    def __init__(self) -> None:
        self._claim = claim_port()
        self._listener = socket.create_server(self._claim.getsockname(), backlog=128)
        self.url = f"http://127.0.0.1:{self._claim.getsockname()[1]}"
        self._lock = threading.Lock()
        self._port: int | None = None
        self._open: set[socket.socket] = set()
        #: The current copy has refused a connection.
        self.was_refused = False
        threading.Thread(target=self._accept, name="rollout-relay", daemon=True).start()

    def lead_to(self, port: int | None) -> None:
        """Ends all connections, so that nothing of one episode reaches the next one's copy."""
        with self._lock:
            self._port, self.was_refused = port, False
            ended, self._open = self._open, set()
        for each in ended:
            _shut(each)

    def close(self) -> None:
        self.lead_to(None)
        _shut(self._listener)
        self._listener.close()
        self._claim.close()

    def _accept(self) -> None:
        while self._listener.fileno() >= 0:
            try:
                client, _ = self._listener.accept()
            except OSError:  # it is closing, or the process has no descriptor to spare just now
                time.sleep(0.05)
                continue
            with self._lock:
                self._open.add(client)
                port = self._port
            threading.Thread(target=self._pass_on, args=(client, port), daemon=True).start()

    def _pass_on(self, client: socket.socket, port: int | None) -> None:
        with client, contextlib.suppress(OSError):
            # A browser opens spare connections, and a server with one thread would wait on them.
            if port and client.recv(1, socket.MSG_PEEK):
                with self._connect(port) as server:
                    back = threading.Thread(target=_pump, args=(server, client), daemon=True)
                    back.start()
                    _pump(client, server)
                    _shut(server)
                    back.join()
        self._open.discard(client)

    def _connect(self, port: int) -> socket.socket:
        try:
            return socket.create_connection(("localhost", port))
        except ConnectionError:
            self.was_refused |= port == self._port
            raise


def _pump(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while block := source.recv(_BLOCK_BYTES):
            target.sendall(block)
    _shut(target, socket.SHUT_WR)


def _shut(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(how)
