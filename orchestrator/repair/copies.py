"""One file a library. Links such as libfoo.so and libfoo.so.1.2 become copies in a wheel, and load twice."""

from orchestrator.binaries.names import base_name, library_stem
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, join


def drop_copies(wheel: Wheel, by_soname: bool) -> tuple[Wheel, dict[str, str]]:
    """Keep one copy, under its SONAME or else its shortest name. Also say what became of each path."""
    groups: list[list[str]] = []
    for path, binary in wheel.binaries.items():
        if not binary.executable and not binary.extension:
            related = [group for group in groups if any(_are_copies(wheel, path, other) for other in group)]
            groups = [group for group in groups if group not in related]
            groups.append([path, *(other for group in related for other in group)])
    files = dict(wheel.files)
    fates = {}
    for paths in groups:
        kept = min(paths, key=lambda path: (base_name(folder_of(path)) != "lib", "/" not in path, len(path), path))
        soname = wheel.binaries[kept].soname
        target = join(folder_of(kept), base_name(soname)) if by_soname and soname else kept
        if target in wheel.binaries and target not in paths:
            target = kept
        member = files[kept]
        for path in paths:
            del files[path]
            fates[path] = target
        files[target] = member.moved_to(target)
    return wheel.with_files(files.values()), fates


def _are_copies(wheel: Wheel, one: str, other: str) -> bool:
    """Builds of one library in different folders, as for different processors, are not copies."""
    first, second = wheel.files[one], wheel.files[other]
    binary, rival = wheel.binaries[one], wheel.binaries[other]
    if not binary.soname or binary.soname != rival.soname:
        return first.digest == second.digest and library_stem(one) == library_stem(other)
    # Installing rewrites the search path in place, so the build tree's copy differs in that alone.
    is_installed_copy = first.size == second.size and binary.search != rival.search
    return folder_of(one) == folder_of(other) or first.digest == second.digest or is_installed_copy
