"""Building in the user's checkout. Only what can be shown to be a build's own is ever removed."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from orchestrator.base import records
from orchestrator.base.files import remove
from orchestrator.base.progress import Progress
from orchestrator.build.freshness.build_folders import (
    build_folders,
    installed_files,
    ninja_outputs,
    object_folders,
    staging_folders,
)
from orchestrator.build.freshness.hashing import signature_at
from orchestrator.build.freshness.observation import OBJECT_SUFFIXES, Observation
from orchestrator.build.source.snapshot import Snapshot
from orchestrator.build.source.trees import Roles, Setup, Tree, TreePaths, files_at, outermost_additions
from orchestrator.formats.binaries import sniff
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folders_of

# Telling the files that a build made in the checkout from those that its user saved at the same time.

_WRITTEN_BY_HAND = re.compile(r"(?!CMake|install_manifest).*\.(md|rst|txt|patch|diff|ipynb)")


class Authorship:
    """The evidence that one build has left. Paths are relative to the checkout."""

    def __init__(
        self, root: Path, outer_build: Path, old_folders: Collection[str], snapshot: Snapshot, packed: Collection[str]
    ) -> None:
        """`packed` has the digests of the files in the wheel that the build made."""
        self._root, self._packed = root, packed
        tool_folders = build_folders(root)
        work_folders = [*tool_folders, *staging_folders(root), *object_folders(root)]
        names = {folder.relative_to(root).as_posix() for folder in work_folders}
        self._work_prefixes = tuple(f"{name}/" for name in names.difference(old_folders))
        self._tool_folders = set(tool_folders)
        self._recorded: set[Path] = set()
        for folder in (*tool_folders, *build_folders(outer_build)):
            self._recorded.update(installed_files(folder))
            self._recorded.update(ninja_outputs(folder))
        self._originals = {(os.path.basename(path), file.wheel_digest) for path, file in snapshot.items()}

    def is_work_folder(self, path: str) -> bool:
        return path == "dist" or f"{path}/".startswith(self._work_prefixes)

    def is_builds_own(self, path: str) -> bool:
        file = self._root / path
        if file in self._recorded or (file.suffix == ".pyc" and file.parent.name == "__pycache__"):
            return True
        if path.startswith(self._work_prefixes):
            return not (file.parent in self._tool_folders and _WRITTEN_BY_HAND.fullmatch(file.name))
        return file.is_file() and self._can_be_made_again(file)

    def _can_be_made_again(self, file: Path) -> bool:
        """Whether the file is an object, or went into the wheel as a binary or as the copy of a source file."""
        with file.open("rb") as opened:
            is_binary = sniff(opened.read(8)) is not None
        if is_binary and file.suffix in OBJECT_SUFFIXES:
            return True
        content = WheelFile.from_disk(file.name, file, 0)
        # A new, empty __init__.py equals many a source file.
        is_copy = (file.name, content.digest) in self._originals and content.size > 0
        return content.digest in self._packed and (is_binary or is_copy)


# Building in the user's checkout. Only what can be shown to be a build's own is ever removed.

ASIDE = ".split-build-aside"
"""Holds the user's own build output while we build."""
_NAMED = 8


class _CheckoutState(msgspec.Struct):
    schema: int = 2
    own: dict[str, str] = {}
    """The files that builds made, each with its signature then."""
    own_folders: set[str] = set()
    doubtful: set[str] = set()
    """What appeared during a build, and may be the user's."""
    added: list[str] = []
    """Schema 1 listed here all that appeared during a build, with no proof of who made it."""


def own_files(source: Path, state_path: Path) -> set[str]:
    """Return the files that builds made in the checkout, and that nobody has changed since."""
    own = _read_state(state_path).own
    return {path for path, signature in own.items() if signature_at(source / path) == signature}


def _read_state(path: Path) -> _CheckoutState:
    state = records.load(path, _CheckoutState) or _CheckoutState()
    doubtful = state.doubtful | {name.rstrip("/") for name in state.added}
    return _CheckoutState(own=state.own, own_folders=state.own_folders, doubtful=doubtful)


