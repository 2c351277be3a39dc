"""Which files a binary seems to know by name, or to look for around itself. This is evidence only."""

import mmap
import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.files import scratch_folder
from orchestrator.formats.binaries.contents import constant_data
from orchestrator.formats.binaries.names import base_name, is_hashed
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.links import finds_itself, reaches_the_loader
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import is_vendored

_PATH_LIKE = re.compile(rb"[\w./\\%+{}-]{4,}")
_NOT_IN_A_WHEEL = ("/usr/", "/etc/", "/proc/", "/sys/", "/dev/", "/opt/", "/tmp/", "/var/", "/home/", "//")


class BinaryStrings:
    """The names of files and folders in the constant data of binaries."""

    def __init__(self, *files: WheelFile) -> None:
        self._names: set[str] = set()
        self._folders: set[str] = set()
        for text in set().union(*map(_path_like_strings, files)):
            if text.startswith(_NOT_IN_A_WHEEL) or ("." not in text and "/" not in text):
                continue
            self._names.add(base_name(text))
            if "/" in text:
                # "%s/../share/%s" says "share".
                parts = [part for part in text.split("/") if part.strip(".") and not set("%{") & set(part)]
                self._folders.add("/".join(parts))

    @classmethod
    def union(cls, parts: Iterable["BinaryStrings"]) -> "BinaryStrings":
        whole = cls()
        for part in parts:
            whole._names |= part._names
            whole._folders |= part._folders
        return whole

    def names(self, path: str) -> bool:
        name = base_name(path)
        # A name with no suffix is too easily an ordinary word.
        return "." in name and name in self._names

    def names_program(self, path: str) -> bool:
        """A program's name may have no suffix. It then counts only as the end of a path."""
        return base_name(path) in self._names

    def names_folder(self, folder: str) -> bool:
        """Whether a path with a slash in it is the folder, or the last parts of the way there."""
        parts = folder.split("/")
        return any("/".join(parts[start:]) in self._folders for start in range(len(parts)))

    def leads_to(self, path: str) -> bool:
        """Whether it names the file, or by a path with a slash in it, a folder that the file lies in."""
        parts = path.split("/")
        # For demo/share/x these are demo/share, share, demo/share/x, share/x and x.
        # "demo" alone is left out, because the top-level package is named everywhere.
        sub_paths = ("/".join(parts[start:end]) for end in range(2, len(parts) + 1) for start in range(end))
        return self.names(path) or not self._folders.isdisjoint(sub_paths)


class WheelStrings:
    """Questions about the strings of a wheel's binaries. Each binary is read only when it is asked about."""

    def __init__(self, wheel: Wheel) -> None:
        self._wheel = wheel
        self.of = cache(lambda path: BinaryStrings(wheel.files[path]))
        self._held: dict[tuple[str, tuple[str, ...]], bool] = {}

    def holds(self, path: str, *texts: str) -> bool:
        """Whether one of `texts` is anywhere in the file. A compiler may put a short string among the instructions."""
        if (path, texts) not in self._held:
            with (
                scratch_folder() as scratch,
                _on_disk(self._wheel.files[path], scratch).open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                self._held[path, texts] = any(data.find(text.encode()) >= 0 for text in texts)
        return self._held[path, texts]


def _on_disk(file: WheelFile, scratch: Path) -> Path:
    return file.unpacked or file.extract(scratch / "binary")


def _path_like_strings(file: WheelFile) -> set[str]:
    found: set[bytes] = set()
    with scratch_folder() as scratch:
        for chunk in constant_data(_on_disk(file, scratch)):
            found.update(_PATH_LIKE.findall(chunk))
    return {text.decode().replace("\\", "/") for text in found}


# Which binaries may learn where they lie, and so may read the files around them.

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
