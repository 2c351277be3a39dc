"""Which binaries may learn where they lie, and so may read the files around them."""

from functools import cached_property

from orchestrator.binaries.names import is_hashed
from orchestrator.linkage.binary_strings import WheelStrings
from orchestrator.pycode.reader import code_of
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import is_vendored
from orchestrator.wheels.plugins import finds_itself, reaches_the_loader

MOST_COPIED = 4 << 20
"""In compressed bytes. So much is copied however small the binaries are that may read it."""
_LOCATORS_IN_PYTHON = ("dladdr", "dl_iterate_phdr", "/proc/self/maps", "_dyld_get_image_name", "GetModuleFileName")


def is_bundled(wheel: Wheel, path: str) -> bool:
    """Whether a bundling tool has moved the library already, so that it cannot depend on its place."""
    # libtool also has a folder `.libs`. auditwheel always puts a hash into the name.
    return is_vendored(path) and (wheel.binaries[path].format != "elf" or is_hashed(path))


class SelfLocation:
    def __init__(self, wheel: Wheel, strings: WheelStrings) -> None:
        self._wheel = wheel
        self._strings = strings

    def is_possible(self, path: str) -> bool:
        """Whether the binary may learn its path, or other code may do so for it. The cheap questions come first."""
        if is_bundled(self._wheel, path):
            return False
        if path in self._by_imports or self._python_asks:
            return True
        needed = self._wheel.links.reachable([path])
        return any(self._reads_memory_map(other) for other in needed if not is_bundled(self._wheel, other))

    @cached_property
    def _by_imports(self) -> set[str]:
        links = self._wheel.links
        own = [path for path in links.binaries if not is_bundled(self._wheel, path)]
        locators = [path for path, binary in links.binaries.items() if finds_itself(binary)]
        locators += [path for path in own if reaches_the_loader(links.binaries[path])]
        # A binary may ask a library that it links. It may also be the one that is asked about.
        asking = [path for path in own if finds_itself(links.binaries[path])]
        return links.depending_on(locators) | set(links.reachable(asking))

    @cached_property
    def _python_asks(self) -> bool:
        return code_of(self._wheel).uses(*_LOCATORS_IN_PYTHON).is_possible

    def _reads_memory_map(self, path: str) -> bool:
        """Linux lists each loaded file in /proc/PID/maps, and reading that needs no telling import."""
        if self._wheel.binaries[path].format != "elf":
            return False
        return self._strings.holds(path, "/proc") and self._strings.holds(path, "maps", "map_files")
