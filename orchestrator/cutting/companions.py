"""The data and plug-ins that a library could find relative to its own place, and so must keep near."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache, cached_property

from orchestrator.cutting.mentions import BinaryMentions
from orchestrator.wheels.file import DATA
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_runtime_data, top_of
from orchestrator.wheels.paths import folder_of, is_test_path, is_vendored, search_folders
from orchestrator.wheels.plugins import finds_itself, opens_libraries, unlinked_libraries

# Data up to this size is copied, so that it is also still where Python code or a user expects it.
_LARGEST_COPIED = 1 << 20


@dataclass(frozen=True, eq=False)
class Companions:
    """Libraries with the same surroundings share one of these, so that it is worked through once."""

    tied: tuple[str, ...] = ()
    """Plug-ins, and data too large to copy. They move with the library, or all stay."""
    copied: tuple[str, ...] = ()
    is_far: bool = False
    """Some lie beyond the library's parent folder, so the whole tree's shape must be kept."""


class Surroundings:
    def __init__(self, wheel: Wheel, bindings: set[str]) -> None:
        self._wheel = wheel
        self._bindings = bindings
        self._near = cache(self._companions_in)
        self.mentions = cache(lambda path: BinaryMentions(wheel.files[path]))

    @cached_property
    def data(self) -> list[str]:
        """The files that a library might read while it runs, sorted."""
        others = [path for path, file in self._wheel.files.items() if not file.binary and not path.startswith(DATA)]
        return sorted(path for path in others if is_runtime_data(path) and not is_test_path(path))

    @cached_property
    def plugins(self) -> list[str]:
        """The libraries that nothing links, sorted. The link graph does not show who opens them."""
        return sorted(path for path in unlinked_libraries(self._wheel.links) if path not in self._bindings)

    def companions(self, library: str) -> Companions:
        binary = self._wheel.binaries[library]
        knows_its_place, opens = finds_itself(binary), opens_libraries(binary)
        # A bundling tool has moved a vendored library already, so it cannot depend on its place.
        if is_vendored(library) or not (knows_its_place or opens):
            return _NONE
        folders = self._folders_near(library)
        far = self._named_beyond(library, folders) if knows_its_place else ()
        return self._near(folders, knows_its_place, opens, far)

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

    def _named_beyond(self, library: str, folders: tuple[str, ...]) -> tuple[str, ...]:
        """Return the files further away that its own strings lead to."""
        candidates = [*_outside(self.data, folders), *_outside(self.plugins, folders)]
        if not candidates:
            return ()
        mentions = self.mentions(library)
        return tuple(path for path in candidates if path != library and mentions.leads_to(path))

    def _companions_in(
        self, folders: tuple[str, ...], reads_data: bool, opens_plugins: bool, far: tuple[str, ...]
    ) -> Companions:
        data = [path for path in far if path not in self._wheel.binaries]
        plugins = [path for path in far if path in self._wheel.binaries]
        for folder in folders:
            if reads_data:
                data += self.data[_span(self.data, folder)]
            if opens_plugins:
                plugins += self.plugins[_span(self.plugins, folder)]
        if sum(self._wheel.files[path].packed_size for path in data) > _LARGEST_COPIED:
            return Companions(tied=(*plugins, *data), is_far=bool(far))
        return Companions(tied=tuple(plugins), copied=tuple(data), is_far=bool(far))


_NONE = Companions()


def _span(paths: list[str], folder: str) -> slice:
    """Return where, in sorted paths, those under `folder` are. It ends with a slash, which sorts just before 0."""
    return slice(bisect_left(paths, folder), bisect_left(paths, folder[:-1] + "0"))


def _outside(paths: list[str], folders: tuple[str, ...]) -> list[str]:
    rest: list[str] = []
    start = 0
    for folder in folders:
        span = _span(paths, folder)
        rest += paths[start : span.start]
        start = span.stop
    return rest + paths[start:]
