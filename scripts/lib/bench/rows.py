"""The report's tables, and the kinds of row that a case can add to them."""

import math
import operator
import statistics
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from enum import Enum

from .samples import Samples, by_placement, median, pair_up
from .units import duration, show, size, spread

COLD_PARTS = ["connect", "submit", "spawn_connect", "initialize", "execute", "other"]
SIZES = [8, 512, 8192, 65536, 2**20]


class Table(Enum):
    """A title and the heads of the columns, in the order of the report."""

    TARGETS = "Targets", "Case | rFaaS | Beside | Ratio | Rounds | Target | Met"
    REMARKS = "", ""
    PLACEMENTS = "By the placement of the cores", "Ratio | Spin floor at the time | Median | Rounds"
    OTHERS = "Other comparisons", "Case | rFaaS | Beside | Ratio | Rounds"
    SIZE = "Latency by size", " | ".join(["Round trip", *map(size, SIZES)])
    DISTRIBUTION = "Distribution", ""
    COLD = (
        "Cold starts",
        f"Lease to first result | Median | Times the spawn floor | `{'` | `'.join(COLD_PARTS)}`",
    )
    CROWD = (
        "More hot workers than cores",
        "On two cores | Calls | Of those with one worker | Median | p99 | Slowest client, of an even share",
    )
    APPLICATIONS = (
        "Applications",
        "On two cores, `shm` | OpenMP | rFaaS | Of OpenMP's speed | Target | Met",
    )
    BREAK_EVEN = (
        "The shortest function for which offloading pays",
        "Transport | Round trip | Faster than local from | 1.8 times as fast from",
    )
    METG = (
        "The shortest tasks that keep the cores half busy (METG)",
        "Workers | Pattern | Tasks in a step | rFaaS | Open MPI | OpenMP tasks",
    )
    EFFICIENCY = "Efficiency by the length of a task", ""
    FAILURES = "Failed measurements", "Case | Of | Rounds | Reason"


Lines = Iterator[tuple[Table, list[str]]]


@dataclass(frozen=True)
class Target:
    text: str
    is_met_by: Callable[[float], bool]

    def cells(self, figures: list[float], samples: Samples) -> list[str]:
        if not figures or samples.mostly_failed():
            return [self.text, "**failed**"]
        return [self.text, "yes" if self.is_met_by(statistics.median(figures)) else "**no**"]


def bound(words: str, holds: Callable[[float, float], bool]) -> Callable[[float], Target]:
    return lambda limit: Target(f"{words} {limit:g}", lambda figure: holds(figure, limit))


at_most = bound("at most", operator.le)
at_least = bound("at least", operator.ge)
below = bound("below", operator.lt)


def under_mib(limit: int) -> Target:
    return Target(f"under {limit} MiB", lambda kib: kib < 1024 * limit)


def under_bytes(limit: int) -> Target:
    return Target(f"under {limit} B", lambda count: count < limit)


@dataclass
class Row:
    """Says something about the figure `key`, in the samples that `who` has in one variant."""

    name: str
    _: KW_ONLY
    who: str = "rfaas"
    key: str = "median_us"
    variant: str = ""  # The report sets it to that of the row's turns.

    def own(self, case: Samples) -> Samples:
        return case.of(self.variant, self.who)

    def lines(self, case: Samples) -> Lines:
        raise NotImplementedError


@dataclass
class Ratio(Row):
    """Our figure over that of `other` in the same round. `label` is what to call theirs."""

    other: str
    label: str
    target: Target | None = None
    other_key: str = ""  # If it is not the same as ours.
    by_placement: bool = False  # Also puts it in the table of that name.

    def lines(self, case: Samples) -> Lines:
        ours, theirs = self.own(case), case.of(self.variant, self.other)
        their_key = self.other_key or self.key
        every = pair_up(ours, theirs, self.key, their_key)
        steady = [pair for pair in every if pair.steady]
        pairs = steady if len(steady) >= 3 else every
        ratios = [pair.ratio for pair in pairs]
        our_figure = median([pair.ours for pair in pairs] or ours.figures(self.key))
        their_figure = median([pair.theirs for pair in pairs] or theirs.figures(their_key))
        beside = f"{self.label}: {show(their_key, their_figure)}"
        cells = [self.name, show(self.key, our_figure), beside, spread(ratios)]
        cells.append(f"{len(pairs)} of {len(ours)}")
        if self.target:
            yield Table.TARGETS, cells + self.target.cells(ratios, Samples(ours + theirs))
        else:
            yield Table.OTHERS, cells
        if self.by_placement and len(groups := by_placement(every)) > 1:
            for group in groups:
                floor = duration(statistics.median(pair.distance for pair in group))
                quartiles = spread([pair.ratio for pair in group])
                yield Table.PLACEMENTS, [f"{self.name}, to {self.label}", floor, quartiles, str(len(group))]


