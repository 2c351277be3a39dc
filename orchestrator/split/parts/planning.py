"""Deciding which part each library goes to, and naming the parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from packaging.utils import canonicalize_name

from orchestrator.base.errors import InputError
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.manifest import Part
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import identifier
from orchestrator.recipe.model import OptionalModules
from orchestrator.split.parts.grouping import Extras, LibraryGroups

# Putting things of known sizes into as few bins as hold them.

Item = TypeVar("Item")

_MOST_TRIES = 200_000
"""Finding the very fewest can take for ever, so the search stops here."""


def pack(sizes: Mapping[Item, int], room: int, first_room: int) -> list[list[Item]]:
    """Return the bins. The first has less room than the others, and may be empty. No item is larger than `room`."""
    fewest = 1 + max(0, -(-(sum(sizes.values()) - first_room) // room))
    # The given order is the best where it needs no further bin: libraries then lie with those that they need.
    best = _first_fit(list(sizes), sizes, room, first_room)
    largest_first = sorted(sizes, key=lambda item: -sizes[item])
    best = min(best, _first_fit(largest_first, sizes, room, first_room), key=len)
    while len(best) > fewest:
        fewer = _search(largest_first, sizes, [first_room, *[room] * (len(best) - 2)])
        if fewer is None:
            break
        best = fewer
    return best


def _first_fit(items: list[Item], sizes: Mapping[Item, int], room: int, first_room: int) -> list[list[Item]]:
    bins: list[list[Item]] = [[]]
    free = [first_room]
    for item in items:
        number = next((number for number, left in enumerate(free) if sizes[item] <= left), len(free))
        if number == len(free):
            bins.append([])
            free.append(room)
        bins[number].append(item)
        free[number] -= sizes[item]
    return bins


def _search(items: list[Item], sizes: Mapping[Item, int], free: list[int]) -> list[list[Item]] | None:
    """Try each bin for each item in turn, and go back when one fits nowhere."""
    chosen: list[int] = []
    start = 0
    for _ in range(_MOST_TRIES):
        if len(chosen) == len(items):
            return [[item for item, own in zip(items, chosen, strict=True) if own == n] for n in range(len(free))]
        size = sizes[items[len(chosen)]]
        # Two bins with the same room left are the same choice.
        fitting = (n for n in range(start, len(free)) if size <= free[n] and free[n] not in free[:n])
        if (number := next(fitting, None)) is not None:
            chosen.append(number)
            free[number] -= size
            start = 0
        elif chosen:
            number = chosen.pop()
            free[number] += sizes[items[len(chosen)]]
            start = number + 1
        else:
            break
    return None


# Deciding which part each library goes to, and naming the parts.

_SMALLER = (
    "`--debug-symbols` or `--gpu-arch` may shrink it. Otherwise raise the limit, or build it as several libraries."
)


@dataclass(frozen=True)
class Sizes:
    """Bytes in an archive."""

    limit: int | None
    of_library: Mapping[str, int]
    """With its alias, and its entries in the archive's tables."""
    of_first: int
    """What the first part holds besides libraries."""
    of_further: int
    """The same for each other part."""


def plan_parts(
    native: NativeWheel[Wheel], groups: LibraryGroups, optional: Sequence[OptionalModules], sizes: Sizes
) -> dict[Part, list[str]]:
    """Return the further parts with their libraries. Raise InputError if no division can keep the limit."""
    movable = groups.movable(optional)
    plan = {}
    for extras in sorted({frozenset[str](), *movable.values()}, key=sorted):
        libraries = {path: sizes.of_library[path] for path in movable if movable[path] == extras}
        for number, paths in enumerate(_bins(libraries, extras, groups, sizes), 1):
            if extras or number > 1:
                plan[_part(native, extras, number)] = paths
    return plan


def _bins(libraries: Mapping[str, int], extras: Extras, groups: LibraryGroups, sizes: Sizes) -> list[list[str]]:
    if sizes.limit is None:
        return [list(libraries)]
    room = sizes.limit - sizes.of_further
    for path, size in libraries.items():
        if size > room:
            whole = size + sizes.of_further
            raise InputError(
                f"{base_name(path)} alone needs a wheel of {whole:,} bytes, over {sizes.limit:,}.", _SMALLER
            )
    if extras:
        return pack(libraries, room, room)
    anchored = sorted(groups.anchored, key=lambda path: -sizes.of_library[path])
    fixed = sizes.of_first + sum(sizes.of_library[path] for path in anchored)
    if fixed > sizes.limit:
        lines = [f"\n  {path}, {sizes.of_library[path]:,} bytes: {groups.anchored[path]}" for path in anchored[:5]]
        lines.append(f"\n  data and other files, {sizes.of_first:,} bytes")
        raise InputError(
            f"What must stay together takes {fixed:,} bytes, over {sizes.limit:,}:{''.join(lines)}", _SMALLER
        )
    return pack(libraries, room, sizes.limit - fixed)


def _part(native: NativeWheel[Wheel], extras: Extras, number: int) -> Part:
    """A name depends on nothing that changes with a release, because each must be registered."""
    words = [*sorted(extras), *([f"part{number}"] if number > 1 else [])]
    name = canonicalize_name("-".join([native.wheel.name, *words]))
    return Part(
        name=name, package="_".join([native.manifest.package, *map(identifier, words)]), extras=tuple(sorted(extras))
    )
