"""How rFaaS, each floor and each peer is run once. A time is that of a whole round trip."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from .hosts import ROOT, Host, MeasurementError, Words, last_line, run
from .samples import Result

IMAGE = "rfaas-bench"  # A container image, which is made for any node whose flags name it.
DEADLINE = "--timeout 60"


@dataclass
class Testbed:
    """What a contender runs on. Servers start on first use, and end when `servers` is closed."""

    built: Path
    near: Host
    far: Host
    servers: ExitStack = field(default_factory=ExitStack)
    started: dict[Hashable, Words | MeasurementError] = field(default_factory=dict)

    def client_flags(self, server: "Node | EchoServer") -> Words:
        if server not in self.started:
            self.servers.callback(self.started.pop, server)
            try:
                self.started[server] = server.start(self)
            except MeasurementError as error:
                self.started[server] = error  # Later rounds do not wait for it again.
        if isinstance(flags := self.started[server], MeasurementError):
            raise flags
        return flags


Contender = Callable[[Testbed], Result]


def on_client_core() -> Words:
    return ["taskset", "-c", max(os.sched_getaffinity(0))]


def fabric_domain(provider: str, host: Host) -> str:
    return "shm" if provider == "shm" else host.link


@dataclass(frozen=True)
class Node:
    """An executor manager with a key of its own."""

    transport: str
    flags: str = ""
    far: bool = False
    provider: str = ""  # libfabric's.

    def quiet(self) -> Self:
        """No spare executor starts beside the timed calls."""
        return replace(self, flags=f"{self.flags} --spares 0")

    def fabric_flags(self, host: Host) -> Words:
        domain = fabric_domain(self.provider, host)
        flags = ["--fabric-provider", self.provider, "--fabric-domain", domain]
        return flags if self.provider else []

    def start(self, bed: Testbed) -> Words:
        host, name = bed.far if self.far else bed.near, f"node{len(bed.started)}"
        address, key = host.address(self.transport), host.scratch / f"{name}.key"
        if IMAGE in self.flags:
            make_container_image(bed)
        command = [bed.built / "bin/executor_manager", "--listen", f"{address}:0", "--key-file"]
        command += [key, *self.flags.split()]
        port = host.serve(bed.servers, 2, *command, *self.fabric_flags(host))

        database, own_key = (bed.near.scratch / f"{name}.{end}" for end in ("json", "client-key"))
        entry = {"node": "bench", "address": address, "port": port, "cores": 0, "memory": 0}
        database.write_text(json.dumps({"executors": [entry]}))
        own_key.touch(0o600)
        own_key.write_text(host.run("cat", key))
        flags = ["--executors-database", database, "--key-file", own_key]
        return [*flags, "--transport", self.transport, *self.fabric_flags(bed.near)]


@dataclass(frozen=True)
class EchoServer:
    """The far end of a floor or of gRPC, on one core."""

    program: str
    transport: str = "tcp"
    far: bool = True

    def start(self, bed: Testbed) -> Words:
        program, *words = self.program.split()
        host = bed.far if self.far else bed.near
        address = host.address(self.transport)
        port = host.serve(bed.servers, 1, bed.built / program, *words, "--serve", f"{address}:0")
        return ["--server", f"{address}:{port}"]


@dataclass(frozen=True)
class Program:
    """One of the build folder's, which prints a JSON object. {scratch} stands for a folder."""

    command: str
    servers: tuple[Node | EchoServer, ...] = ()
    bound: bool = False
    minutes: int = 2  # After which it has failed.

    def plus(self, flags: str) -> Self:
        return replace(self, command=f"{self.command} {flags}")

    def output(self, bed: Testbed) -> str:
        program, *words = (word.format(scratch=bed.near.scratch) for word in self.command.split())
        flags = [flag for server in self.servers for flag in bed.client_flags(server)]
        core = on_client_core() if self.bound else []
        return run(*core, bed.built / program, *words, *flags, minutes=self.minutes)

    def __call__(self, bed: Testbed) -> Result:
        return Result(json.loads(self.output(bed)))


# --- rFaaS


