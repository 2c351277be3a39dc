"""One file a library. Links such as libfoo.so and libfoo.so.1.2 become copies in a wheel, and load twice."""

from collections import defaultdict

from orchestrator.binaries.names import base_name, library_stem
from orchestrator.linkage.paths import folder_of, join
from orchestrator.wheels.model import Wheel


def drop_copies(wheel: Wheel, by_soname: bool) -> tuple[Wheel, dict[str, str]]:
    """Keep one copy, under its SONAME or else its shortest name. Also say what became of each path."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    by_digest: dict[tuple[str, str], tuple[str, str]] = {}
    for path, binary in wheel.binaries.items():
        if not binary.executable and not binary.extension:
            # Builds of one library in different folders, as for different processors, are not copies.
            in_folder = (folder_of(path), binary.soname or path)
            same_bytes = (wheel.files[path].digest, binary.soname or library_stem(path))
            groups[by_digest.setdefault(same_bytes, in_folder)].append(path)
    files = dict(wheel.files)
    fates = {}
    for paths in groups.values():
        kept = min(paths, key=lambda path: (base_name(folder_of(path)) != "lib", "/" not in path, len(path), path))
        soname = wheel.binaries[kept].soname
        target = join(folder_of(kept), base_name(soname)) if by_soname and soname else kept
        if target in wheel.binaries and target not in paths:
            target = kept
        member = files[kept]
        for path in paths:
            del files[path]
            fates[path] = target
        files[target] = member
    return wheel.with_files(files), fates