class Checkout(Tree):
    """Nothing tracks edits here, so a build is never incremental."""

    def __init__(
        self,
        paths: TreePaths,
        source: Path,
        top: Path,
        state_path: Path,
        snapshot: Snapshot,
        read_snapshot: Callable[[], Snapshot],
        progress: Progress,
    ) -> None:
        self.path, self.top = source, top
        self.build_folder = paths.beside(".in-place-build")
        self._state_path, self._state = state_path, _read_state(state_path)
        self._snapshot, self._read_snapshot, self._progress = snapshot, read_snapshot, progress
        self._observation: Observation | None = None
        self._packed: set[str] = set()
        self._saw_other_files = False

    def why_not_kept(self, setup: Setup, roles: Roles) -> str | None:
        return "it builds in the checkout"

    def clean(self) -> None:
        state = self._state
        for path, signature in state.own.items():
            if signature_at(self.path / path) == signature:
                remove(self.path / path)
            else:
                state.doubtful.add(path)
        for path in sorted(state.own_folders, reverse=True):
            folder = self.path / path
            if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
                folder.rmdir()
        remove(self.build_folder)
        left = sorted(path for path in state.doubtful if os.path.lexists(self.path / path))
        if left:
            more = f", and {len(left) - _NAMED} more" if len(left) > _NAMED else ""
            names = ", ".join(left[:_NAMED]) + more
            self._progress.warn(f"These appeared during a build and may be yours, so they stay: {names}.")
        # A folder of ours that stays for the sake of such a file is still ours to build in.
        self._state = _CheckoutState(own_folders={path for path in state.own_folders if (self.path / path).is_dir()})
        records.save(self._state_path, self._state)
        self._put_back()

    def distrust(self) -> None:
        """Every build here starts from nothing."""

    def update(self, setup: Setup, roles: Roles) -> None:
        """The checkout is the source."""

    def note_observation(self, seen: Observation) -> None:
        self._observation = seen

    @property
    def observation(self) -> Observation | None:
        return self._observation

    @contextmanager
    def building(self) -> Iterator[None]:
        self._set_aside()
        files = {self._name(file) for file in files_at(self.path)}
        folders = self._folders()
        self._saw_other_files = any(not path.startswith(ASIDE) for path in files - self._snapshot.keys())
        try:
            yield
        finally:
            self._claim(files, folders)
            self._put_back()

    def adopt(self, files: Iterable[Path]) -> None:
        self._state.own |= {self._name(file): signature_at(file) for file in files}

    def overlooked(self) -> set[str]:
        return set()

    def note_wheel(self, wheel: Wheel) -> None:
        self._packed = {file.digest for file in wheel.files.values()}

    def source_changed(self) -> bool:
        """A new file alone does not count: the next run has it in its key."""
        now = self._read_snapshot()
        if any(now.get(path) != file for path, file in self._snapshot.items()):
            return True
        return any(now[path].wheel_digest in self._packed for path in now.keys() - self._snapshot.keys())

    def holds_other_files(self) -> bool:
        return self._saw_other_files or bool(self._state.doubtful)

    def _name(self, place: Path) -> str:
        return place.relative_to(self.path).as_posix()

    def _folders(self) -> set[str]:
        found = set()
        for parent, folders, _ in os.walk(self.path):
            folders[:] = [name for name in folders if name != ".git"]
            found.add(self._name(Path(parent)))
        return found

    def _claim(self, old_files: Collection[str], old_folders: Collection[str]) -> None:
        """Sort what has appeared into the build's own files, and those that someone may have saved meanwhile."""
        state = self._state
        users_folders = set(old_folders) - state.own_folders
        authorship = Authorship(self.path, self.build_folder, users_folders, self._snapshot, self._packed)
        for added in outermost_additions(self.path, old_files, old_folders):
            for file in files_at(self.path / added):
                path = self._name(file)
                if authorship.is_builds_own(path):
                    state.own[path] = signature_at(file)
                elif path not in state.own:
                    state.doubtful.add(path)
        new_folders = self._folders().difference(old_folders)
        work_folders = [folder for folder in new_folders if authorship.is_work_folder(folder)]
        state.own_folders |= new_folders & {*work_folders, *folders_of([*state.own, *work_folders])}
        records.save(self._state_path, state)

    def _set_aside(self) -> None:
        """A build would take the options and the files of the user's own last build for current."""
        self._put_back()
        source_folders = folders_of(self._snapshot)
        folders_in_use = folders_of(self._state.own)
        usual = [folder for pattern in ("build", "_build", "_skbuild") for folder in self.path.glob(pattern)]
        old_builds = [found for folder in usual for found in build_folders(folder)]
        for folder in (*old_builds, *staging_folders(self.path)):
            path = self._name(folder)
            if folder.is_dir() and path not in source_folders and path not in folders_in_use:
                self._progress.say(f"your own {path} waits in {ASIDE} while this builds")
                holder = self.path / ASIDE / path.replace("/", "%")
                holder.parent.mkdir(exist_ok=True)
                # Marked as output, so that a run after a killed one does not take it for source.
                (holder.parent / "CACHEDIR.TAG").touch()
                folder.rename(holder)

    def _put_back(self) -> None:
        """Also finishes the work of a run that was killed."""
        aside = self.path / ASIDE
        if not aside.is_dir():
            return
        for holder in sorted(aside.glob("*/")):
            home = self.path / holder.name.replace("%", "/")
            if home.exists():
                self._evict(home)
            home.parent.mkdir(parents=True, exist_ok=True)
            holder.rename(home)
        remove(aside / "CACHEDIR.TAG")
        aside.rmdir()

    def _evict(self, folder: Path) -> None:
        """Move what a build made in the place of the user's folder into the cache, where `cache prune` finds it."""
        path = self._name(folder)
        target = self.build_folder.with_suffix(".evicted") / path
        remove(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder, target)
        state = self._state
        state.own = {name: signature for name, signature in state.own.items() if not name.startswith(f"{path}/")}
        state.own_folders = {name for name in state.own_folders if not f"{name}/".startswith(f"{path}/")}
        records.save(self._state_path, state)
