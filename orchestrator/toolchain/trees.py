"""Where a phase builds: a mirror of the source that is kept warm, or the checkout itself."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import msgspec

from orchestrator.errors import BuildError
from orchestrator.system import records
from orchestrator.system.files import remove, sha256_of
from orchestrator.toolchain.build_folders import build_folders, discard_stale_output, ninja_folders
from orchestrator.toolchain.sources import Snapshot, git, signature

_NEARLY_FULL = 256 << 20
_BUILD_SCRIPT = re.compile(r"(^|/)(CMakeLists\.txt|setup\.(py|cfg)|pyproject\.toml)$|\.cmake$")


class State(msgspec.Struct):
    schema: int = 1
    configuration: str = ""
    """A hash of all that is not a source file. When it changes, nothing that was built can be trusted."""
    files: dict[str, tuple[str, str]] = {}
    """For a mirror: each file's snapshot value, and its signature there."""
    added: list[str] = []
    """For the checkout: what builds have added. A folder ends with a slash."""


class Tree(Protocol):
    path: Path
    state: State

    def clean(self) -> None:
        """Remove what builds added."""

    def update(self, configuration: str) -> None:
        """Make the tree match the source, leaving nothing stale that a build would reuse."""

    @contextmanager
    def building(self) -> Iterator[None]:
        yield


class Mirror(Tree):
    def __init__(self, path: Path, source: Path, snapshot: Snapshot, outer_build: Path) -> None:
        self.path, self._source, self._snapshot, self._outer_build = path, source, snapshot, outer_build
        self._state_path = path.with_name(f"{path.name}.state.json")
        self._unfinished = path.with_name(f"{path.name}.unfinished")
        self.state = records.load(self._state_path, State) or State()
        # A killed compiler leaves half an object with a fresh time. Of the build tools, only Ninja notices.
        if self._unfinished.exists() and not ninja_folders([path, outer_build]):
            self.state.configuration = ""

    @contextmanager
    def building(self) -> Iterator[None]:
        self._unfinished.touch()
        try:
            yield
        except BuildError:
            # An ordinary failure leaves a sound tree; one on a full disk may leave files cut short.
            if shutil.disk_usage(self.path).free > _NEARLY_FULL:
                self._unfinished.unlink()
            raise
        self._unfinished.unlink()

    def clean(self) -> None:
        self.state.configuration = ""
        records.save(self._state_path, self.state)
        for added in self._additions():
            remove(added)
        remove(self._outer_build)

    def update(self, configuration: str) -> None:
        known, wanted = self.state.files, self._snapshot
        gone = known.keys() - wanted.keys()
        changed = [path for path, value in wanted.items() if known.get(path) != (value, self._signature(path))]
        reshaped = bool(gone) or any(path in known and _BUILD_SCRIPT.search(path) for path in changed)
        rescan = reshaped or any(path not in known for path in changed)
        for path in gone:
            remove(self.path / path)
        discard_stale_output([self.path, self._outer_build], wanted, reconfigure=rescan or self._unfinished.exists())
        if reshaped:
            # Whatever a deleted file or a deleted rule made would otherwise be packed again.
            for added in self._additions():
                if not (added.is_dir() and build_folders(added)):
                    remove(added)
        files = {path: known[path] for path in wanted if path in known}
        for path in changed:
            self._copy(path, wanted[path])
            files[path] = (wanted[path], self._signature(path))
        self.state = State(configuration=configuration, files=files)
        records.save(self._state_path, self.state)

    def attach_history(self) -> None:
        """For builds that ask git for their version: a repository of the mirror's own, sharing the objects."""
        clone = self.path.with_name(f"{self.path.name}.clone")
        remove(clone)
        if git(self._source, "clone", "--quiet", "--shared", "--no-checkout", self._source, clone) is not None:
            remove(self.path / ".git")
            (clone / ".git").rename(self.path / ".git")
            git(self.path, "reset", "--quiet")

    def _signature(self, path: str) -> str:
        try:
            return signature(os.lstat(f"{self.path}/{path}"))
        except (FileNotFoundError, NotADirectoryError):
            return ""

    def _copy(self, path: str, value: str) -> None:
        """The copy gets the present time, so that build tools see the change whatever the original's time."""
        target = self.path / path
        if not target.parent.is_dir() or target.parent.is_symlink():
            for parent in target.relative_to(self.path).parents[:-1]:
                if not (self.path / parent).is_dir() or (self.path / parent).is_symlink():
                    remove(self.path / parent)
            target.parent.mkdir(parents=True, exist_ok=True)
        remove(target)
        kind, _, content = value.partition(":")
        if kind == "link":
            target.symlink_to(content)
        else:
            shutil.copyfile(self._source / path, target)
            target.chmod(0o755 if kind == "exec" else 0o644)
            if sha256_of(target) != content:
                raise BuildError(f"{path} changed while the build was starting.", "Run the command again.")

    def _additions(self) -> list[Path]:
        folders = {f"{parent}/" for path in self._snapshot for parent in _parents(path)}
        known = folders | self._snapshot.keys()
        return [self.path / name for name in _new_paths(self.path, known)]


class Checkout(Tree):
    """Only what appeared while one of our builds ran is ever removed."""

    def __init__(self, path: Path, state_path: Path, outer_build: Path) -> None:
        self.path, self._state_path, self._outer_build = path, state_path, outer_build
        self.state = records.load(state_path, State) or State()

    def clean(self) -> None:
        for name in self.state.added:
            remove(self.path / name)
        remove(self._outer_build)
        self.state = State()
        records.save(self._state_path, self.state)

    def update(self, configuration: str) -> None:
        self.state.configuration = configuration

    @contextmanager
    def building(self) -> Iterator[None]:
        before = set(_all_paths(self.path))
        try:
            yield
        finally:
            added = []
            for name in _new_paths(self.path, before):
                # A new dist/ is where wheels are delivered later: only what is in it now is the build's.
                added += [name + inner for inner in _all_paths(self.path / name)] if name == "dist/" else [name]
            self.state.added = sorted({*self.state.added, *added})
            records.save(self._state_path, self.state)


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _entries(folder: Path, prefix: str) -> list[str]:
    with os.scandir(folder / prefix) as entries:
        return [
            prefix + entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries if entry.name != ".git"
        ]


def _all_paths(root: Path, prefix: str = "") -> Iterator[str]:
    for name in _entries(root, prefix):
        yield name
        if name.endswith("/"):
            yield from _all_paths(root, name)


def _new_paths(root: Path, known: set[str], prefix: str = "") -> Iterator[str]:
    """The outermost paths under `root` that are not `known`."""
    for name in _entries(root, prefix) if root.is_dir() else ():
        if name not in known:
            yield name
        elif name.endswith("/"):
            yield from _new_paths(root, known, name)