def probe(command: str, *servers: Node | EchoServer) -> Program:
    """With no node, it leases from this machine as Client::local does."""
    return Program(f"bin/bench_probe {command}", servers)


def on_node(node: Node, command: str) -> Program:
    return Program(f"{command} --json", (node,))


def default_calls(node: Node, size: int, repetitions: int) -> Program:
    """Every setting is at its default, so nothing is bound to a core."""
    return on_node(node, f"bin/warm_benchmarker --size {size} --repetitions {repetitions}")


def bound_calls(node: Node, size: int, repetitions: int, hot_timeout: int = -1) -> Program:
    flags = f"--pin --hot-timeout {hot_timeout} {DEADLINE}"
    return default_calls(node.quiet(), size, repetitions).plus(flags)


def leases(node: Node, repetitions: int, pause_ms: int, cached: bool = False) -> Program:
    command = f"bin/cold_benchmarker --repetitions {repetitions} --pause {pause_ms} {DEADLINE}"
    return on_node(node, command if cached else f"{command} --uncached")


def with_large_library(program: Program) -> Contender:
    """The sample library and random bytes, which a node must take like any others."""

    def measure(bed: Testbed) -> Result:
        if not (library := bed.near.scratch / "libfunctions.so").exists():
            sample = (bed.built / "examples/libfunctions.so").read_bytes()
            library.write_bytes(sample + os.urandom(50_000_000))
        return program.plus("--functions {scratch}/libfunctions.so")(bed)

    return measure


def manager_memory(node: Node) -> Contender:
    def measure(bed: Testbed) -> Result:
        database = Path(str(bed.client_flags(node)[1]))
        port = json.loads(database.read_text())["executors"][0]["port"]
        process = find(r"pid=(\d+)", run("ss", "-Hltnp", f"sport = :{port}"))
        status = Path(f"/proc/{process}/status").read_text()
        return {"resident_kib": int(find(r"VmRSS:\s*(\d+)", status))}

    return measure


def make_container_image(bed: Testbed) -> None:
    """Podman gets settings and a store of its own, which last as long as the servers."""
    folder = bed.near.scratch / "podman"
    folder.mkdir(exist_ok=True)
    store, state, engine = (json.dumps(f"{folder}/{name}") for name in ("store", "run", "engine"))
    settings = {
        "CONTAINERS_STORAGE_CONF": f"[storage]\ndriver='vfs'\nrunroot={state}\n"
        f"graphroot={store}\nrootless_storage_path={store}\n",
        "CONTAINERS_CONF": "[containers]\ndefault_ulimits=['nofile=1024:1024','nproc=1024:1024']\n"
        "[engine]\nruntime='runc'\ncgroup_manager='cgroupfs'\nevents_logger='none'\n"
        f"tmp_dir={engine}\n",
    }
    for variable, text in settings.items():
        (folder / variable).write_text(text)
        os.environ[variable] = str(folder / variable)
    files = [bed.built / "libexec/rfaas/executor", bed.built / "examples/libfunctions.so"]
    run(ROOT / "tests/executor_manager/make-image", IMAGE, *files)
    bed.servers.callback(subprocess.run, ["podman", "rmi", "--all", "--force"], capture_output=True)


# --- The floors, and gRPC

SOCKET = EchoServer("bin/bench_probe socket")
VERBS = EchoServer("bin/bench_probe verbs", "verbs")
GRPC = EchoServer("bin/grpc_peer")


def floor(name: str, size: int, repetitions: int) -> Program:
    return probe(f"{name} --size {size} --repetitions {repetitions}")


def echoes(server: EchoServer, size: int, repetitions: int) -> Program:
    command = f"{server.program} --size {size} --repetitions {repetitions}"
    return Program(command, (server,), bound=True)


def one_way(round_trips: Program) -> Contender:
    return lambda bed: {"median_us": round_trips(bed)["median_us"] / 2}


# --- Task graphs


def task_bench(flags: str, *nodes: Node) -> Program:
    return Program(f"bin/task_bench --json {flags}", nodes)


