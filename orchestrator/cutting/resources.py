"""A library's resources: the plug-ins and large data that it is likely to look for, and that move or stay with it.

What it merely could read is copied: see `nearby_files`.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from orchestrator.cutting.nearby_files import packed_size
from orchestrator.linkage.binary_strings import WheelStrings
from orchestrator.linkage.self_location import MOST_COPIED, is_bundled
from orchestrator.wheels.file import DATA
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_runtime_data, top_of
from orchestrator.wheels.paths import folder_of, is_test_path, search_folders
from orchestrator.wheels.plugins import asks_for_its_path, opens_libraries, unlinked_libraries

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
