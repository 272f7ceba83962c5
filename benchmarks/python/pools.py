"""pools.py POOL [MEASUREMENT...]: measures a Python pool of two workers, and prints the figures as JSON.

Every pool has its default settings, runs the same function of this script, and has each result checked. A spawned
worker imports this script, so the large imports are made where they are needed.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

WORKERS = 2
Figures = dict[str, float]


def identity(value: Any) -> Any:
    return value


class Pool(NamedTuple):
    call: Callable[[Any], Any]
    map: Callable[[range], list[Any]]


# Each of these does its imports, and returns what makes the pool.
Maker = Callable[[], AbstractContextManager[Pool]]


def standard_interface(make: Callable[[], Any]) -> Maker:
    @contextmanager
    def open_pool() -> Iterator[Pool]:
        with make() as pool:
            yield Pool(
                lambda value: pool.submit(identity, value).result(), lambda items: list(pool.map(identity, items))
            )

    return open_pool


def ours() -> Maker:
    import rfaas

    return standard_interface(lambda: rfaas.Executor(WORKERS))


def process_pool(method: str) -> Maker:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    return standard_interface(lambda: ProcessPoolExecutor(WORKERS, multiprocessing.get_context(method)))


def loky_pool() -> Maker:
    import loky

    return standard_interface(lambda: loky.ProcessPoolExecutor(WORKERS))


def dask_pool() -> Maker:
    from distributed import Client

    @contextmanager
    def open_pool() -> Iterator[Pool]:
        with Client(n_workers=WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            yield Pool(
                lambda value: client.submit(identity, value, pure=False).result(),
                lambda items: client.gather(client.map(identity, items, pure=False)),
            )

    return open_pool


def ray_pool(*, compiled: bool) -> Maker:
    import ray
    from ray.dag import InputNode

    class Actor:
        def identity(self, value: Any) -> Any:
            return value

    @contextmanager
    def open_pool() -> Iterator[Pool]:
        with ray.init(num_cpus=WORKERS, include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False):
            if compiled:
                actor = ray.remote(Actor).remote()
                with InputNode() as given:
                    graph = actor.identity.bind(given).experimental_compile()
                start = graph.execute
            else:
                start = ray.remote(identity).remote
            yield Pool(lambda value: ray.get(start(value)), lambda items: ray.get([start(item) for item in items]))

    return open_pool


POOLS: dict[str, Callable[[], Maker]] = {
    "rfaas": ours,
    "fork": lambda: process_pool("fork"),
    "spawn": lambda: process_pool("spawn"),
    "loky": loky_pool,
    "dask": dask_pool,
    "ray": lambda: ray_pool(compiled=False),
    "ray-graph": lambda: ray_pool(compiled=True),
}


def median_seconds(action: Callable[[], Any], is_right: Callable[[Any], bool], most: int) -> float:
    """After one run to warm up, unless that takes a second. It stops repeating after a second."""
    times: list[float] = []
    spent = 0.0
    while len(times) <= most and spent < 1:
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
        spent += times[-1]
        if not is_right(result):
            sys.exit("a result is wrong")
        del result
    return statistics.median(times[1:] or times)


def measure_call(pool: Pool) -> Figures:
    return {"call_us": 1e6 * median_seconds(lambda: pool.call(1), lambda result: result == 1, 50_000)}


def map_seconds(pool: Pool, count: int, most: int) -> float:
    return median_seconds(lambda: pool.map(range(count)), lambda results: results == list(range(count)), most)


def measure_map(pool: Pool) -> Figures:
    return {"items_per_second": 10_000 / map_seconds(pool, 10_000, 30)}


def measure_array(pool: Pool) -> Figures:
    import numpy

    array = numpy.arange(8 << 20, dtype=float)
    pool.call(array[:1])  # The worker imports NumPy.
    start = time.perf_counter()
    pool.call(array)
    first = time.perf_counter() - start
    later = median_seconds(lambda: pool.call(array), lambda result: numpy.array_equal(result, array), 15)
    return {"first_array_ms": 1e3 * first, "array_ms": 1e3 * later}


def measure_long_map(pool: Pool) -> Figures:
    return {f"item_of_{count}_us": 1e6 * map_seconds(pool, count, 2) / count for count in (10**6, 10**7)}


def tree_cpu_seconds(process: int | str) -> float:
    from pathlib import Path

    total = 0.0
    for thread in Path(f"/proc/{process}/task").iterdir():
        if thread.name != str(os.getpid()):  # That one only measures.
            total += int((thread / "schedstat").read_text().split()[0]) / 1e9
        total += sum(map(tree_cpu_seconds, (thread / "children").read_text().split()))
    return total


def measure_idle(_pool: Pool) -> Figures:
    """What the pool's threads and processes use in a second, from half a second after the last task."""
    time.sleep(0.5)
    before = tree_cpu_seconds("self")
    time.sleep(2)
    return {"idle_ms": 1e3 * (tree_cpu_seconds("self") - before) / 2}


MEASUREMENTS = {
    "call": measure_call,
    "map": measure_map,
    "array": measure_array,
    "long-map": measure_long_map,
    "idle": measure_idle,
}


def main(name: str, *measurements: str) -> None:
    open_pool = POOLS[name]()
    start = time.perf_counter()
    with open_pool() as pool:
        if pool.call(1) != 1:
            sys.exit("a result is wrong")
        figures = {"start_ms": 1e3 * (time.perf_counter() - start)}
        for measurement in measurements:
            figures |= MEASUREMENTS[measurement](pool)
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
