"""Gives local workers this process's stdout and stderr, which a child of the standard pool would inherit."""

import contextlib
import os
import socket
import struct
import threading


class StreamServer:
    """It serves for as long as the pool lasts, since a worker may be replaced."""

    def __init__(self) -> None:
        self._listener = socket.socket(socket.AF_UNIX)
        self.address = f"\0rfaas-streams-{os.urandom(16).hex()}"
        self._listener.bind(self.address)
        self._listener.listen(socket.SOMAXCONN)
        self._listener.settimeout(None)
        self._thread = threading.Thread(target=self._serve, name="rfaas-streams", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with contextlib.suppress(OSError), self._listener:
            while True:
                with self._listener.accept()[0] as worker, contextlib.suppress(OSError):
                    _, user, _ = struct.unpack("iII", worker.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
                    if user == os.geteuid():
                        socket.send_fds(worker, [bytes([1, 2])], [1, 2])

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
