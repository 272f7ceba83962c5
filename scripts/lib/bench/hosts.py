"""Runs commands and servers on this host, and on the one that --remote reaches."""

import os
import select
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
IN_GUEST = "RFAAS_TEST_GUEST" in os.environ
VERBS_SCALE = 1 if IN_GUEST else 20  # Emulation is slow, so the guest gets fewer repetitions.

Words = Sequence[object]  # A command. Each word is what str() makes of it.


class MeasurementError(Exception):
    """Its message becomes the reason in the sample."""


def say(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def run(*command: object, minutes: int = 2) -> str:
    """Returns the command's output. If it fails, its last output is the error."""
    # Unlike subprocess's own timeout, this lets a program end what it has started.
    bounded = ["timeout", "--foreground", "--kill-after=5", f"{minutes}m", *map(str, command)]
    done = subprocess.run(bounded, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode == 124:
        raise MeasurementError(f"it did not end within {minutes} minutes")
    if done.returncode != 0:
        said = last_line(done.stderr) or last_line(done.stdout)
        raise MeasurementError(said or f"it ended with the status {done.returncode}")
    return done.stdout


def rdma_address() -> str:
    """That of the first active RDMA port, or empty. The other scripts choose it the same way."""
    script = 'source "$0" && rdma_address'
    return run("bash", "-c", script, ROOT / "scripts/lib/common.sh").strip()


@dataclass(frozen=True)
class Remote:
    command: str
    address: str

    def wrap(self, command: Words) -> list[str]:
        return [*shlex.split(self.command), shlex.join(map(str, command))]


class Host:
    """A place for servers. What it makes there lasts until `cleanup` is closed."""

    def __init__(self, cleanup: ExitStack, link: str, remote: Remote | None = None) -> None:
        self.link = link  # The network interface that leads to the other host.
        self.remote = remote
        self.scratch = Path(self.run("mktemp", "-d").strip())
        cleanup.callback(self.run, "rm", "-rf", self.scratch)

    def run(self, *command: object) -> str:
        return run(*self.wrap(command))

    def wrap(self, command: Words) -> list[str]:
        return self.remote.wrap(command) if self.remote else [*map(str, command)]

    def address(self, transport: str) -> str:
        if self.remote:
            return self.remote.address
        if transport != "verbs":
            return "127.0.0.1"
        if address := rdma_address():
            return address
        raise MeasurementError("this host has no active RDMA port with an IPv4 address")

    def serve(self, until: ExitStack, cores: int, *command: object) -> int:
        """Starts a server as serve.py describes, and returns its port."""
        python = "python3" if self.remote else sys.executable
        script = Path(__file__).with_name("serve.py")
        log = until.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        server = subprocess.Popen(
            self.wrap([python, "-I", "-S", script, cores, *command]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
        until.callback(server.communicate)  # It closes the input, and waits.
        assert server.stdout
        line = server.stdout.readline() if select.select([server.stdout], [], [], 150)[0] else ""
        if not line.startswith("listening on "):
            log.seek(0)
            raise MeasurementError(f"its server did not start: {last_line(log.read())}")
        return int(line.rpartition(":")[2])


def find_hosts(cleanup: ExitStack, remote: Remote | None) -> tuple[Host, Host]:
    """The clients' host and the network servers', which without a remote one are the same."""
    if not remote:
        here = Host(cleanup, "lo")
        return here, here
    try:
        listing = run(*remote.wrap(["ip", "-oneline", "address", "show", "to", remote.address]))
    except MeasurementError as error:
        sys.exit(f"bench: cannot run a command through '{remote.command}': {error}")
    if not listing:
        sys.exit(f"bench: the host that '{remote.command}' reaches does not have {remote.address}")
    route = run("ip", "-oneline", "route", "get", remote.address).split()
    return Host(cleanup, route[route.index("dev") + 1]), Host(cleanup, listing.split()[1], remote)