def across_namespaces(nodes: int, cores_each: int, program: Program) -> Contender:
    def measure(bed: Testbed) -> Result:
        name, *words = program.command.split()
        script = Path(__file__).with_name("across-namespaces")
        return Result(json.loads(run(script, bed.built, nodes, cores_each, bed.built / name, *words)))

    return measure


# --- Peers whose server answers one client. They print half of a round trip.


def find(pattern: str, text: str) -> str:
    if match := re.search(pattern, text, re.MULTILINE):
        return match[1]
    raise MeasurementError(f"it printed no figure: {last_line(text)}")


def column(number: int, text: str) -> float:
    """Of the last line that has a number there, counting from 1."""
    rows = [line.replace(",", " ").split() for line in text.splitlines()]
    for words in reversed(rows):
        if len(words) >= number and re.fullmatch(r"[\d.]*[1-9][\d.]*", words[number - 1]):
            return float(words[number - 1])
    raise MeasurementError(f"it printed no figure: {last_line(text)}")


def run_peer(bed: Testbed, transport: str, command: Callable[[Host], str], listen: str, connect: str) -> str:
    """Runs `command` as a server with the flag `listen`, and as its client with `connect`."""
    host = bed.near if transport == "shm" else bed.far
    with ExitStack() as server:
        port = host.serve(server, 1, *command(host).split(), listen, "PORT")
        client = [*command(bed.near).split(), *connect.split(), port, host.address(transport)]
        return run(*on_client_core(), *client)


def ucx_perftest(bed: Testbed, transport: str, test: str, size: int, repetitions: int) -> str:
    def command(host: Host) -> str:
        layers = "posix,cma" if transport == "shm" else "tcp"
        return f"env UCX_TLS={layers} UCX_NET_DEVICES={host.link} ucx_perftest"

    flags = f"-t {test} -s {size} -n {repetitions} -w {repetitions // 10} -f -v -p"
    return run_peer(bed, transport, command, "-p", flags)


def ucx(transport: str, size: int, repetitions: int) -> Contender:
    return lambda bed: {"median_us": 2 * column(2, ucx_perftest(bed, transport, "ucp_am_lat", size, repetitions))}


def ucx_message_rate(repetitions: int) -> Contender:
    return lambda bed: {"calls_per_second": column(8, ucx_perftest(bed, "shm", "ucp_am_bw", 8, repetitions))}


def libfabric(provider: str, size: int, repetitions: int) -> Contender:
    def command(host: Host) -> str:
        flags = f"-e rdm -p {provider} -S {size} -I {repetitions}"
        return f"env FI_TCP_IFACE={host.link} fi_pingpong {flags} -d {fabric_domain(provider, host)}"

    return lambda bed: {"mean_us": 2 * column(7, run_peer(bed, provider, command, "-B", "-P"))}


def perftest(size: int, repetitions: int) -> Contender:
    def measure(bed: Testbed) -> Result:
        command = f"ib_write_lat --rdma_cm --CPU-freq --size {size} --iters {repetitions}"
        text = run_peer(bed, "verbs", lambda _: command, "--port", "--port")
        return {"median_us": 2 * column(5, find(rf"^( *{size}\s.*)", text))}

    return measure


# --- Distributions


def keeping_times(name: str, program: Program) -> Contender:
    """Also keeps the time of each repetition, for `percentiles`."""

    def measure(bed: Testbed) -> Result:
        result = program.plus("--output-stats {scratch}/times.csv")(bed)
        rows = (bed.near.scratch / "times.csv").read_text().splitlines()[1:]
        with (bed.near.scratch / f"{name}.times").open("a") as kept:
            kept.writelines(row.rpartition(",")[2] + "\n" for row in rows)
        return result

    return measure


def percentiles(name: str) -> Contender:
    """Of all rounds together: shares of the times, and the microseconds that each exceeds."""

    def measure(bed: Testbed) -> Result:
        times = sorted(map(int, (bed.near.scratch / f"{name}.times").read_text().split()))
        shares = [s for step in range(81) if (s := 10 ** (-step / 20)) * len(times) >= 10]
        return {"percentiles": [[s, times[int((1 - s) * len(times))] / 1000] for s in shares]}

    return measure
