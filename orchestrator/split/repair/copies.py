"""One file a library. Links such as libfoo.so and libfoo.so.1.2 become copies in a wheel, and load twice."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from orchestrator.formats.binaries.names import base_name, library_stem
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folder_of, join

Naming = Callable[[Wheel, str], str]
"""Given the copy that is kept, says at which path."""


class Deduplicated(NamedTuple):
    wheel: Wheel
    survivors: dict[str, str]
    """For each library's former path, the path of the one copy that is left."""


def under_soname(wheel: Wheel, path: str) -> str:
    """The loader asks for a library by its SONAME."""
    soname = wheel.binaries[path].soname
    return join(folder_of(path), base_name(soname)) if soname else path


def under_shortest_name(wheel: Wheel, path: str) -> str:
    """Linkers ask for libfoo.so, so keeping that name keeps `-lfoo` working."""
    return path


def drop_copies(wheel: Wheel, naming: Naming) -> Deduplicated:
    survivors: dict[str, str] = {}
    kept = []
    for copies in _sets_of_copies(wheel):
        best = min(copies, key=_preference)
        target = naming(wheel, best)
        is_another_library = target in wheel.binaries and target not in copies
        if is_another_library:
            target = best
        kept.append(wheel.files[best].moved_to(target))
        survivors |= dict.fromkeys(copies, target)
    return Deduplicated(wheel.without(survivors).adding(kept), survivors)


def _preference(path: str) -> tuple[bool, bool, int, str]:
    """A sort key: in a lib folder, then in any folder, then the shortest."""
    return base_name(folder_of(path)) != "lib", "/" not in path, len(path), path


def _sets_of_copies(wheel: Wheel) -> list[list[str]]:
    # Copies share a SONAME or their contents, so only such files are compared.
    relatives: dict[str, list[str]] = defaultdict(list)
    for path, binary in wheel.binaries.items():
        if not binary.executable and not binary.extension:
            relatives[binary.soname or wheel.files[path].digest].append(path)
    return [copies for paths in relatives.values() for copies in _grouped(wheel, paths)]


def _grouped(wheel: Wheel, paths: list[str]) -> list[list[str]]:
    groups: list[list[str]] = []
    for path in paths:
        merged = [path]
        for group in list(groups):
            if any(_are_copies(wheel, path, other) for other in group):
                groups.remove(group)
                merged += group
        groups.append(merged)
    return groups


def _are_copies(wheel: Wheel, one: str, other: str) -> bool:
    """Builds of one library in different folders, as for different processors, are not copies."""
    first, second = wheel.files[one], wheel.files[other]
    if not wheel.binaries[one].soname:
        return library_stem(one) == library_stem(other)
    # Installing rewrites the search path in place, so the build tree's copy differs in that alone.
    is_installed_copy = first.size == second.size and wheel.binaries[one].search != wheel.binaries[other].search
    return folder_of(one) == folder_of(other) or first.digest == second.digest or is_installed_copy
