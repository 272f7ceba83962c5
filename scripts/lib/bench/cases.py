"""The cases of scripts/bench. An entry of CASES says who takes turns, and which rows that gives."""

from collections.abc import Callable
from dataclasses import replace

from . import contenders as run
from . import rows
from .contenders import DEADLINE, GRPC, SOCKET, VERBS, Contender, Node, Program, echoes, floor, probe, ucx
from .graph_cases import GRAPH_CASES
from .hosts import IN_GUEST, VERBS_SCALE
from .python_cases import PYTHON_CASES
from .rows import Limit, Ratio, Remark, Row, at_least, at_most, below, under_mib
from .turns import Turns
from .units import MIB


def needs_rdma(case: str) -> bool:
    return case.endswith("-verbs") or case == "instructions"


RATE = "calls_per_second"
SHM, TCP, RDMA = Node("shm"), Node("tcp", far=True), Node("verbs", far=True)
bound, default = run.bound_calls, run.default_calls


def twins(make: Callable[[Callable[[Node, int, int], Program]], Turns]) -> list[Turns]:
    """The turns with calls bound to cores, and again with default ones."""
    return [make(bound), as_unbound(make(default))]


def as_unbound(turns: Turns) -> Turns:
    renamed = [replace(row, name=f"{row.name}, unbound") for row in turns.rows]
    return replace(turns, rows=renamed, variant=f"{turns.variant} unpinned".strip())


def on_fabric(provider: str, count: int) -> list[Turns]:
    """fi_pingpong has no warm-up, so it runs long enough for its first exchange not to count."""
    node, peer = Node("fabric", far=provider == "tcp", provider=provider), run.libfabric(provider, 8, count)
    name = f"Hot 8 B call, `fabric` on `{provider}`, mean"
    row = Ratio(name, "libfabric", "`fi_pingpong`", at_most(1.2), key="mean_us")
    return twins(lambda calls: Turns(5, {"libfabric": peer, "rfaas": calls(node, 8, count)}, [row], provider, True))


def on_verbs(name: str, rounds: int, size: int, repetitions: int, hot_timeout: int) -> list[Turns]:
    """The hot timeout outlasts the gap between two calls."""
    flags = f"--size {size} --repetitions {repetitions} --pin --hot-timeout {hot_timeout} {DEADLINE}"
    calls = probe(f"verbs-turns {flags}", RDMA.quiet(), VERBS)
    return [
        Turns(rounds, calls, [Ratio(name, "floor", "verbs floor", at_most(1.1))]),
        Turns(None, {"perftest": run.perftest(size, repetitions)}, [Ratio(name, "perftest", "`ib_write_lat`")]),
    ]


def instructions(name: str, limit: int, flags: str = "", variant: str = "") -> Turns:
    """A count is about the same each time."""
    count = probe(f"instructions --timeout 3600 {flags}")
    shares = (
        f"Of the instructions in {name}, {{client:.0f}} are the client's and {{worker:.0f}} the worker's. An idle pass"
        " of their waiting loops, which is not counted, takes {client_idle_pass:.0f} and {worker_idle_pass:.0f}."
    )
    row = Limit(f"Instructions in {name}, `verbs`", at_most(limit), key="instructions")
    return Turns(None, {"rfaas": count}, [row, Remark(shares, key="instructions")], variant)


def beside_idle_workers(count: int) -> Program:
    """Two calls are in flight, since a lone one would not have to be searched for."""
    flags = f"--timeout 3600 --in-flight 2 --repetitions 16 --idle-workers {count}"
    return replace(probe(f"instructions {flags}"), minutes=15)


def cold(name: str, variant: str, rounds: int, leases: Contender, limit: float = 0, spawns: int = 30) -> Turns:
    target = [Ratio(f"Cold start, {name.lower()}", "floor", "spawn floor", at_most(limit))] if limit else []
    return Turns(
        rounds, {"floor": floor("spawn", 8, spawns), "rfaas": leases}, [rows.ColdStart(name), *target], variant
    )


def many_files(kind: str, flags: str) -> Turns:
    thousand, more = (probe(f"application --files {count} {flags}", SHM) for count in (1000, 10_000))
    name = f"Cold start with 10,000 {kind} files"
    each = Ratio(f"{name}, for each", "thousand", "with 1,000", at_most(1.5), key="file_us")
    return Turns(2, {"thousand": thousand, "rfaas": more}, [each, Ratio(name, "thousand", "with 1,000")], kind)


