"""One file a library. Links such as libfoo.so and libfoo.so.1.2 become copies in a wheel, and load twice."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from orchestrator.formats.binaries.names import base_name, library_stem
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folder_of, join
from orchestrator.split.repair.sameness import have_same_code

Naming = Callable[[Wheel, str], str]
"""Given the copy that is kept, says at which path."""


class Deduplicated(NamedTuple):
    wheel: Wheel
    survivors: dict[str, str]
    """For each library's former path, the path of the one copy that is left."""


def under_soname(wheel: Wheel, path: str) -> str:
    """The loader asks for a library by its SONAME. One with quite another name is opened by that."""
    soname = wheel.binaries[path].soname
    return join(folder_of(path), base_name(soname)) if soname and library_stem(soname) == library_stem(path) else path


def under_shortest_name(wheel: Wheel, path: str) -> str:
    """Linkers ask for libfoo.so, so keeping that name keeps `-lfoo` working."""
    return path


def drop_copies(wheel: Wheel, naming: Naming) -> Deduplicated:
    survivors: dict[str, str] = {}
    kept = []
    sets = {min(copies, key=_preference): copies for copies in _sets_of_copies(wheel)}
    wanted = Counter(naming(wheel, best) for best in sets)
    for best, copies in sets.items():
        target = naming(wheel, best)
        is_another_library = target not in copies and (target in wheel.binaries or wanted[target] > 1)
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
    """Builds for different processors may have one SONAME. Even equal ones are then opened by their own paths."""
    outer, inner = sorted((folder_of(one), folder_of(other)), key=len)
    # A build leaves links beside a library, and stray copies at the top of the wheel or of a package.
    is_near = outer == inner or not outer or ("/" not in outer and inner.startswith(f"{outer}/"))
    return is_near and library_stem(one) == library_stem(other) and have_same_code(wheel.files[one], wheel.files[other])
