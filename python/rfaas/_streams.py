"""Gives local workers this process's stdout and stderr, which a child of the standard pool would inherit."""

import contextlib
import os
import signal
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
        self._workers: set[int] = set()
        self._thread = threading.Thread(target=self._serve, name="rfaas-streams", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with contextlib.suppress(OSError), self._listener:
            while True:
                with self._listener.accept()[0] as worker, contextlib.suppress(OSError):
                    process, user, _ = struct.unpack(
                        "iII", worker.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                    )
                    if user == os.geteuid():
                        self._workers.add(process)
                        socket.send_fds(worker, [bytes([1, 2])], [1, 2])

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()

    def kill_workers(self) -> None:
        """Nothing cancels a lease that is being made, but it fails once its workers have died."""
        for process in self._workers:
            with contextlib.suppress(OSError), open(f"/proc/{process}/cmdline", "rb") as command:
                if b"_rfaas_worker" in command.read():  # The number of one that has ended may be another's by now.
                    os.kill(process, signal.SIGKILL)
