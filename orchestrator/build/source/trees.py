"""Where a phase builds. A tree is a mirror of the source that is kept warm, or the checkout itself."""

import os
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from orchestrator.build.freshness.observation import Observation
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
    """All that a build depends on besides the source's files."""

    settings: str = ""
    """A hash of the recipe, the variables, the compilers and the version. Empty if no later build may keep the tree."""
    native: dict[str, str] = {}
    """The hash of each library and header that the bindings are built against."""


@dataclass(frozen=True)
class Roles:
    """What the recipe says about the source's files, for one phase."""

    is_unused: Callable[[str], bool]
    """The phase has no use for the file, so it does not matter that the build looks at it."""
    is_only_copied: Callable[[str], bool]


class Tree(Protocol):
    path: Path
    """Where commands run."""
    top: Path
    """The top folder of its repository, if it has one."""
    build_folder: Path
    """The folder for `{build}`, outside the tree."""

    @property
    def observation(self) -> Observation | None:
        """What its builds were seen to do since it was clean."""

    def why_not_kept(self, setup: Setup, roles: Roles) -> str | None:
        """Return why the next build must start from a clean tree, or None if what the last one left can serve."""

    def clean(self) -> None:
        """Remove what builds added."""

    def distrust(self) -> None:
        """Make the next build start from a clean tree."""

    def update(self, setup: Setup, roles: Roles) -> None:
        """Make the tree match the source. It is clean, or `why_not_kept` has found no reason."""

    @contextmanager
    def building(self) -> Iterator[None]:
        """Run a build's commands inside this."""
        yield

    def note_observation(self, seen: Observation) -> None:
        """Take note of what a build was seen to do, before `building` ends."""

    def note_wheel(self, wheel: Wheel) -> None:
        """Take note of what a build made, before `building` ends."""

    def adopt(self, files: Iterable[Path]) -> None:
        """Take note of files that we ourselves have put into the tree for a build."""

    def overlooked(self) -> set[str]:
        """Return the files that the last build should have made or read again after an edit, and did not."""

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


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        return [entry for entry in entries if entry.name != ".git"]
