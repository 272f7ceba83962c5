"""serve.py CORES COMMAND...: runs a server on that many cores until its own input ends.

So the server ends with scripts/bench, also on another host. The first line of output is
"listening on HOST:PORT". A server that cannot say so itself has the word PORT in its command,
which becomes a free port.
"""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def listens_on(port: int) -> bool:
    """Looks without connecting, since these servers take their first client for the real one."""
    sockets = "".join(table.read_text() for table in Path("/proc/net").glob("tcp*"))
    if re.search(rf": \w+:{port:04X} \w+:\w+ 0A", sockets):
        return True
    if not Path("/dev/infiniband/rdma_cm").exists():
        return False
    identifiers = subprocess.check_output(["rdma", "resource", "show", "cm_id"], text=True)
    return bool(re.search(rf"LISTEN.*:{port}\b", identifiers))


def main(cores: str, *command: str) -> None:
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    port = free_port() if "PORT" in command else None
    server = subprocess.Popen(
        [str(port) if word == "PORT" else word for word in command],
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr if port else None,
    )

    def stop_when_input_ends() -> None:
        os.read(0, 1)
        server.terminate()

    threading.Thread(target=stop_when_input_ends, daemon=True).start()
    while port and server.poll() is None:
        if listens_on(port):
            print(f"listening on :{port}", flush=True)
            break
        time.sleep(0.02)
    server.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
