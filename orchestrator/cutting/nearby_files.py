"""The files that are copied along with binaries that may read what lies around them.

No suffix or folder name proves that a file is not read, so every file counts: headers, tests and Python code too.
A copy harms nobody, because the file is also still in its place.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from orchestrator.linkage.binary_strings import BinaryStrings, WheelStrings
from orchestrator.linkage.self_location import MOST_COPIED
from orchestrator.wheels.file import DATA
from orchestrator.wheels.manifest import IDENTITY_FILE
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_cmake_config, top_of
from orchestrator.wheels.paths import is_vendored, search_folders

_QUICKLY_SEARCHED = 8 << 20
_CMAKE_CONFIGS = ("Config.cmake", "-config.cmake")
_GENERATED_MODULES = ("__init__.py", "__main__.py", IDENTITY_FILE, "_folders.py")


def can_be_copied(wheel: Wheel, path: str) -> bool:
    """A second copy of a library would have state of its own, and bytecode is for one Python."""
    file = wheel.files[path]
    if path.startswith(DATA) or path.endswith(".pyc") or file.damage or path in _GENERATED_MODULES:
        return False
    if binary := wheel.binaries.get(path):
        return binary.executable and not binary.uses_python and not wheel.links.edges[path]
    return not file.binary


def files_to_copy(wheel: Wheel, candidates: Sequence[str], readers: Sequence[str], strings: WheelStrings) -> list[str]:
    """Return all candidates if they are small. Otherwise, the kinds that fit, and what the readers' strings name."""
    # A copy is made once, so it costs less than keeping binaries of that size in every Python's wheel.
    limit = max(MOST_COPIED, packed_size(wheel, readers))
    by_suffix = defaultdict(list)
    for path in candidates:
        by_suffix[PurePosixPath(path).suffix].append(path)
    copied: list[str] = []
    too_large: list[str] = []
    total = 0
    for size, paths in sorted((packed_size(wheel, paths), paths) for paths in by_suffix.values()):
        total += size
        (copied if total <= limit else too_large).extend(paths)
    if too_large:
        named = BinaryStrings.union(map(strings.of, readers))
        copied += filter(named.may_build_path_of, too_large)
    # `find_package` could take the copy of a configuration for the real one.
    if any(map(is_cmake_config, copied)) and not any(strings.holds(path, *_CMAKE_CONFIGS) for path in readers):
        return [path for path in copied if not is_cmake_config(path)]
    return copied


def packed_size(wheel: Wheel, paths: Sequence[str]) -> int:
    return sum(wheel.files[path].packed_size for path in paths)


def clashes_when_flat(path: str) -> bool:
    """Whether a copy would be taken for one of the native package's own modules, or by `find_package`."""
    return path.partition("/")[2] in _GENERATED_MODULES or is_cmake_config(path)


def must_keep_shape(wheel: Wheel, readers: Sequence[str], copies: Sequence[str], strings: WheelStrings) -> bool:
    """Whether a reader could miss a file if the main package's folder became the native package's."""
    # Flattening changes the way from one top-level folder to another, and gathers what lies in `.libs`.
    tops = set(map(top_of, [*readers, *copies]))
    if len(tops) > 1 or any(map(is_vendored, readers)):
        return True
    # It also leaves out the files that clash. Keeping the shape is quicker than searching large binaries for their
    # names, unless a search path leads out of the package and would have to be edited.
    searched = {top_of(folder) for path in readers for folder in search_folders(wheel.binaries[path], path)}
    if packed_size(wheel, readers) > _QUICKLY_SEARCHED and searched <= tops:
        return True
    return any(strings.holds(path, "__init__.", "__.py", *_CMAKE_CONFIGS) for path in readers)
