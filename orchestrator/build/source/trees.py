"""Where a phase builds. A tree is a mirror of the source that is kept warm, or the checkout itself."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from orchestrator.build.freshness.observation import Observation
from orchestrator.build.freshness.reads import Reads
from orchestrator.build.source.refresh import Refresh, Roles
from orchestrator.formats.wheels.model import Wheel


@dataclass(frozen=True)
class TreePaths:
    """A tree's place in the cache. The paths never change, because compilers, Ninja and ccache remember them."""

    tree: Path

    def beside(self, suffix: str) -> Path:
        """Return a path that belongs to the tree, and is pruned with it. `suffix` starts with a dot."""
        return self.tree.with_name(self.tree.name + suffix)

    @property
    def build(self) -> Path:
        return self.beside(".build")

    @property
    def prefix(self) -> Path:
        return self.beside(".prefix")

    @property
    def environment(self) -> Path:
        return self.beside(".env")


class Setup(msgspec.Struct, frozen=True):
    """Hashes of all that a build depends on besides the source's files, by what a change costs."""

    toolchain: str = ""
    """The recipe, the variables and the compilers. After a change, nothing that was built can be trusted."""
    settings: str = ""
    """What configuring may look at, such as the version."""
    libraries: str = ""
    """The native libraries that the bindings link."""
    is_traced: bool = False
    """What is seen of a tree's builds is whole only if all of them were traced."""

    def refresh_since(self, earlier: "Setup") -> Refresh:
        if (self.toolchain, self.is_traced) != (earlier.toolchain, earlier.is_traced):
            return Refresh.EVERYTHING
        if self.settings != earlier.settings:
            return Refresh.CONFIGURATION
        return Refresh.SOURCES if self.libraries == earlier.libraries else Refresh.LINKS


class Tree(Protocol):
    path: Path
    """Where commands run."""
    build_folder: Path
    """The folder for `{build}`, outside the tree."""

    @property
    def observation(self) -> Observation | None:
        """What its builds were seen to do since it was clean."""

    def is_built_with(self, setup: Setup) -> bool:
        """Whether anything that the last build left can serve a build with this setup."""

    def clean(self) -> None:
        """Remove what builds added."""

    def distrust(self) -> None:
        """Make the next build start from nothing."""

    def update(self, setup: Setup, roles: Roles, env: Mapping[str, str], at_least: Refresh = Refresh.SOURCES) -> None:
        """Make the tree match the source, with nothing stale in it that a build would reuse."""

    def note_observation(self, seen: Observation) -> None:
        """Take note of what a build was seen to do, before `building` ends."""

    @contextmanager
    def building(self) -> Iterator[None]:
        """Run a build's commands inside this."""
        yield

    def adopt(self, files: Iterable[Path]) -> None:
        """Take note of files that we ourselves have put into the tree for a build."""

    def overlooked_edits(self, env: Mapping[str, str]) -> set[str]:
        """Return the edited files that were left to the build tool, and for which the last build did not run it."""

    def note_results(self, wheel: Wheel, env: Mapping[str, str]) -> Reads:
        """Take note of a build that succeeded, before `building` ends. Return what it read."""

    def source_changed(self) -> bool:
        """Whether the build may have seen other files than those of the snapshot."""

    def holds_other_files(self) -> bool:
        """Whether the build could see files that are not source files, and that no build made."""


# Finding what has appeared in a tree.


def outermost_additions(root: Path, files: Container[str], folders: Container[str], prefix: str = "") -> Iterator[str]:
    """Yield the files and folders that are not among those given, without going into a new folder."""
    for entry in _entries(root / prefix):
        path = prefix + entry.name
        if not entry.is_dir(follow_symlinks=False):
            if path not in files:
                yield path
        elif path in folders:
            yield from outermost_additions(root, files, folders, f"{path}/")
        else:
            yield path


def files_at(place: Path) -> Iterator[Path]:
    """Yield the files and links under a folder. For anything else, yield the thing itself."""
    if place.is_symlink() or place.is_file():
        yield place
        return
    for entry in _entries(place):
        if entry.is_dir(follow_symlinks=False):
            yield from files_at(Path(entry.path))
        else:
            yield Path(entry.path)


def remove_empty_folders(place: Path) -> None:
    for folder, _, _ in os.walk(place, topdown=False):
        if not os.path.islink(folder) and not os.listdir(folder):
            os.rmdir(folder)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        return [entry for entry in entries if entry.name != ".git"]
