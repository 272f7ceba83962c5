"""The cases that measure the Python package, with the scripts of benchmarks/python."""

import json
from dataclasses import dataclass, replace

from .contenders import Contender, Node, Testbed, default_calls
from .hosts import ROOT, last_line, run
from .rows import Limit, Lines, Ratio, Row, Table, Target, at_least, at_most
from .samples import Result, Samples, median, pair_up
from .turns import Turns
from .units import show, spread

PEERS = {"fork": "`ProcessPoolExecutor`", "loky": "loky", "dask": "Dask", "ray": "Ray"}


def script(name: str, *arguments: str) -> Contender:
    """It has a network of its own, since Ray and Dask would pick an outside interface."""

    def contender(bed: Testbed) -> Result:
        alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        variables = [f"PYTHONPATH={bed.built}/python", "RAY_USAGE_STATS_ENABLED=0", f"TMPDIR={bed.near.scratch}"]
        command = [ROOT / ".cache/venv/bin/python3", ROOT / "benchmarks/python" / name]
        words = [word.format(built=bed.built) for word in arguments]
        return Result(
            json.loads(
                last_line(
                    run(*alone, "env", "--unset=PYTHONDONTWRITEBYTECODE", *variables, *command, *words, minutes=5)
                )
            )
        )

    return contender


@dataclass
class SpeedUp(Ratio):
    """Their time over ours."""

    def lines(self, case: Samples) -> Lines:
        ours, theirs = self.own(case), case.of(self.variant, self.other)
        factors = [1 / pair.ratio for pair in pair_up(ours, theirs, self.key)]
        beside = f"{self.label}: {show(self.key, theirs.median(self.key))}"
        cells = [f"{self.name}, times faster", show(self.key, ours.median(self.key)), beside, spread(factors)]
        cells.append(f"{len(factors)} of {len(ours)}")
        if self.target:
            yield Table.TARGETS, cells + self.target.cells(factors, Samples(ours + theirs))
        else:
            yield Table.OTHERS, cells


@dataclass
class Surcharge(Row):
    """Our time less that of `other` in the same round."""

    other: str
    label: str
    target: Target

    def lines(self, case: Samples) -> Lines:
        ours, theirs = self.own(case), case.of(self.variant, self.other)
        extra = [pair.ours - pair.theirs for pair in pair_up(ours, theirs, self.key)]
        beside = f"{self.label}: {show(self.key, theirs.median(self.key))}"
        cells = [self.name, show(self.key, ours.median(self.key)), beside, f"+ {show(self.key, median(extra))}"]
        yield Table.TARGETS, [*cells, f"{len(extra)} of {len(ours)}", *self.target.cells(extra, Samples(ours + theirs))]


def under(limit: float, unit: str) -> Target:
    return Target(f"under {limit:g} {unit}", lambda figure: figure < limit)


def beside_peers(row: type[Ratio], name: str, key: str, factor: int) -> list[Row]:
    """The target is set against the standard pool."""
    return [row(name, who, label, at_least(factor) if who == "fork" else None, key=key) for who, label in PEERS.items()]


def pools() -> Turns:
    contenders = {who: script("pools.py", who, "call", "map", "array") for who in ["rfaas", *PEERS]}
    contenders["ray-graph"] = script("pools.py", "ray-graph", "call")
    call, array = "Python: `submit(f, 1).result()`", "Python: a 64 MiB array there and back"
    rows = [
        *beside_peers(SpeedUp, call, "call_us", 10),
        SpeedUp(call, "ray-graph", "Ray's compiled graph", at_least(1), key="call_us"),
        *beside_peers(Ratio, "Python: `map` over 10,000 small items", "items_per_second", 50),
        *beside_peers(SpeedUp, array, "array_ms", 15),
        SpeedUp(f"{array}, the first", "fork", PEERS["fork"], key="first_array_ms"),
        *(SpeedUp(START, who, PEERS[who], key="start_ms") for who in PEERS),
    ]
    return Turns(3, contenders, rows)


START = "Python: from making the pool to its first result"
LONG_MAP = Ratio("Python: an item of a `map` over 10 million", "rfaas", "over 1 million", at_most(1.5))

PYTHON_CASES = {
    "python-pools": [pools()],
    "python-start": [
        Turns(
            15,
            {who: script("pools.py", who) for who in ("rfaas", "spawn")},
            [SpeedUp(START, "spawn", "`ProcessPoolExecutor` with spawn", at_least(1), key="start_ms")],
        )
    ],
    "python-scaling": [
        Turns(
            3,
            {"rfaas": script("pools.py", "rfaas", "idle", "long-map")},
            [
                replace(LONG_MAP, key="item_of_10000000_us", other_key="item_of_1000000_us"),
                Limit("Python: an idle pool's CPU time in a second", under(1, "ms"), key="idle_ms"),
            ],
        )
    ],
    "python-native": [
        Turns(
            9,
            {
                "rfaas": script("native_call.py", "{built}/examples/libfunctions.so"),
                "c++": default_calls(Node("shm"), 8, 200_000),
            },
            [Surcharge("Python: a native 8 B call", "c++", "from C++", under(1, "µs"))],
        )
    ],
    "python-grid-search": [
        Turns(
            3,
            {who: script("grid_search.py", who) for who in ("rfaas", "loky")},
            [
                SpeedUp(
                    "Python: a grid search through joblib, with the workers' start", "loky", "loky", key="first_ms"
                ),
                SpeedUp("Python: the same search again", "loky", "loky", key="second_ms"),
            ],
        )
    ],
}
