"""The cases that measure task graphs and typed calls."""

from collections.abc import Sequence
from dataclasses import replace

from . import contenders as run
from . import rows
from .contenders import SOCKET, Contender, echoes, floor, probe
from .hosts import IN_GUEST, VERBS_SCALE
from .rows import Limit, Ratio, Row, at_most, under_bytes
from .turns import Turns
from .units import MIB

PATTERNS = ["independent", "stencil", "butterfly", "tree", "all-to-all"]


def on_two_cores(rounds: int, pattern: str, width: int, flags: str, more: Sequence[Row] = ()) -> Turns:
    """Each system has a worker, rank or thread on each core."""
    graph = run.task_bench(f"--pattern {pattern} --width {width} {flags}")
    systems = {
        "openmp": graph.plus("--system openmp"),
        "mpi": graph.plus("--system mpi --transport shm"),
        "rfaas": graph.plus("--transport shm"),
        "rfaas-tcp": graph.plus("--transport tcp"),
        "mpi-tcp": graph.plus("--system mpi --transport tcp"),
    }
    shm = rows.Metg("2 on `shm`", pattern, width, "mpi", "openmp")
    tcp = rows.Metg("2 on `tcp`", pattern, width, "mpi-tcp", who="rfaas-tcp")
    return Turns(rounds, systems, [shm, tcp, *more], f"{pattern} {width}")


def on_64_workers(pattern: str) -> Turns:
    """They share the two cores. MPI's ranks take seconds to start, so they run only the stencil."""
    flags = f"--pattern {pattern} --transport tcp --workers 64 --cores 2 --steps 5 --repetitions 1"
    graph = run.task_bench(f"{flags} --longest 8192 --shortest 16")
    systems, name = {"rfaas": run.across_namespaces(4, 16, graph)}, "64 in 4 namespaces, `tcp`"
    if pattern != "stencil":
        return Turns(1, systems, [rows.Metg(name, pattern, 64)], pattern)
    curves = rows.Efficiency("64 workers on two cores, TCP", {"rfaas": "rFaaS, in 4 namespaces", "mpi": "Open MPI"})
    systems["mpi"] = graph.plus("--system mpi")
    return Turns(1, systems, [rows.Metg(name, pattern, 64, "mpi"), curves], pattern)


def graph_on_verbs(pattern: str, width: int, more: Sequence[Row] = ()) -> Turns:
    """Emulation makes every overhead long, so the guest gets few tasks, and long ones."""
    brief = f"--longest 16384 --shortest 256 --steps {40 // width} --repetitions 3" if IN_GUEST else ""
    graph = run.task_bench(f"--pattern {pattern} --width {width} --transport verbs {brief}")
    return Turns(1, {"rfaas": graph}, [rows.Metg("2 on `verbs`", pattern, width), *more], f"{pattern} {width}")


def large_value(transport: str, bare: Contender, label: str, limit: float) -> Turns:
    name, value = (
        f"A 64 MiB value between workers, `{transport}`",
        probe(f"transfer --size 64MiB --transport {transport}"),
    )
    ratios = [
        Ratio(f"{name}, {words}", "floor", label, at_most(limit), "median_us", key=key)
        for words, key in [("once stored", "stored_us"), ("from its function's return", "returned_us")]
    ]
    return Turns(3, {"floor": bare, "rfaas": value.plus("--repetitions 3")}, ratios, transport)


def typed_call(transport: str, rounds: int, repetitions: int) -> Turns:
    name = f"Typed 8 B call, `{transport}`"
    row = Ratio(name, "rfaas", "an untyped one", at_most(1.1), "untyped_us", key="typed_us")
    calls = probe(f"typed-call --transport {transport} --repetitions {repetitions}")
    return Turns(rounds, {"rfaas": calls}, [row], transport)


GRAPH_CASES: dict[str, list[Turns]] = {
    "graphs-stencil": [
        on_two_cores(
            3,
            "stencil",
            2,
            "",
            [
                Ratio("METG on the stencil, `shm`", "mpi", "Open MPI", at_most(5), key="metg_us"),
                Ratio(
                    "METG on the stencil, `tcp`", "mpi-tcp", "Open MPI", at_most(1.5), who="rfaas-tcp", key="metg_us"
                ),
                rows.Efficiency("Shared memory", {"rfaas": "rFaaS", "mpi": "Open MPI", "openmp": "OpenMP tasks"}),
                rows.Efficiency("TCP", {"rfaas-tcp": "rFaaS", "mpi-tcp": "Open MPI"}, who="rfaas-tcp"),
            ],
        )
    ],
    # With one task for each of two cores, three of the patterns would be the same graph.
    "graphs-patterns": [on_two_cores(1, pattern, 8, "--longest 128 --repetitions 3") for pattern in PATTERNS],
    "graphs-typed": [typed_call("shm", 9, 1000), typed_call("tcp", 5, 100)],
    "graphs-values": [
        large_value("shm", floor("memcpy", 64 * MIB, 10), "one memcpy", 1),
        large_value("tcp", run.one_way(echoes(replace(SOCKET, far=False), 64 * MIB, 5)), "socket floor", 1.2),
    ],
    "graphs-many": [
        Turns(
            1,
            {who: probe(f"many-tasks --repetitions {n}") for who, n in [("million", 10**6), ("rfaas", 10**7)]},
            [
                Ratio("Time for each of 10 million pending tasks", "million", "1 million", at_most(1.5), key="task_us"),
                Limit("Memory for each of 1 million", under_bytes(300), who="million", key="task_bytes"),
                Limit("Memory for each of 10 million", under_bytes(300), key="task_bytes"),
            ],
            "pending",
        ),
        Turns(
            1,
            {"rfaas": probe("many-tasks --repetitions 10000000 --window 1000")},
            [
                Ratio(
                    "Peak memory after 10 million tasks in a window",
                    "rfaas",
                    "after 1 million",
                    at_most(1.1),
                    "early_kib",
                    key="late_kib",
                )
            ],
            "window",
        ),
    ],
    "graphs-namespaces": [on_64_workers(pattern) for pattern in PATTERNS],
    "graphs-verbs": [
        graph_on_verbs("stencil", 2, [rows.Efficiency("verbs", {"rfaas": "rFaaS"})]),
        *(graph_on_verbs(pattern, 8) for pattern in PATTERNS),
        typed_call("verbs", 1, 20 * VERBS_SCALE),
    ],
}
