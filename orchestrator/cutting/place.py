"""Where moved files go inside the native package, so that large libraries need no edit."""

from collections.abc import Collection

from orchestrator.binaries.names import base_name
from orchestrator.linkage.reach import outward_folders, still_finds
from orchestrator.wheels.file import DATA
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import top_of
from orchestrator.wheels.paths import folder_of, is_vendored, search_folders


def place(wheel: Wheel, moving: Collection[str], main: str, package: str, layout: str) -> dict[str, str]:
    """Map each moving path to its path in the native wheel."""
    nested = {path: f"{package}/{path}" for path in moving}
    flat = _flat(wheel, moving, main, package)
    if layout == "nested" or len(set(flat.values())) < len(flat):
        return nested
    return flat if layout == "flat" or _bytes_to_edit(wheel, flat) <= _bytes_to_edit(wheel, nested) else nested


def flat_path(path: str, main: str, package: str) -> str:
    """`main/lib/x` keeps its depth, and so its search paths into other wheels."""
    top, _, rest = path.partition("/")
    if rest and top in (main, package):
        return f"{package}/{rest}"
    return f"{package}/_data/{rest}" if path.startswith(DATA) else f"{package}/{path}"


def _flat(wheel: Wheel, moving: Collection[str], main: str, package: str) -> dict[str, str]:
    libraries = [path for path in moving if path in wheel.binaries and not wheel.binaries[path].executable]
    loose = {path for path in libraries if is_vendored(path) or not folder_of(path)}
    placed = {path: flat_path(path, main, package) for path in moving}
    # Vendored libraries join the largest library, whose `$ORIGIN` then finds them.
    largest = max(
        (path for path in libraries if path not in loose), key=lambda path: wheel.files[path].size, default=None
    )
    home = folder_of(placed[largest]) if largest else f"{package}/lib"
    taken = set(placed.values())
    for path in sorted(loose):
        if (target := f"{home}/{base_name(path)}") not in taken:
            taken.add(target)
            placed[path] = target
    return placed


def _bytes_to_edit(wheel: Wheel, placed: dict[str, str]) -> int:
    providers = wheel.links
    tops = set(map(top_of, wheel.binaries))
    total = 0
    for old, new in placed.items():
        if binary := wheel.binaries.get(old):
            needs = providers.edges[old]
            inward = all(still_finds(binary, name, (old, at), (new, placed.get(at, at))) for name, at in needs.items())
            outward = outward_folders(binary, old, needs, tops, wheel.platform)
            if not inward or not {*outward} <= {*search_folders(binary, new)}:
                total += wheel.files[old].size
    return total
