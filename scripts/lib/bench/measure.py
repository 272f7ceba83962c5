"""measure BUILD-FOLDER ROUNDS REMOTE REMOTE-ADDRESS CASE...: prints a JSON line for each sample.

All but the folder and the cases may be empty. This is the part that also runs in the guest.
"""

import json
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from .cases import CASES
from .contenders import Contender, Program, Testbed, floor
from .hosts import IN_GUEST, MeasurementError, Remote, find_hosts, rdma_address, run, say
from .samples import Result, Sample
from .turns import Turns

FAILURES = (MeasurementError, OSError, json.JSONDecodeError)


def take(sample: Sample, contender: Contender, bed: Testbed) -> Sample:
    try:
        sample.result = contender(bed)
    except FAILURES as error:
        sample.failed = str(error)
    return sample


def distance(bed: Testbed) -> float | None:
    """A brief spin floor shows how near the two cores are to each other at this moment."""
    with suppress(*FAILURES):
        return float(floor("spin", 8, 2000)(bed)["median_us"])
    return None


def take_turns(case: str, turns: Turns, rounds: int, bed: Testbed) -> Iterator[Sample]:
    """Every other round goes backwards, so that a drift of the machine favours nobody."""
    if isinstance(turns.contenders, Program):
        yield from take_own_turns(case, turns.variant, turns.contenders.plus(f"--rounds {rounds}"), bed)
        return
    before = distance(bed) if turns.watch_cores else None
    for number in range(1, rounds + 1):
        for who, contender in list(turns.contenders.items())[:: 1 if number % 2 else -1]:
            sample = take(Sample(case, turns.variant, number, who), contender, bed)
            if turns.watch_cores:
                sample.distances = [before, before := distance(bed)]
            yield sample


def take_own_turns(case: str, variant: str, program: Program, bed: Testbed) -> Iterator[Sample]:
    """The program prints a line of ROUND WHO OBJECT for each sample."""
    try:
        for line in program.output(bed).splitlines():
            number, who, result = line.split(maxsplit=2)
            yield Sample(case, variant, int(number), who, result=json.loads(result))
    except FAILURES as error:
        yield Sample(case, variant, 1, "rfaas", failed=str(error))


def run_case(case: str, asked_rounds: int, bed: Testbed) -> Iterator[Sample]:
    for turns in CASES[case]:
        with bed.servers:
            yield from take_turns(case, turns, (asked_rounds or turns.rounds) if turns.rounds else 1, bed)


def describe_machine(bed: Testbed) -> Result:
    model = re.search(r"^model name.*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    devices = sorted(os.listdir("/sys/class/infiniband")) if rdma_address() else []
    return {
        "date": time.strftime("%F"),
        "processor": model[1] if model else "",
        "kernel": ".".join(os.uname().release.split(".")[:2]),
        "rdma_devices": " ".join(devices),
        "two_hosts": bed.far is not bed.near,
    }


def copy_programs(built: Path, folder: Path) -> Path:
    """The guest runs them from its own memory, so that no timed start waits for the host's files."""
    patterns = ["bin/bench_probe", "bin/cold_benchmarker", "bin/executor_manager", "libexec/*/*"]
    patterns += ["lib/librfaas.so*", "examples/libfunctions.so", "examples/*break_even*"]
    patterns += ["bin/task_bench", "benchmarks/*.so"]
    files = [f.relative_to(built) for p in patterns for f in built.glob(p) if f.is_file()]
    folder.mkdir()
    run("env", "--chdir", built, "cp", "--archive", "--parents", *files, folder)
    os.environ["LD_LIBRARY_PATH"] = str(folder / "lib")
    return folder


def main(built: str, rounds: str, remote: str, remote_address: str, *names: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["LC_ALL"] = "C"
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    status = 0
    with ExitStack() as cleanup:
        near, far = find_hosts(cleanup, Remote(remote, remote_address) if remote else None)
        bed = Testbed(Path(built), near, far)
        cleanup.enter_context(bed.servers)
        if IN_GUEST and not remote:
            bed.built = copy_programs(bed.built, near.scratch / "built")
        machine = Sample("machine", "guest" if IN_GUEST else "", 1, "machine")
        print(take(machine, describe_machine, bed).to_json())
        for name in names:
            start = time.monotonic()
            for sample in run_case(name, int(rounds or 0), bed):
                for place in sample.result.get("places", []):  # The report cannot read the guest's copies.
                    place["object"] = place["object"].replace(str(bed.built), built)
                print(sample.to_json(), flush=True)
                if sample.failed:
                    say(f"{name} {sample.variant}".strip() + f": {sample.who} failed: {sample.failed}")
                    status = 1
            say(f"{name} took {time.monotonic() - start:.0f} s")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except MeasurementError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
