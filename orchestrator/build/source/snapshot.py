"""The files of a source tree, and a hash of each."""

import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from orchestrator.base.errors import SplitBuildError
from orchestrator.base.progress import Progress
from orchestrator.build.freshness.build_folders import PLATFORM_FOLDER
from orchestrator.build.freshness.hashing import hash_files
from orchestrator.build.source.git import is_in_checkout, ls_files
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.metadata import encode_digest
from orchestrator.formats.wheels.paths import folder_of, folders_above, folders_of
from orchestrator.recipe.globs import matcher

_NEVER_SOURCE = {".git", ".hg", ".svn", "__pycache__"}
# A folder that holds one of these was made by a tool.
MARKS_OF_OUTPUT = {
    *("CMakeCache.txt", ".ninja_log", "meson-private"),
    *("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", ".split-build-index"),
}
_SETUPTOOLS_OUTPUT = re.compile(r"(^|/)(build/(lib|(lib|temp|bdist|scripts)[.-][^/]+)|_skbuild)$")


class SourceFile(msgspec.Struct, frozen=True, array_like=True, gc=False):
    kind: Literal["file", "exec", "link"]
    content: str
    """A file's SHA-256, or a link's target."""
    size: int = 0

    @classmethod
    def from_fingerprint(cls, fingerprint: str) -> "SourceFile":
        return msgspec.convert(fingerprint.split(":", 1), cls)

    @property
    def fingerprint(self) -> str:
        """Its part in a key. Published native wheels hold hashes of this text, so its form is fixed."""
        return f"{self.kind}:{self.content}"

    @property
    def wheel_digest(self) -> str | None:
        """Its hash as a wheel's RECORD spells it. A link has none."""
        return None if self.kind == "link" else encode_digest("sha256", bytes.fromhex(self.content))


Snapshot = Mapping[str, SourceFile]
"""By path, relative to the source folder."""


@dataclass(frozen=True)
class Selection:
    """How the source differs from what git tracks or would track."""

    is_excluded: Callable[[str], bool]
    include: Sequence[str] = ()
    """Globs of ignored files that belong to it all the same."""


@dataclass
class Listing:
    """What belongs to a source, by paths relative to it."""

    files: dict[str, os.stat_result] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)


def take_snapshot(source: Path, listing: Listing, memory_path: Path) -> Snapshot:
    """Hash every source file. `memory_path` spares hashing a file twice."""
    hashes = hash_files(source, listing.files, memory_path)
    snapshot = {path: SourceFile("link", target) for path, target in listing.links.items()}
    for path, status in listing.files.items():
        snapshot[path] = SourceFile("exec" if status.st_mode & stat.S_IXUSR else "file", hashes[path], status.st_size)
    return {path: snapshot[path] for path in sorted(snapshot)}


def list_declared(source: Path, selection: Selection, progress: Progress) -> Listing:
    """Return the source of a build in two phases: what git tracks or would track in its folder."""
    lister = _FileLister(source, selection, progress)
    lister.visit("", (source,))
    return Listing(lister.files, lister.links)