def in_sandbox(name: str, kind: str, repetitions: int, pause_ms: int, flags: str = "") -> list[Turns]:
    """The pause lets the next spare start."""
    spare, none = (Node("shm", f"--sandbox {kind} --spares {count} {flags}") for count in (1, 0))
    return [
        cold(name, kind, 3, run.leases(spare, repetitions, pause_ms)),
        cold(f"{name}, no spare", f"{kind}-no-spare", 3, run.leases(none, repetitions, pause_ms // 4)),
    ]


def memory(transport: str, *more: Row) -> Turns:
    """The worker's ring has seen calls that fill its slots."""
    node = Node(transport)
    executor = probe(f"footprint --hot-timeout 0 --size 8k {DEADLINE}", node)
    limits = [
        Limit(f"Idle executor on `{transport}`, private", under_mib(4), who="executor", key="private_kib"),
        Limit(f"Idle executor manager on `{transport}`, resident", under_mib(20), who="manager", key="resident_kib"),
    ]
    return Turns(1, {"executor": executor, "manager": run.manager_memory(node)}, [*limits, *more], transport)


def crowd(name: str, variant: str, transport: str, command: str) -> Turns:
    node, counts = Node(transport, "--cores 16").quiet(), ["1", "2", "4", "16"]
    contenders = {count: run.on_node(node, f"{command} {count} --hot-timeout -1 {DEADLINE}") for count in counts}
    return Turns(3, contenders, [rows.Crowd(name.format(count), who=count) for count in counts], variant)


def at_size(size: int) -> list[Turns]:
    many, few = 200_000_000 // (size + 10_000), 100_000_000 // (size + 100_000)
    shm: dict[str, Contender] = {"rfaas": bound(SHM, size, many), "ucx": ucx("shm", size, many)}
    shm["libfabric"] = run.libfabric("shm", size, 3 * many)
    tcp: dict[str, Contender] = {
        "floor": echoes(SOCKET, size, few),
        "rfaas": bound(TCP, size, few),
        "ucx": ucx("tcp", size, few),
    }
    tcp["grpc"] = echoes(GRPC, size, few // 2)
    lines = [rows.BySize("rFaaS"), rows.BySize("UCX", who="ucx")] if size == rows.SIZES[0] else []
    more_shm = lines and [rows.BySize("libfabric", who="libfabric", key="mean_us")]
    more_tcp = lines and [rows.BySize("socket floor", who="floor"), rows.BySize("gRPC", who="grpc")]
    return [Turns(3, shm, lines + more_shm, f"shm {size}"), Turns(3, tcp, lines + more_tcp, f"tcp {size}")]


def distribution(rounds: int, **curves: tuple[str, str, Program]) -> list[Turns]:
    """A curve is a name, a matplotlib format, and what is timed."""
    timed = {who: run.keeping_times(who, program) for who, (_, _, program) in curves.items()}
    plotted = [rows.Percentiles(name, style, who=who) for who, (name, style, _) in curves.items()]
    return [Turns(rounds, timed, [], "rounds"), Turns(None, {w: run.percentiles(w) for w in curves}, plotted, "all")]


def application(name: str, program: str, flag: str, size: int, flags: str = "") -> Turns:
    """It alternates with its local version by itself."""
    offloaded = run.on_node(SHM.quiet(), f"examples/{program} --cores 2 {flag} {size} {flags}")
    return Turns(1, {"rfaas": offloaded}, [rows.Application(name, at_least(0.9))], f"{program} {size}")


def break_even(node: Node, rounds: int, flags: str = "") -> Turns:
    program = run.on_node(node.quiet(), f"examples/break_even {flags}")
    return Turns(rounds, {"rfaas": program}, [rows.BreakEven(f"`{node.transport}`")], node.transport)


CASES: dict[str, list[Turns]] = {
    "hot-shm": twins(
        lambda calls: Turns(
            15,
            {"floor": floor("spin", 8, 30_000), "rfaas": calls(SHM, 8, 30_000), "ucx": ucx("shm", 8, 30_000)},
            [
                Ratio("Hot 8 B call, `shm`", "floor", "spin floor", at_most(1.25), by_placement=True),
                Ratio("Hot 8 B call, `shm`", "ucx", "UCX", below(1), by_placement=True),
                Ratio("Hot 8 B call, `shm`, p99", "rfaas", "its median", at_most(3), "median_us", key="p99_us"),
            ],
            watch_cores=True,
        )
    ),
    "warm-shm": [
        Turns(
            15,
            {"floor": floor("futex", 8, 1000), "rfaas": bound(SHM, 8, 1000, hot_timeout=0)},
            [
                Ratio("Warm 8 B call, `shm`", "floor", "futex floor", at_most(1.25)),
                Remark("In each round that counts, the warm worker slept at least {sleeps_per_call:.2f} times a call."),
            ],
            watch_cores=True,
        )
    ],
    "pipelined-shm": twins(
        lambda calls: Turns(
            15,
            {"rfaas": calls(SHM, 8, 200_000).plus("--in-flight 32"), "ucx": run.ucx_message_rate(400_000)},
            [Ratio("Pipelined 8 B calls, `shm`", "ucx", "UCX, one way", at_least(1.5), key=RATE, by_placement=True)],
            watch_cores=True,
        )
    ),
    "large-shm": [
        Turns(
            9,
            {"floor": floor("memcpy", MIB, 1000), "rfaas": bound(SHM, MIB, 1000), "ucx": ucx("shm", MIB, 200)},
            [
                Ratio("1 MiB `echo`, `shm`", "floor", "one memcpy", at_most(1.5)),
                Ratio("1 MiB `echo`, `shm`", "ucx", "UCX"),
            ],
            watch_cores=True,
        )
    ],
    "zero-copy-shm": [
        Turns(
            15,
            {who: default(SHM, size, 30_000).plus("--name noop") for who, size in [("small", 8), ("rfaas", 16 * MIB)]},
            [Ratio("`noop` on 16 MiB of pool memory, `shm`, unbound", "small", "on 8 B", at_most(1.5))],
            watch_cores=True,
        )
    ],
    "hot-tcp": twins(
        lambda calls: Turns(
            15,
            {"floor": echoes(SOCKET, 8, 2000), "rfaas": calls(TCP, 8, 2000)}
            | {"ucx": ucx("tcp", 8, 2000), "grpc": echoes(GRPC, 8, 500)},
            [
                Ratio("Hot 8 B call, `tcp`", "floor", "socket floor", at_most(1.15)),
                Ratio("Hot 8 B call, `tcp`", "ucx", "UCX", below(1)),
                Ratio("Hot 8 B call, `tcp`", "grpc", "gRPC"),
            ],
            watch_cores=True,
        )
    ),
    "pipelined-tcp": [
        Turns(
            9,
            {"one": default(TCP, 8, 5000), "rfaas": default(TCP, 8, 32_000).plus("--in-flight 32")},
            [Ratio("32 calls in flight, `tcp`, unbound", "one", "one in flight", at_least(10), key=RATE)],
            watch_cores=True,
        )
    ],
    "medium-tcp": [
        Turns(
            15,
            {"floor": echoes(SOCKET, 65536, 1000), "rfaas": default(TCP, 65536, 1000)},
            [Ratio("64 KiB `echo`, `tcp`, unbound", "floor", "socket floor", at_most(1.25))],
            watch_cores=True,
        )
    ],
    "large-tcp": [
        Turns(
            15,
            {"floor": echoes(SOCKET, MIB, 150), "rfaas": bound(TCP, MIB, 150), "ucx": ucx("tcp", MIB, 150)},
            [
                Ratio("1 MiB `echo`, `tcp`", "ucx", "UCX", at_most(1)),
                Ratio("1 MiB `echo`, `tcp`", "floor", "socket floor"),
            ],
            watch_cores=True,
        )
    ],
    "hot-fabric": on_fabric("tcp", 20_000) + on_fabric("shm", 200_000),
    "first-calls": [
        Turns(
            15,
            {"rfaas": probe("first-calls")},
            [Ratio("A lease's first 1,000 calls", "rfaas", "1,000 later ones", at_most(3), "later_us", key="first_us")],
        )
    ],
    "fork-join": [
        Turns(
            9,
            {"floor": probe("fork-join --bare"), "rfaas": probe("fork-join")},
            [
                Limit(
                    "Steps of a 50 µs call on each core: share in the function",
                    at_least(0.8),
                    "bare threads",
                    key="function_share",
                )
            ],
        )
    ],
    "many-threads": [
        Turns(
            5,
            {
                who: probe(f"crowd --one-lease --cores 2 --seconds 1 --clients {n}")
                for who, n in [("few", 4), ("rfaas", 256)]
            },
            [Ratio("256 calling threads on one lease", "few", "4 threads", at_least(0.5), key=RATE)],
        )
    ],
    "fairness": [
        Turns(
            9,
            {"rfaas": probe("crowd --clients 16", Node(transport, "--cores 16"))},
            [
                Limit(
                    f"16 hot clients, `{transport}`: the slowest, of an even share", at_least(0.5), key="slowest_share"
                )
            ],
            transport,
        )
        for transport in ("shm", "tcp")
    ],
    "queued": [
        Turns(
            3,
            {"million": probe("queued --repetitions 1000000"), "rfaas": probe("queued --repetitions 10000000")},
            [
                Ratio("Time for each of 10 million queued calls", "million", "1 million", at_most(1.5), key="call_us"),
                Ratio("Memory for each of them", "million", "1 million", at_most(1.5), key="call_bytes"),
            ],
        )
    ],
    "cold": [
        cold("Spare ready", "spare", 9, run.leases(SHM, 15, 10), limit=1),
        cold("Spare ready, library cached", "cached", 5, run.leases(SHM, 15, 10, cached=True)),
        cold("No spare", "no-spare", 9, run.leases(SHM.quiet(), 15, 10), limit=4),
        Turns(
            5,
            {"floor": floor("spawn", 8, 30), "rfaas": probe("run --repetitions 30")},
            [Ratio("`rfaas run`, as a whole process", "floor", "spawn floor", at_most(8))],
            "run",
        ),
    ],
    "cold-library": [
        Turns(
            3,
            {
                "copy": probe("hash-and-copy --size 50000000 --repetitions 3"),
                "rfaas": run.with_large_library(run.leases(SHM, 3, 10)),
                "floor": floor("spawn", 8, 30),
            },
            [
                rows.ColdStart("50 MB library"),
                Ratio("Cold start, a new 50 MB library", "copy", "hashing and copying it", at_most(1.5)),
            ],
            "large",
        ),
        cold("50 MB library, cached", "large-cached", 3, run.with_large_library(run.leases(SHM, 3, 10, cached=True))),
    ],
    "cold-files": [many_files("new", "--uncached"), many_files("cached", "")],
    "cold-sandboxes": in_sandbox("Bubblewrap", "bubblewrap", 5, 60)
    + in_sandbox("Podman", "container", 1, 1000, f"--container-engine podman --container-image {run.IMAGE}"),
    "memory": [memory("shm"), memory("tcp")],
    "crowd": [
        crowd("{} × a client and its worker, `shm`", "shm", "shm", "bin/bench_probe crowd --clients"),
        crowd("{} × a client and its worker, `tcp`", "tcp", "tcp", "bin/bench_probe crowd --clients"),
        crowd(
            "Rounds of a call on each of {}, `shm`",
            "one-client",
            "shm",
            "bin/parallel_invocations --repetitions 1000 --cores",
        ),
    ],
    "sizes": [turns for size in rows.SIZES for turns in at_size(size)],
    # Many short rounds, so that the first two see the same mix of the cores' placements.
    "distribution": distribution(
        40, spin=("Spin floor", "C3--", floor("spin", 8, 4000)), hot=("Hot call, shm", "C3-", bound(SHM, 8, 4000))
    )
    + distribution(
        5,
        futex=("Futex floor", "C2--", floor("futex", 8, 2000)),
        warm=("Warm call, shm", "C2-", bound(SHM, 8, 2000, hot_timeout=0)),
        socket=("Socket floor", "C0--", echoes(SOCKET, 8, 4000)),
        tcp=("Hot call, tcp", "C0-", bound(TCP, 8, 4000)),
        grpc=("gRPC", "C1-", echoes(GRPC, 8, 2000)),
    ),
    "applications": [
        application("Black-Scholes, 2 million options", "black_scholes", "--options", 2_000_000),
        application("Black-Scholes, 20 million options", "black_scholes", "--options", 20_000_000, "--repetitions 3"),
        application("Jacobi, 500 unknowns", "jacobi", "--unknowns", 500),
        application("Jacobi, 5000 unknowns", "jacobi", "--unknowns", 5000, "--repetitions 3"),
    ],
    "break-even": [break_even(SHM, 3), break_even(TCP, 3)],
    **PYTHON_CASES,
    "hot-verbs": [
        *on_verbs("Hot 8 B call, `verbs`", 25, 8, 300 * VERBS_SCALE, 30),
        Turns(
            25,
            probe(f"verbs-turns --repetitions {300 * VERBS_SCALE}", RDMA, VERBS),
            [Ratio("Hot 8 B call, `verbs`, unbound", "floor", "verbs floor", at_most(1.1))],
            "unpinned",
        ),
    ],
    "large-verbs": on_verbs("1 MiB `echo`, `verbs`", 5, MIB, 5 * VERBS_SCALE, 200),
    "instructions": [
        instructions("a hot call", 400),
        instructions("a pipelined call", 250, "--in-flight 32 --repetitions 64", "pipelined"),
    ],
    "idle-workers-verbs": [
        Turns(
            None,
            {"alone": beside_idle_workers(0), "rfaas": beside_idle_workers(1000)},
            [Ratio("The client's instructions beside 1,000 idle workers", "alone", "none", at_most(1.2), key="client")],
        )
    ],
    "cold-verbs": [
        cold("On verbs", "verbs", 1, run.leases(RDMA, 5, 700), spawns=10)
        if IN_GUEST
        else cold("On verbs", "verbs", 9, run.leases(RDMA, 15, 50))
    ],
    "memory-verbs": [
        memory("verbs", Limit("Idle executor on `verbs`, pinned", under_mib(1), who="executor", key="pinned_kib"))
    ],
    "break-even-verbs": [break_even(RDMA, 1, "--repetitions 5" if IN_GUEST else "")],
    **GRAPH_CASES,
}
