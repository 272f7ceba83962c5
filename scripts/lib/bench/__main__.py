"""Measures rFaaS, its peers and the bare machine in alternating rounds, and writes tables and plots.

With no case it runs them all, which takes about 15 minutes, and rewrites the figures in
docs/performance.md. With 'graphs-*' it rewrites only those on task graphs. The tables also go to
stdout. With --remote, the network cases' servers run on the second host, which needs this checkout
at the same path.

It uses the first two cores that it may: choose others with taskset. With no RDMA device, the verbs
cases run in the guest of scripts/guest. The status is 1 if a measurement failed, but not for a
target that is missed.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from .cases import CASES, needs_rdma
from .hosts import ROOT, Remote, rdma_address, say
from .page import patterns


def checked(pattern: str, wanted: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise argparse.ArgumentTypeError(f"it takes {wanted}, not '{text}'")
        return text

    return check


def parse_flags() -> argparse.Namespace:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__, formatter_class=layout, allow_abbrev=False)
    add, folder = parser.add_argument, checked(".+", "a folder")
    rounds, address = checked(r"[1-9]\d{0,3}", "1 to 9999"), checked(r"(\d{1,3}\.){3}\d{1,3}", "an IPv4 address")
    add("cases", nargs="*", metavar="CASE", help="a name, or a pattern such as '*-shm'")
    add("--list", action="store_true", help="print the cases")
    add("--rounds", metavar="N", type=rounds, help="rounds of each case; the default depends on the case")
    add("--output", metavar="FOLDER", type=folder, help="write there, and leave the docs alone (default: build/bench)")
    add("--built", metavar="FOLDER", type=folder, help="use this build folder's programs; install and build nothing")
    add("--remote", metavar="COMMAND", type=shlex.split, help="runs a line of shell on a second host, like 'ssh node2'")
    add("--remote-address", metavar="IP", type=address, help="that host's address on the network to be measured")
    flags = parser.parse_intermixed_args()
    if flags.remote == []:
        parser.error("--remote needs a command")
    if bool(flags.remote) != bool(flags.remote_address):
        parser.error("--remote and --remote-address go together")
    if flags.built and not os.access(Path(flags.built, "bin/bench_probe"), os.X_OK):
        parser.error(f"{flags.built} has no bin/bench_probe")
    for pattern in flags.cases:
        if not any(fnmatchcase(name, pattern) for name in CASES):
            parser.error(f"there is no case '{pattern}': --list prints them")
    flags.remote = shlex.join(flags.remote or [])
    return flags


def prepare(remote: Remote | None) -> None:
    command = [str(ROOT / "scripts/lib/bench/prepare")]
    subprocess.run(command, check=True)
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
    command += [flags.rounds or "", flags.remote, flags.remote_address or ""]
    guest = [str(ROOT / "scripts/guest"), "--timeout", "7200"]
    with samples.open("w") as file:  # On Ctrl-C, subprocess.run would kill it before it has cleaned up.
        statuses = [
            subprocess.Popen([*prefix, *command, *cases], stdout=file).wait()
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

    docs = ROOT / "docs/performance.md"
    whole_parts = set(flags.cases) <= set(patterns(docs.read_text()))
    page = [docs] if whole_parts and not flags.output else []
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
