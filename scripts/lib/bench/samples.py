"""The lines of samples.jsonl, and statistics over them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

Result = dict[str, Any]

# A virtual machine's cores move. Distances within this factor count as one placement.
ONE_PLACEMENT = 1.3


@dataclass
class Sample:
    case: str
    variant: str
    round: int
    who: str
    distances: list[float | None] = field(default_factory=list)  # Spin floors before and after.
    result: Result = field(default_factory=dict)
    failed: str = ""

    def to_json(self) -> str:
        members = {key: value for key, value in asdict(self).items() if value or key == "variant"}
        return json.dumps({"version": 1, **members})


class Samples(list[Sample]):
    @staticmethod
    def read(file: Path) -> "Samples":
        samples = Samples()
        for line in file.read_text().splitlines():
            sample = Sample(**{k: v for k, v in json.loads(line).items() if k != "version"})
            result = sample.result
            warm = result.get("hot_timeout_ms") == 0 and "in_flight" in result
            if warm and result.get("sleeps_per_call", 0) < 0.9:
                sample.result, sample.failed = {}, "the worker was not asleep"
            samples.append(sample)
        return samples

    def of_case(self, case: str) -> "Samples":
        return Samples(sample for sample in self if sample.case == case)

    def of(self, variant: str, who: str) -> "Samples":
        return Samples(sample for sample in self if (sample.variant, sample.who) == (variant, who))

    def figures(self, key: str) -> list[float]:
        return [sample.result[key] for sample in self if sample.result.get(key) is not None]

    def median(self, key: str) -> float | None:
        return median(self.figures(key))

    def mostly_failed(self) -> bool:
        failed = {sample.round for sample in self if sample.failed}
        return 2 * len(failed) >= len({sample.round for sample in self})


def median(figures: list[float]) -> float | None:
    return statistics.median(figures) if figures else None


@dataclass
class Pair:
    """Two figures of one round."""

    ours: float
    theirs: float
    distances: list[float | None]

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def distance(self) -> float:
        return median([distance for distance in self.distances if distance]) or 0

    @property
    def steady(self) -> bool:
        known = [distance for distance in self.distances if distance]
        return known == self.distances and (not known or max(known) <= ONE_PLACEMENT * min(known))


def pair_up(ours: Samples, theirs: Samples, key: str, their_key: str = "") -> list[Pair]:
    """Two figures of the same sample saw the same placement, so they have no distances."""
    their_key = their_key or key
    return [
        Pair(a.result[key], b.result[their_key], [] if a is b else a.distances + b.distances)
        for a in ours
        for b in theirs
        if a.round == b.round and a.result.get(key) is not None and b.result.get(their_key)
    ]


def by_placement(pairs: list[Pair]) -> list[list[Pair]]:
    groups: list[list[Pair]] = []
    for pair in sorted((p for p in pairs if p.steady and p.distances), key=lambda p: p.distance):
        if not groups or pair.distance > ONE_PLACEMENT * groups[-1][0].distance:
            groups.append([])
        groups[-1].append(pair)
    return groups
