"""How figures are written. The end of a figure's key says what its unit is."""

import math
import statistics

MIB = 2**20


def short(number: float) -> str:
    return f"{number:.{0 if number >= 99.95 else 1 if number >= 9.995 else 2}f}"


def duration(us: float) -> str:
    if math.isinf(us):
        return "not reached"
    if us >= 1000:
        return f"{short(us / 1e6)} s" if us >= 1e6 else f"{short(us / 1000)} ms"
    return f"{us:.3f} µs" if 0 < us < 1 else f"{short(us)} µs"


def size(count: float) -> str:
    unit, name = (MIB, "MiB") if count >= MIB else (1024, "KiB") if count >= 1024 else (1, "B")
    return f"{count / unit:.{4 if count / unit >= 999.5 else 3}g} {name}"


def show(key: str, figure: float | None) -> str:
    if figure is None:
        return "failed"
    match key.rpartition("_")[2]:
        case "us":
            return duration(figure)
        case "ms":
            return duration(1000 * figure)
        case "second":
            return f"{short(figure / 1e6)} M/s" if figure >= 1e6 else f"{short(figure / 1e3)} k/s"
        case "bytes":
            return size(figure)
        case "kib":
            return size(1024 * figure)
    return short(figure)


def spread(figures: list[float]) -> str:
    """The median, and the quartiles in brackets."""
    if len(figures) < 2:
        return short(figures[0]) if figures else "failed"
    low, middle, high = map(short, statistics.quantiles(figures, method="inclusive"))
    return f"{middle} ({low} to {high})"
