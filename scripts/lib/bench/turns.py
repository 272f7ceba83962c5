"""What a case of scripts/bench is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .contenders import Contender, Program
from .rows import Row


@dataclass
class Turns:
    """Contenders that alternate, and the rows about them. List side by side those whose ratio matters."""

    rounds: int | None  # The default for --rounds. None runs once, whatever that says.
    contenders: Mapping[str, Contender] | Program  # A lone program takes the turns by itself.
    rows: Sequence[Row] = ()
    variant: str = ""  # Tells these samples from the others of their case.
    watch_cores: bool = False  # Puts a brief spin floor around each sample.
