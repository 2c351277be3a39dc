"""Deciding which part each library goes to, and naming the parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from orchestrator.binaries.names import base_name
from orchestrator.errors import InputError
from orchestrator.parts.grouping import Extras, LibraryGroups
from orchestrator.parts.packing import pack
from orchestrator.recipe.model import OptionalModules
from orchestrator.wheels.manifest import Part
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.native import NativeWheel
from orchestrator.wheels.packages import identifier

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
