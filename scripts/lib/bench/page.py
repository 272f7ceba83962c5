"""The parts of a page that scripts/bench writes.

A part whose first line names a pattern holds the cases that match it. The part with none holds the rest.
"""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

PART = re.compile(r"(<!-- scripts/bench writes (?:(\S+) )?from here -->\n)(.*?)(<!-- to here -->\n)", re.DOTALL)


def patterns(page: str) -> list[str]:
    return [part[2] or "" for part in PART.finditer(page)]


def pattern_of(case: str, page: str) -> str:
    return next((pattern for pattern in patterns(page) if fnmatchcase(case, pattern)), "")


def rewritten(page: str, contents: Callable[[str], str]) -> str:
    """`contents` gets each part's pattern. If it returns nothing, that part stays as it is."""
    return PART.sub(lambda part: part[1] + (contents(part[2] or "") or part[3]) + part[4], page)
