"""Lists of names that ship as data. `scripts/maintenance/update-system-lists` writes them.

A line in square brackets gives labels, such as a version or processors, to the names on the lines below it.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple


class NameList(NamedTuple):
    labels: list[str]
    names: list[str]


@cache
def read_list(path: Path) -> list[NameList]:
    _comment, *sections = path.read_text(encoding="utf-8").split("\n[")
    parts = [section.partition("]") for section in sections]
    return [NameList(heading.split(), body.split()) for heading, _, body in parts]
