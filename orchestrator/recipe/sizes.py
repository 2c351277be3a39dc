"""Sizes as people write them."""

import re

_UNITS = {"": 1, "b": 1} | {
    f"{prefix}{ending}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def quantity_of(text: str, units: dict[str, int]) -> int | None:
    """Return None unless the text is a number with one of these units."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", text.strip().lower())
    return int(float(found[1]) * units[found[2]]) if found and found[2] in units else None


def bytes_of(size: str | int) -> int | None:
    """`100MiB` gives 104857600."""
    return quantity_of(str(size), _UNITS)
