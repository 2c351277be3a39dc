"""The source of a whole build: all that a plain build would see of the repository, ignored files too."""

import os
import posixpath
import re
from collections import Counter
from pathlib import Path

from orchestrator.base.errors import InputError
from orchestrator.build.source.git import History, git
from orchestrator.build.source.snapshot import MARKS_OF_OUTPUT, Listing, Selection, is_unmarked_output
from orchestrator.recipe.globs import matcher

LARGEST_BYTES, MOST_FILES = 5 * 10**9, 500_000
_NAMED = 5
_INSIDE_OUTERMOST_FOLDER = re.compile(r"^((?:\.\./)*+[^/]+/).*", re.S)
_MARKS_OF_BUILD_FOLDERS = {"CMakeCache.txt", ".ninja_log", "meson-private"}
# These name the checkout's own files by absolute path. A build tool that found them would write there.
_BUILD_TOOLS_STATE = {*_MARKS_OF_BUILD_FOLDERS, "CMakeFiles", "build.ninja", "Makefile", "cmake_install.cmake"}


def repository_top(source: Path, history: History | None) -> Path:
    """An archive that git made has no history, and a file that says so at its top."""
    if history:
        return history.top
    return next((folder for folder in (source, *source.parents) if (folder / ".git_archival.txt").is_file()), source)


def list_repository(source: Path, top: Path, selection: Selection) -> Listing:
    """Paths are relative to `source`, so some may start with `../`. Raise InputError if it is too large to copy."""
    lister = _RepositoryLister(source, top, selection)
    lister.visit(top, (top,), None)
    lister.check_size()
    return lister.listing


class _RepositoryLister:
    def __init__(self, source: Path, top: Path, selection: Selection) -> None:
        self._source, self._top, self._selection = source, top, selection
        self._is_included = matcher(selection.include)
        self.listing = Listing()

    def visit(self, folder: Path, visiting: tuple[Path, ...], tracked: set[str] | None) -> None:
        """`visiting` has the real folders on the way here, to stop a loop of links.

        In a folder that is left out, `tracked` has the paths that stay all the same.
        """
        if len(self.listing.files) > MOST_FILES:
            self.check_size()
        if not os.access(folder, os.R_OK | os.X_OK):
            return
        with os.scandir(folder) as found:
            entries = {entry.name: entry for entry in found if entry.name != ".git"}
        prefix = self._prefix_of(folder)
        if not entries and tracked is None:
            self.listing.empty_folders.append(prefix)
        if tracked is None and self._is_left_out(folder, prefix, set(entries)):
            tracked = self._tracked_in(folder, prefix)
            if not tracked and not self._selection.include:
                return
        if tracked is None and not _MARKS_OF_BUILD_FOLDERS.isdisjoint(entries):
            kept = self._tracked_in(folder, prefix)
            entries = {
                name: entries[name] for name in entries if name not in _BUILD_TOOLS_STATE or prefix + name in kept
            }
        for name, entry in entries.items():
            self._add(entry, prefix + name, visiting, tracked)

    def _add(self, entry: os.DirEntry[str], path: str, visiting: tuple[Path, ...], tracked: set[str] | None) -> None:
        place = Path(entry.path)
        is_wanted = self._is_included(path) or not (
            self._selection.is_excluded(path) or (tracked is not None and path not in tracked)
        )
        real = Path(os.path.realpath(place)) if entry.is_symlink() else None
        if real and real.is_relative_to(self._top):
            if is_wanted:
                self.listing.links[path] = self._target_of(place, real)
        elif entry.is_dir():
            if real is None or not any(folder.is_relative_to(real) for folder in visiting):
                self.visit(place, (*visiting, real) if real else visiting, tracked)
        elif is_wanted and entry.is_file() and os.access(place, os.R_OK):
            self.listing.files[path] = entry.stat()

    def _target_of(self, link: Path, real: Path) -> str:
        """It is relative and stays inside, so that a build cannot write through the mirror's link into the checkout."""
        target = os.readlink(link)
        way = posixpath.normpath(posixpath.join(link.parent.relative_to(self._top).as_posix(), target))
        return Path(os.path.relpath(real, link.parent)).as_posix() if way.startswith(("/", "../")) else target

    def _is_left_out(self, folder: Path, prefix: str, names: set[str]) -> bool:
        if self._source.is_relative_to(folder):
            return False
        marks = MARKS_OF_OUTPUT & names
        if self._selection.is_excluded(prefix) or marks - _MARKS_OF_BUILD_FOLDERS or folder.name == "__pycache__":
            return True
        # A build folder beside the source may hold a library that the bindings link.
        is_in_source = not prefix.startswith("../")
        return is_in_source and (bool(marks) or is_unmarked_output(self._source, prefix.removesuffix("/")))

    def _tracked_in(self, folder: Path, prefix: str) -> set[str]:
        if folder.name == "__pycache__" or self._selection.is_excluded(prefix):
            return set()
        return {prefix + name for name in (git(folder, "ls-files", "-z") or "").split("\0") if name}

    def _prefix_of(self, folder: Path) -> str:
        return "" if folder == self._source else f"{Path(os.path.relpath(folder, self._source)).as_posix()}/"

    def check_size(self) -> None:
        files = self.listing.files
        total = sum(status.st_size for status in files.values())
        if total <= LARGEST_BYTES and len(files) <= MOST_FILES:
            return
        sizes, counts = Counter[str](), Counter[str]()
        for path, status in files.items():
            name = "/" + _INSIDE_OUTERMOST_FOLDER.sub(r"\1", path)
            sizes[name] += status.st_size
            counts[name] += 1
        largest = (sizes if total > LARGEST_BYTES else counts).most_common(_NAMED)
        lines = "".join(f"\n  {name}: {sizes[name] / 1e6:,.0f} MB in {counts[name]:,} files" for name, _ in largest)
        limit = f"{LARGEST_BYTES // 10**9} GB or {MOST_FILES:,} files"
        hint = 'List what the build does not need under `project.exclude`, in a recipe with `mode = "whole"`.'
        raise InputError(f"Builds run in a copy of {self._top}, which has more than {limit}. The largest:{lines}", hint)
