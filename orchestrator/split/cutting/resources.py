"""A library's resources: the plug-ins and large data that it is likely to look for, and that move or stay with it.

What it merely could read is copied: see `can_be_copied`.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from orchestrator.audit.linkage.binary_strings import MOST_COPIED, WheelStrings, is_bundled
from orchestrator.formats.wheels.file import DATA
from orchestrator.formats.wheels.links import asks_for_its_path, opens_libraries, unlinked_libraries
from orchestrator.formats.wheels.manifest import IDENTITY_FILE
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import is_cmake_config, is_runtime_data, top_of
from orchestrator.formats.wheels.paths import folder_of, is_test_path, is_vendored, search_folders

# The files that are copied along with binaries that may read what lies around them.
#
# No suffix or folder name proves that a file is not read, so every file counts: headers, tests and Python code too.
# A copy harms nobody, because the file is also still in its place.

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


def are_too_large(wheel: Wheel, copies: Sequence[str], readers: Sequence[str]) -> bool:
    """A copy is made once, so it costs less than keeping binaries of that size in every Python's wheel."""
    return packed_size(wheel, copies) > max(MOST_COPIED, packed_size(wheel, readers))


def files_to_copy(candidates: Sequence[str], readers: Sequence[str], strings: WheelStrings) -> list[str]:
    """`find_package` could take the copy of a configuration for the real one, so only a named one is copied."""
    if any(map(is_cmake_config, candidates)) and not any(strings.holds(path, *_CMAKE_CONFIGS) for path in readers):
        return [path for path in candidates if not is_cmake_config(path)]
    return list(candidates)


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


# A library's resources: the plug-ins and large data that it is likely to look for, and that move or stay with it.

# Data up to this size is copied, so that it is also still where Python code or a user expects it.
_LARGEST_COPIED = 1 << 20
_WHOLE_WHEEL = ("",)
"""As folders: only the root, under which every path lies."""


@dataclass(frozen=True, eq=False)
class Resources:
    """Libraries that may look for the same files share one of these, so that it is worked through once."""

    tied: tuple[str, ...] = ()
    """Plug-ins, and data too large to copy. They move with the library, or all stay."""
    copied: tuple[str, ...] = ()
    is_far: bool = False
    """Some may be reached by way of site-packages, so the whole tree's shape must be kept."""


class _Reach(NamedTuple):
    """Where one library may look for files."""

    top: str
    """The top-level folder that it lies in."""
    data_folders: tuple[str, ...]
    plugin_folders: tuple[str, ...]
    far: tuple[str, ...]
    """Files outside those folders that its strings name."""


class ResourceFinder:
    def __init__(self, wheel: Wheel, bindings: set[str], is_used_in_place: Callable[[str], bool]) -> None:
        self._wheel = wheel
        self._bindings = bindings
        self._resources = cache(self._gather)
        self._is_used_in_place = is_used_in_place
        self.strings = WheelStrings(wheel)

    @cached_property
    def data(self) -> list[str]:
        """The files that may leave their place for a library's sake, sorted."""
        others = [path for path, file in self._wheel.files.items() if not file.binary and not path.startswith(DATA)]
        return sorted(path for path in others if is_runtime_data(path) and not is_test_path(path))

    @cached_property
    def data_size(self) -> int:
        return packed_size(self._wheel, self.data)

    @cached_property
    def plugins(self) -> list[str]:
        """The libraries that nothing links, sorted. The link graph does not show who opens them."""
        return sorted(path for path in unlinked_libraries(self._wheel.links) if path not in self._bindings)

    def resources_of(self, library: str) -> Resources:
        binary = self._wheel.binaries[library]
        knows_its_place, opens = asks_for_its_path(binary), opens_libraries(binary)
        if is_bundled(self._wheel, library) or not (knows_its_place or opens):
            return _NONE
        folders = self._folders_near(library)
        data_folders: tuple[str, ...] = ()
        far: tuple[str, ...] = ()
        if knows_its_place:
            # A compiler may turn a short path into instructions, where no search for strings finds it.
            # So if all the wheel's data is small, all of it goes with it.
            data_folders = _WHOLE_WHEEL if self.data_size <= _LARGEST_COPIED else folders
            far = self._named(library, [*_outside(self.data, data_folders), *_outside(self.plugins, folders)])
        plugin_folders = folders if opens else ()
        return self._resources(_Reach(top_of(library), data_folders, plugin_folders, far))

    def _folders_near(self, library: str) -> tuple[str, ...]:
        """Return its parent folder, since lib/ has siblings such as share/, and the folders that it searches."""
        own = folder_of(library)
        folders = {folder_of(own) or own, *search_folders(self._wheel.binaries[library], library)}
        prefixes = sorted(f"{folder}/" for folder in folders if folder and top_of(folder) == top_of(library))
        outermost: list[str] = []
        for prefix in prefixes:
            if not prefix.startswith(tuple(outermost)):
                outermost.append(prefix)
        return tuple(outermost)

    def _named(self, library: str, candidates: list[str]) -> tuple[str, ...]:
        """Return the candidates that the library's own strings lead to."""
        if not candidates:
            return ()
        strings = self.strings.of(library)
        return tuple(path for path in candidates if path != library and strings.leads_to(path))

    def _gather(self, reach: _Reach) -> Resources:
        data = [path for path in reach.far if path not in self._wheel.binaries]
        plugins = [path for path in reach.far if path in self._wheel.binaries]
        for folder in reach.data_folders:
            data += self.data[_span(self.data, folder)]
        for folder in reach.plugin_folders:
            plugins += self.plugins[_span(self.plugins, folder)]
        is_far = bool(reach.far) or any(top_of(path) != reach.top for path in data)
        if self._is_better_moved(data):
            return Resources(tied=(*plugins, *data), is_far=is_far)
        return Resources(tied=tuple(plugins), copied=tuple(data), is_far=is_far)

    def _is_better_moved(self, data: list[str]) -> bool:
        size = packed_size(self._wheel, data)
        if size <= _LARGEST_COPIED:
            return False
        # Data that cannot move would keep the library in place, so somewhat more of it is copied.
        return size > MOST_COPIED or not any(map(self._is_used_in_place, data))


_NONE = Resources()


def _span(paths: list[str], folder: str) -> slice:
    """Return where, in sorted paths, those under `folder` are. It ends with a slash, which sorts just before 0."""
    if not folder:
        return slice(0, len(paths))
    return slice(bisect_left(paths, folder), bisect_left(paths, folder[:-1] + "0"))


def _outside(paths: list[str], folders: tuple[str, ...]) -> list[str]:
    """Return the paths that lie under none of the folders. Both are sorted."""
    rest: list[str] = []
    start = 0
    for folder in folders:
        span = _span(paths, folder)
        rest += paths[start : span.start]
        start = span.stop
    return rest + paths[start:]
