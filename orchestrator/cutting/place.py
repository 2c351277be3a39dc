"""Where moved files go inside the native package, so that large libraries need no edit."""

from collections.abc import Collection
from typing import Literal

from orchestrator.binaries.names import base_name
from orchestrator.linkage.reach import Placing, outward_folders, still_finds
from orchestrator.wheels.file import DATA
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, is_vendored, search_folders

Shape = Literal["auto", "flat", "nested"]
"""The recipe's `split.layout`."""


def place(wheel: Wheel, moving: Collection[str], main: str, package: str, shape: Shape) -> dict[str, str]:
    """Map each moving path to its path in the native wheel."""
    nested = {path: f"{package}/{path}" for path in moving}
    flat = _flat(wheel, moving, main, package)
    flat_paths_clash = len(set(flat.values())) < len(flat)
    if shape == "nested" or flat_paths_clash:
        return nested
    if shape == "flat":
        return flat
    return flat if _bytes_to_edit(wheel, flat) <= _bytes_to_edit(wheel, nested) else nested


def flat_path(path: str, main: str, package: str) -> str:
    """`main/lib/x` keeps its depth, and so its search paths into other wheels."""
    top, _, rest = path.partition("/")
    if rest and top in (main, package):
        return f"{package}/{rest}"
    return f"{package}/_data/{rest}" if path.startswith(DATA) else f"{package}/{path}"


def _flat(wheel: Wheel, moving: Collection[str], main: str, package: str) -> dict[str, str]:
    placed = {path: flat_path(path, main, package) for path in moving}
    libraries = [path for path in moving if path in wheel.binaries and not wheel.binaries[path].executable]
    loose = {path for path in libraries if is_vendored(path) or not folder_of(path)}
    own = [path for path in libraries if path not in loose]
    # Vendored libraries join the largest library, whose `$ORIGIN` then finds them.
    largest = max(own, key=lambda path: wheel.files[path].size, default=None)
    home = folder_of(placed[largest]) if largest else f"{package}/lib"
    taken = set(placed.values())
    for path in sorted(loose):
        target = f"{home}/{base_name(path)}"
        if target not in taken:
            taken.add(target)
            placed[path] = target
    return placed


def _bytes_to_edit(wheel: Wheel, placed: dict[str, str]) -> int:
    own_folders = set(map(folder_of, wheel.binaries))
    binaries = [path for path in placed if path in wheel.binaries]
    return sum(wheel.files[path].size for path in binaries if _needs_edit(wheel, path, placed, own_folders))


def _needs_edit(wheel: Wheel, path: str, placed: dict[str, str], own_folders: set[str]) -> bool:
    binary, needs = wheel.binaries[path], wheel.links.edges[path]
    for name, library in needs.items():
        after = Placing(placed[path], placed.get(library, library))
        if not still_finds(binary, name, Placing(path, library), after):
            return True
    outward = outward_folders(binary, path, needs, own_folders, wheel.platform)
    return not set(outward) <= set(search_folders(binary, placed[path]))
