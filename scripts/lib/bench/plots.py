"""Draws the plots. Each takes the rows of its table, every one with the samples of its case."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .rows import COLD_PARTS, SIZES, BySize, ColdStart, Efficiency, Percentiles, Row
from .samples import Samples
from .units import show, size

Rows = list[tuple[Row, Samples]]

STYLES = {"rfaas": "C3.-", "floor": "C7.--", "ucx": "C0.-", "libfabric": "C2.-", "grpc": "C1.-"}
STYLES |= {"mpi": "C0.-", "openmp": "C2.-"}

# Text stays text, and the same samples give the same file.
matplotlib.rcParams["svg.fonttype"] = "none"
matplotlib.rcParams["svg.hashsalt"] = "rfaas"
matplotlib.rcParams["axes.spines.top"] = matplotlib.rcParams["axes.spines.right"] = False


def curve(axes: Axes, name: str, points: Sequence[Sequence[float]], style: str) -> None:
    label = name if points else f"{name}: failed"
    axes.plot([x for x, _ in points], [y for _, y in points], style, label=label)


def logarithmic(axes: Axes, ticks: dict[float, str], x_label: str, y_label: str) -> None:
    axes.set(xscale="log", yscale="log", xlabel=x_label, ylabel=y_label)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(color="#dddddd")


def sizes(figure: Figure, rows: Rows) -> None:
    for place, (transport, title) in enumerate([("shm", "Shared memory"), ("tcp", "TCP")], 1):
        axes = figure.add_subplot(1, 2, place, title=title, xlim=(4, 2**21))
        logarithmic(axes, {n: size(n) for n in SIZES}, "Payload, each way", "Round trip (µs)")
        for row, case in rows:
            if isinstance(row, BySize) and row.transport == transport:
                points = [(n, t) for n, t in zip(SIZES, row.medians(case), strict=True) if t]
                name = row.name + (", mean" if row.key == "mean_us" else "")
                curve(axes, name, points, STYLES[row.who])
        axes.legend(frameon=False)


def distribution(figure: Figure, rows: Rows) -> None:
    axes = figure.add_subplot(xlim=(1, 1e-4))
    ticks = {1: "least"} | {s: f"{100 * (1 - s):g}%" for s in (0.5, 0.1, 1e-2, 1e-3, 1e-4)}
    logarithmic(axes, ticks, "Percentile, of all rounds together", "Round trip of 8 bytes (µs)")
    for row, case in rows:
        if isinstance(row, Percentiles):
            complete = not any(sample.failed for sample in case if sample.who == row.who)
            points = row.own(case)[0].result["percentiles"] if complete else []
            curve(axes, row.name, points, row.style)
    figure.legend(loc="outside right upper", frameon=False)


def cold(figure: Figure, rows: Rows) -> None:
    """The totals differ a thousandfold, so each bar shows shares and has its total beside it."""
    starts = [(row, case) for row, case in rows if isinstance(row, ColdStart)]
    figure.set_figheight(1.3 + 0.32 * len(starts))
    axes = figure.add_subplot(xlim=(0, 1), ylim=(len(starts) - 0.4, -0.6))
    axes.set_xlabel("Share of the time from asking for the lease to holding its first result")
    axes.xaxis.set_major_formatter("{x:.0%}")
    for line, (row, case) in enumerate(starts):
        times = [time or 0 for time in row.parts(case)]
        shares = [time / (sum(times) or 1) for time in times]
        lefts = [sum(shares[:part]) for part in range(len(shares))]
        bars = axes.barh(line, shares, 0.7, lefts, color=["C7", "C0", "C1", "C2", "C3", "silver"])
        axes.text(1.01, line, show(row.key, row.own(case).median(row.key)), va="center")
    axes.set_yticks(range(len(starts)), [row.name for row, _ in starts])
    figure.legend(bars, COLD_PARTS, loc="outside upper center", ncols=len(bars), frameon=False)


def efficiency(figure: Figure, rows: Rows) -> None:
    panels = [(row, case) for row, case in rows if isinstance(row, Efficiency)]
    lines = (len(panels) + 1) // 2
    figure.set_figheight(0.4 + 3 * lines)
    figure.suptitle("The stencil, with a task for each worker in each step")
    for place, (row, case) in enumerate(panels, 1):
        axes = figure.add_subplot(lines, 2, place, title=row.name, xscale="log", ylim=(0, 1.02))
        axes.set(xlabel="Length of a task (µs)", ylabel="Efficiency")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
        axes.grid(color="#dddddd")
        axes.axhline(0.5, color="C7", linestyle="--", linewidth=1)
        for who, label in row.labels.items():
            curve(axes, label, row.points(case, who), STYLES[who.removesuffix("-tcp")])
        axes.legend(frameon=False)


def draw(file: Path, rows: Rows) -> None:
    """The file's name says which plot it is."""
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    {"sizes": sizes, "distribution": distribution, "cold": cold, "efficiency": efficiency}[file.stem](figure, rows)
    figure.savefig(file, metadata={"Date": None})