@dataclass
class Limit(Row):
    """A target for the figure itself. With a `label`, the floor's is shown beside it."""

    target: Target
    label: str = ""

    def lines(self, case: Samples) -> Lines:
        ours, theirs = self.own(case), case.of(self.variant, "floor")
        figures = ours.figures(self.key)
        beside = f"{self.label}: {show(self.key, theirs.median(self.key))}" if self.label else ""
        rounds = f"{len(figures)} of {len(ours)}"
        cells = [self.name, show(self.key, median(figures)), beside, "", rounds]
        yield Table.TARGETS, cells + self.target.cells(figures, ours)


class Remark(Row):
    """A sentence under the targets. Each {key} in it stands for the least such figure."""

    def lines(self, case: Samples) -> Lines:
        ours = self.own(case)
        if results := [sample.result for sample in ours if self.key in sample.result]:
            least = {key: min(ours.figures(key)) for key, value in results[0].items() if isinstance(value, float | int)}
            yield Table.REMARKS, [self.name.format(**least)]


class BySize(Row):
    """It belongs to the variant "TRANSPORT SIZE" of the first size, and shows those of all."""

    @property
    def transport(self) -> str:
        return self.variant.split()[0]

    def medians(self, case: Samples) -> list[float | None]:
        return [case.of(f"{self.transport} {count}", self.who).median(self.key) for count in SIZES]

    def lines(self, case: Samples) -> Lines:
        yield Table.SIZE, [f"{self.name}, `{self.transport}`", *(show(self.key, time) for time in self.medians(case))]


@dataclass
class Percentiles(Row):
    """A curve in the plot of the distributions."""

    style: str

    def lines(self, case: Samples) -> Lines:
        yield Table.DISTRIBUTION, []


class ColdStart(Row):
    def parts(self, case: Samples) -> list[float | None]:
        """The median of each of COLD_PARTS. The last is what the others leave of the total."""
        keys = [f"{part}_median_us" for part in COLD_PARTS[:-1]]
        ours = self.own(case)
        results = [sample.result for sample in ours if sample.result]
        other = [max(result[self.key] - sum(result[key] for key in keys), 0) for result in results]
        return [*map(ours.median, keys), median(other)]

    def lines(self, case: Samples) -> Lines:
        ours = self.own(case)
        ratios = [pair.ratio for pair in pair_up(ours, case.of(self.variant, "floor"), self.key)]
        total, *parts = (show("us", time) for time in [ours.median(self.key), *self.parts(case)])
        yield Table.COLD, [self.name, total, spread(ratios), *parts]


class Crowd(Row):
    """Its `who` is the number of workers."""

    def lines(self, case: Samples) -> Lines:
        ours = self.own(case)
        pairs = pair_up(ours, case.of(self.variant, "1"), "calls_per_second")
        keys = ["calls_per_second", "median_us", "p99_us", "slowest_share"]
        rate, middle, tail, share = (show(key, ours.median(key)) for key in keys)
        scaling = show("ratio", median([pair.ratio for pair in pairs]))
        share = "" if self.variant == "one-client" else share
        yield Table.CROWD, [self.name, rate, scaling, middle, tail, share]


@dataclass
class Application(Row):
    target: Target

    def lines(self, case: Samples) -> Lines:
        ours = self.own(case)
        times = [show(key, ours.median(key)) for key in ("openmp_ms", "offloaded_ms")]
        speeds = ours.figures("speed_against_openmp")
        verdict = self.target.cells(speeds, ours)
        yield Table.APPLICATIONS, [self.name, *times, spread(speeds), *verdict]


class BreakEven(Row):
    def lines(self, case: Samples) -> Lines:
        ours = self.own(case)
        cells = [self.name, show("us", ours.median("round_trip_us"))]
        for key in "break_even_us", "efficient_us":
            times = [math.inf if s.result.get(key) is None else s.result[key] for s in ours if s.result]
            cells.append(show(key, statistics.median_high(times) if times else None))
        yield Table.BREAK_EVEN, cells


@dataclass
class Metg(Row):
    """Its name says where the workers are. `mpi` and `openmp` say whose samples are the peers', if any."""

    pattern: str
    width: int
    mpi: str = ""
    openmp: str = ""

    def lines(self, case: Samples) -> Lines:
        cells = [self.name, self.pattern.replace("-", " ").capitalize(), str(self.width)]
        for who in self.who, self.mpi, self.openmp:
            times = [s.result["metg_us"] or math.inf for s in case.of(self.variant, who) if s.result]
            cells.append(who and show("us", statistics.median_high(times) if times else None))
        yield Table.METG, cells


@dataclass
class Efficiency(Row):
    """A panel in the plot of efficiency, with a label for each contender."""

    labels: dict[str, str]

    def points(self, case: Samples, who: str) -> list[tuple[float, float]]:
        """Lengths in microseconds, and efficiencies. Each is the median of the rounds."""
        sweeps = [sample.result["points"] for sample in case.of(self.variant, who) if sample.result]
        return [
            (
                statistics.median(point["task_us"] for point in alike),
                statistics.median(point["task_us"] / point["granularity_us"] for point in alike),
            )
            for alike in zip(*sweeps, strict=False)
        ]

    def lines(self, case: Samples) -> Lines:
        yield Table.EFFICIENCY, []
