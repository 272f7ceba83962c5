"""Reads the flags of scripts/bench, measures on this host and in the guest, and reports."""

import argparse
import ipaddress
import os
import re
import shlex
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from .cases import CASES, needs_rdma
from .hosts import ROOT, Remote, rdma_address, say

DESCRIPTION = """\
Measures rFaaS, its peers and the bare machine in alternating rounds, and writes tables and plots.

With no case it runs them all, which takes about ten minutes, and rewrites the figures in
docs/performance.md. The tables also go to stdout.

It uses the first two cores that it may: choose others with taskset. With no RDMA device, the verbs
cases run in the guest of scripts/guest. The status is 1 if a measurement failed, but not for a
target that is missed."""


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="a name or pattern, like '*-shm'")
    parser.add_argument("--list", action="store_true", help="print the cases")
    options = [
        ("--rounds", "N", "rounds of each case; the default depends on the case"),
        ("--output", "FOLDER", "write there and leave the docs alone; with cases, build/bench"),
        ("--built", "FOLDER", "use the programs of this build folder; install and build nothing"),
        (
            "--remote",
            "COMMAND",
            "put the network cases' servers on the host where this runs a line of shell, such as "
            "'ssh node2'; it needs this checkout at the same path",
        ),
        ("--remote-address", "IP", "that host's IPv4 address on the network to be measured"),
    ]
    for flag, value, meaning in options:
        parser.add_argument(flag, metavar=value, help=meaning)
    flags = parser.parse_intermixed_args()

    for flag, _, _ in options:
        if getattr(flags, flag[2:].replace("-", "_")) == "":
            parser.error(f"{flag} needs a value")
    if flags.rounds and not re.fullmatch("[1-9][0-9]{0,3}", flags.rounds):
        parser.error(f"--rounds takes 1 to 9999, not '{flags.rounds}'")
    if bool(flags.remote) != bool(flags.remote_address):
        parser.error("--remote and --remote-address go together")
    if flags.remote:
        try:
            ipaddress.IPv4Address(flags.remote_address)
            shlex.split(flags.remote)
        except ipaddress.AddressValueError:
            parser.error(f"--remote-address takes an IPv4 address, not '{flags.remote_address}'")
        except ValueError as error:
            parser.error(f"--remote takes a command, not '{flags.remote}': {error}")
    if flags.built and not os.access(Path(flags.built, "bin/bench_probe"), os.X_OK):
        parser.error(f"{flags.built} has no bin/bench_probe")
    for pattern in flags.cases:
        if not any(fnmatchcase(name, pattern) for name in CASES):
            parser.error(f"there is no case '{pattern}': --list prints them")
    return flags


def prepare(remote: Remote | None) -> None:
    command = [str(ROOT / "scripts/lib/bench/prepare")]
    subprocess.run(command, check=True)
    subprocess.run([ROOT / "scripts/lib/make-venv"], check=True)
    if remote:
        subprocess.run(remote.wrap(command), stdin=subprocess.DEVNULL, check=True)


def measure(flags: argparse.Namespace, samples: Path) -> bool:
    """Writes the samples of the chosen cases, and says whether all of them succeeded."""
    names = [name for name in CASES if any(fnmatchcase(name, p) for p in flags.cases or ["*"])]
    has_rdma = flags.remote or rdma_address()
    in_guest = [name for name in names if needs_rdma(name) and not has_rdma]
    on_host = [name for name in names if name not in in_guest]

    # The guest does not inherit PYTHONPATH, and reads a virtual environment slowly.
    command = ["env", f"PYTHONPATH={ROOT}/scripts/lib", os.path.realpath(sys.executable), "-S"]
    command += ["-P", "-m", "bench.measure", os.path.realpath(flags.built or ROOT / "build")]
    command += [flags.rounds or "", flags.remote or "", flags.remote_address or ""]
    guest = [str(ROOT / "scripts/guest"), "--tsc", "--timeout", "7200"]
    with samples.open("w") as file:
        statuses = [
            subprocess.call([*prefix, *command, *cases], stdout=file)
            for prefix, cases in (([], on_host), (guest, in_guest))
            if cases
        ]
    return not any(statuses)


def main() -> None:
    flags = parse_flags()
    if flags.list:
        print(*CASES, sep="\n")
        return
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("bench: it takes two cores")
    output = Path(flags.output or ROOT / "build/bench").resolve()
    output.mkdir(parents=True, exist_ok=True)
    if not flags.built:
        prepare(Remote(flags.remote, flags.remote_address) if flags.remote else None)
    succeeded = measure(flags, output / "samples.jsonl")

    page = [] if flags.cases or flags.output else [ROOT / "docs/performance.md"]
    # A process of its own, since the virtual environment with matplotlib may be new.
    subprocess.run(["python3", "-P", "-m", "bench.report", output, *page], check=True)
    say(f"the samples, tables and plots are in {output}")
    if not succeeded:
        sys.exit("bench: some measurements failed")


try:
    main()
except subprocess.CalledProcessError as failure:
    sys.exit(f"bench: {shlex.join(map(str, failure.cmd))} failed")
except OSError as error:
    sys.exit(f"bench: {error}")
except KeyboardInterrupt:
    sys.exit(130)
