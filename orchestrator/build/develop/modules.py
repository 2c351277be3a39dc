"""Which of a wheel's modules are the checkout's own, and so are not installed."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

import msgspec

from orchestrator.build.source.snapshot import Snapshot
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.metadata import digest_of
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folder_of, folders_above, join
from orchestrator.recipe.model import Patch
from orchestrator.split.repair.generated.loader import loader_name
from orchestrator.split.repair.patches import apply_patches

_FOLLOWS_LINKS = re.compile(rb"\.resolve\(|realpath\(")


class Modules(msgspec.Struct):
    """The modules that come from the checkout, by their paths in site-packages."""

    sources: dict[str, str] = {}
    """The path of each in the checkout."""
    hooked: set[str] = set()
    """Those that a finished wheel makes import the pair's loader."""
    patched: dict[str, str] = {}
    """Those that the recipe patches, each with the SHA-256 of the text that was patched."""
    shifted: set[str] = set()
    """Those whose patches add or remove lines."""
    resolving: set[str] = set()
    """Those that follow links in their own path."""
    data: set[str] = set()
    """The other files that the build only copied from a package's folder."""
    neighbours: set[str] = set()
    """The folders of site-packages to which the binaries' search paths lead."""

    @property
    def folders(self) -> dict[str, str]:
        """The checkout's folder for each package: the one that most of its modules come from."""
        counts = Counter((folder_of(place), folder_of(source)) for place, source in self.sources.items())
        return {package: folder for (package, folder), _ in reversed(counts.most_common()) if package}

    def forget(self, place: str) -> None:
        self.sources.pop(place, None)
        self.patched.pop(place, None)
        self.shifted.discard(place)
        self.resolving.discard(place)


def sources_of(raw: Wheel, snapshot: Snapshot) -> dict[str, str]:
    """Map each module that the build only copied to the file that it was copied from."""
    twins: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for path, source in snapshot.items():
        if path.endswith(".py"):
            twins[base_name(path), source.wheel_digest].append(path)
    modules = [file for file in raw.files.values() if file.path.endswith(".py") and not file.path.startswith(DATA)]
    found = Modules()
    for file in modules:
        if source_path := _surest_source(file, twins[base_name(file.path), file.digest], snapshot):
            found.sources[file.path] = source_path
    # An empty __init__.py has many twins. Its neighbours tell which it is.
    folders = found.folders
    for file in modules:
        if file.path not in found.sources and folder_of(file.path) in folders:
            beside = join(folders[folder_of(file.path)], base_name(file.path))
            if beside in snapshot and snapshot[beside].wheel_digest == file.digest:
                found.sources[file.path] = beside
    return found.sources


def copied_data(raw: Wheel, modules: Modules, snapshot: Snapshot) -> set[str]:
    """Return the wheel's files, other than modules, that lie in the checkout just where their package does."""
    folders = modules.folders
    data = set()
    for place, file in raw.files.items():
        package = next((folder for folder in folders_above(place) if folder in folders), None)
        source = snapshot.get(join(folders[package], place.removeprefix(f"{package}/"))) if package else None
        if source and source.wheel_digest == file.digest and place not in modules.sources and not file.binary:
            data.add(place)
    return data


def _surest_source(file: WheelFile, twins: list[str], snapshot: Snapshot) -> str | None:
    """Return the twin whose path ends most like the module's, if that settles it."""
    for usual in (file.path, f"src/{file.path}"):
        if usual in snapshot and snapshot[usual].wheel_digest == file.digest:
            return usual
    likeness = {path: _parts_in_common(file.path, path) for path in twins}
    most = max(likeness.values(), default=0)
    best = [path for path in twins if likeness[path] == most]
    return best[0] if len(best) == 1 and (file.size or most > 1) else None


def _parts_in_common(one: str, other: str) -> int:
    """Count from the end."""
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


class Placer:
    """Installs modules of one wheel from the checkout, and notes each in `modules`."""

    def __init__(self, modules: Modules, wheel: Wheel, checkout: Path, patches: Iterable[Patch]) -> None:
        self.modules, self._wheel, self._checkout = modules, wheel, checkout
        self._patches: dict[str, list[Patch]] = defaultdict(list)
        for patch in patches:
            self._patches[patch.file].append(patch)

    def place(self, place: str, source: str) -> WheelFile | None:
        """Return the patched copy that goes at `place`, if any. Raise BuildError if a patch no longer applies."""
        self.modules.forget(place)
        self.modules.sources[place] = source
        code = (self._checkout / source).read_bytes()
        patched = self._patched(place, code)
        if b"__file__" in code and _FOLLOWS_LINKS.search(code):
            self.modules.resolving.add(place)
        if patched == code:
            return None
        self.modules.patched[place] = hashlib.sha256(code).hexdigest()
        if patched.count(b"\n") != code.count(b"\n"):
            self.modules.shifted.add(place)
        return WheelFile.of(place, patched)

    def place_finished(self, file: WheelFile, raw: WheelFile, source: str) -> WheelFile | None:
        """Return what takes the place of `file` of the finished wheel, which the build made as `raw`."""
        if file.digest not in (raw.digest, digest_of(self._patched(file.path, raw.read()))):
            if f"import {loader_name(self._wheel)}".encode() not in file.read():
                return file
            self.modules.hooked.add(file.path)
        return self.place(file.path, source)

    def _patched(self, place: str, code: bytes) -> bytes:
        manifest = self._wheel.manifest
        if place not in self._patches or manifest is None:
            return code
        alone = self._wheel.with_files([WheelFile.of(place, code)])
        values = {"loader": loader_name(self._wheel), "package": manifest.package}
        return apply_patches(alone, self._patches[place], values).files[place].read()