class _FileLister:
    """Collects the source's files, going into submodules and through links that leave the source."""

    def __init__(self, source: Path, selection: Selection, progress: Progress) -> None:
        self._source, self._selection, self._progress = source, selection, progress
        self.files: dict[str, os.stat_result] = {}
        self.links: dict[str, str] = {}

    def visit(self, prefix: str, visiting: tuple[Path, ...]) -> None:
        """Collect the folder `prefix`. `visiting` has the real folders on the way to it, to stop a loop of links."""
        root = f"{self._source}/"
        paths = [prefix + name.rstrip("/") for name in self._names(prefix)]
        paths = [path for path in paths if not self._selection.is_excluded(path)]
        linkable: set[str] = set()
        for path in paths:
            try:
                status = os.lstat(root + path)
            except (FileNotFoundError, NotADirectoryError):
                continue  # tracked, and deleted
            if stat.S_ISREG(status.st_mode):
                self.files[path] = status
                continue
            linkable = linkable or {*paths, *folders_of(paths), "."}
            self._follow(path, linkable, visiting)

    def _follow(self, path: str, linkable: set[str], visiting: tuple[Path, ...]) -> None:
        """Collect a link or a submodule. Only a link to one of `linkable` stays a link."""
        place = self._source / path
        real = Path(os.path.realpath(place))
        is_inside = real.is_relative_to(self._source) and real.relative_to(self._source).as_posix() in linkable
        if place.is_symlink() and is_inside and real.exists():
            # Made relative, so that a build cannot write through the mirror's link into the checkout.
            self.links[path] = Path(os.path.relpath(real, place.parent)).as_posix()
        elif real.is_file():
            self.files[path] = real.stat()
        elif real.is_dir() and not any(folder.is_relative_to(real) for folder in visiting):
            self.visit(f"{path}/", (*visiting, real))

    def _names(self, prefix: str) -> list[str]:
        folder = self._source / prefix
        if is_in_checkout(folder.resolve()):
            try:
                if names := self._names_from_git(prefix):
                    return names
            except SplitBuildError as error:
                self._progress.warn(
                    f"git cannot list {folder}, so files that it would ignore count as source too. {error.message}"
                )
        return _without_output(folder, list(walk_files(folder)))

    def _names_from_git(self, prefix: str) -> list[str]:
        folder = self._source / prefix
        tracked = ls_files(folder, "--cached")
        if not tracked and not (folder / ".git").exists():
            return []  # it merely lies inside a repository, which may well ignore it
        others = ls_files(folder, "--others", "--exclude-standard")
        if self._selection.include:
            is_included = matcher(self._selection.include)
            ignored = ls_files(folder, "--others", "--ignored", "--exclude-standard")
            others += [name for name in _opened(folder, ignored) if is_included(prefix + name)]
        # In a merge conflict, git lists a file once for each side.
        return [*dict.fromkeys(tracked), *_without_output(folder, others)]


def _opened(folder: Path, names: Sequence[str]) -> Iterator[str]:
    """git names a repository inside an ignored folder, such as one of Meson's subprojects, but not its files."""
    for name in names:
        if name.endswith("/"):
            yield from (name + inner for inner in walk_files(folder / name))
        else:
            yield name


def walk_files(folder: Path) -> Iterator[str]:
    """Yield every file and link, but not those of build folders and environments."""
    start = os.path.join(folder, "")
    for parent, folders, files in os.walk(folder):
        prefix = os.path.join(parent, "").removeprefix(start).replace(os.sep, "/")
        if prefix and not MARKS_OF_OUTPUT.isdisjoint([*folders, *files]):
            folders.clear()
            continue
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        folders[:] = [name for name in folders if name not in _NEVER_SOURCE]
        yield from (prefix + name for name in (*files, *links) if name != ".git")


def _without_output(folder: Path, untracked: Sequence[str]) -> list[str]:
    """Leave out what the user's own builds have left among the files that git does not vouch for."""
    marked = {folder_of(name) for name in untracked if base_name(name) in MARKS_OF_OUTPUT} - {""}
    unmarked = {name for name in folders_of(untracked) if is_unmarked_output(folder, name)}
    output_folders = tuple(f"{name}/" for name in marked | unmarked)
    return [name for name in untracked if not name.startswith(output_folders)]


def is_unmarked_output(source: Path, folder: str) -> bool:
    """Whether setuptools or Python made a folder. They mark none, and setuptools packs whatever it finds in its own."""

    def is_project(path: str) -> bool:
        return (source / path / "setup.py").exists() or (source / path / "pyproject.toml").exists()

    if found := _SETUPTOOLS_OUTPUT.search(folder):
        return is_project(folder[: found.start()])
    if "-" in folder and PLATFORM_FOLDER.match(f"{base_name(folder)}/"):
        return any(map(is_project, ["", *folders_above(folder)]))
    # In a source package, the egg-info lists the files to pack.
    return base_name(folder) == "__pycache__" or (folder.endswith(".egg-info") and not (source / "PKG-INFO").exists())
