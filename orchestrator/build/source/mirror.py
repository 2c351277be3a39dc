"""A copy of the source in the cache, in which a phase builds again and again."""

import os
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from orchestrator.base import records
from orchestrator.base.errors import BuildError, SplitBuildError
from orchestrator.base.files import remove, sha256_of
from orchestrator.build.freshness.build_folders import build_folders, installed_files, ninja_folders, staging_folders
from orchestrator.build.freshness.hashing import signature_at
from orchestrator.build.freshness.ninja import Ninja
from orchestrator.build.freshness.observation import Observation
from orchestrator.build.freshness.reads import Reads, is_depfile, make_reads, nested_reads, ninja_reads, paths_inside
from orchestrator.build.freshness.skipped import unseen_by_make, unseen_by_ninja
from orchestrator.build.freshness.system_state import changed_since
from orchestrator.build.source import stale_outputs
from orchestrator.build.source.git import History
from orchestrator.build.source.refresh import Knowledge, Refresh, Roles, SourceEdit, refresh_for
from orchestrator.build.source.snapshot import Snapshot, SourceFile
from orchestrator.build.source.times import present_times
from orchestrator.build.source.trees import Setup, Tree, TreePaths, files_at, outermost_additions
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folders_of

_NEARLY_FULL = 256 << 20


class _MirroredFile(msgspec.Struct, frozen=True, array_like=True, gc=False):
    original: SourceFile
    signature: str
    """Of the copy, so that a build's own edits to it show."""
    time_ns: int = 0
    """The modification time that we gave the copy."""


class _MirrorState(msgspec.Struct):
    schema: int = 2
    setup: Setup = Setup()
    copies: dict[str, _MirroredFile] = {}
    started_ns: int = 0
    """When the last build started."""
    succeeded: bool = False
    tracked: set[str] = set()
    """The source files whose edits the build tool notices."""
    configuring: set[str] = set()
    nested: set[str] = set()
    unbuilt_edits: set[str] = set()
    """The tracked files that were edited since the last build that succeeded."""
    observation: Observation | None = None
    awaits_observation: bool = False
    """If this outlasts a build, we were killed before we could note what it read."""


def _read_state(path: Path) -> _MirrorState:
    """Earlier releases noted no times, and their copies' may be in any order. Such a tree is made again."""
    state = records.load(path, _MirrorState)
    return state if state and all(copy.time_ns for copy in state.copies.values()) else _MirrorState()


class Mirror(Tree):
    def __init__(self, paths: TreePaths, source: Path, snapshot: Snapshot, history: History | None) -> None:
        self._source, self._snapshot, self._history = source, snapshot, history
        self._top = paths.tree
        # A project in a folder of a larger repository looks for the history above itself.
        self.path = paths.tree / history.subfolder if history else paths.tree
        self.build_folder = paths.build
        self._state_path = paths.beside(".state.json")
        self._state = _read_state(self._state_path)
        self._half_updated = paths.beside(".updating")
        self._half_built = paths.beside(".unfinished")

    @property
    def observation(self) -> Observation | None:
        return self._state.observation

    def note_observation(self, seen: Observation) -> None:
        self._state.observation = self._state.observation | seen if self._state.observation else seen
        self._state.awaits_observation = False
        self._save()

    def is_left_to_build_tool(self, path: str, roles: Roles) -> bool:
        """Whether the build tool does all that an edit of the file's contents calls for, after `copy_in`."""
        file = self._snapshot[path]
        return refresh_for(SourceEdit(path, file, file), roles, self._knowledge) <= Refresh.LINKS

    @property
    def _knowledge(self) -> Knowledge:
        state = self._state
        seen = state.observation if state.observation and not state.observation.blind_spot else None
        return Knowledge(state.tracked, state.configuring, state.nested, seen)

    def is_built_with(self, setup: Setup) -> bool:
        if self._half_updated.exists() or self._state.awaits_observation:
            return False
        # A killed compiler leaves half an object with a fresh time. Of the build tools, only Ninja notices.
        if self._half_built.exists() and not ninja_folders(self._roots):
            return False
        return setup.refresh_since(self._state.setup) < Refresh.EVERYTHING

    def clean(self) -> None:
        self.distrust()
        self._remove_additions()
        remove(self._half_built)

    def distrust(self) -> None:
        self._state = _MirrorState(copies=self._state.copies)
        self._save()

    def update(self, setup: Setup, roles: Roles, env: Mapping[str, str], at_least: Refresh = Refresh.SOURCES) -> None:
        edits = self._edits()
        ninjas = [Ninja(folder, env) for folder in ninja_folders(self._roots)]
        refresh = max(at_least, self._refresh_for(setup, edits, roles, env))
        if refresh > Refresh.SOURCES and not ninjas:
            # Make does not notice a changed command, and we cannot tell its objects from its other files.
            refresh = Refresh.EVERYTHING
        with self._updating():
            try:
                self._discard(refresh, edits, ninjas)
            except SplitBuildError:
                refresh = Refresh.EVERYTHING
                self._remove_additions()
            if refresh is Refresh.EVERYTHING:
                self._state = _MirrorState(copies=self._state.copies)
            self._state.setup = setup
            self._state.unbuilt_edits |= self._state.tracked.intersection(edit.path for edit in edits)
            self._apply(edits)
        self._check_copies(edits)
        if self._history:
            self._history.lend_to(self._top)
        else:
            remove(self._top / ".git")

    def copy_in(self, paths: Collection[str], roles: Roles, ninjas: Sequence[Ninja]) -> None:
        """Copy these edited files and keep every object, for a caller that knows the build tool to track them."""
        edits = [self._edit_of(path) for path in paths]
        with self._updating():
            if any(refresh_for(edit, roles, self._knowledge) is Refresh.LINKS for edit in edits):
                stale_outputs.relink(ninjas)
            self._apply(edits)
        self._check_copies(edits)

    @contextmanager
    def building(self) -> Iterator[None]:
        self._state.started_ns = time.time_ns()
        self._state.succeeded = False
        self._state.awaits_observation = self._state.setup.is_traced
        self._save()
        self._half_built.touch()
        try:
            yield
        except BuildError:
            # An ordinary failure leaves a sound tree; one on a full disk may leave files cut short.
            if shutil.disk_usage(self.path).free > _NEARLY_FULL:
                self._half_built.unlink()
            raise
        self._half_built.unlink()

    def adopt(self, files: Iterable[Path]) -> None:
        """In a mirror, every addition is a build's."""

    def overlooked_edits(self, env: Mapping[str, str]) -> set[str]:
        edited = self._state.unbuilt_edits
        if not edited:
            return set()
        folders = ninja_folders(self._roots)
        if not folders:
            return unseen_by_make(edited, self.path, self._depfiles())
        try:
            return {path for folder in folders for path in unseen_by_ninja(edited, self.path, Ninja(folder, env))}
        except SplitBuildError:
            return edited

    def note_results(self, wheel: Wheel, env: Mapping[str, str]) -> Reads:
        reads = self._reads(env)
        self._note_reads(reads)
        self._state.unbuilt_edits = set()
        self._state.succeeded = True
        self._save()
        return reads

    def source_changed(self) -> bool:
        return False

    def holds_other_files(self) -> bool:
        return False

    @property
    def _roots(self) -> list[Path]:
        return [self.path, self.build_folder]

    def _save(self) -> None:
        records.save(self._state_path, self._state)

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """If this is cut short, the tree holds files that its state does not describe."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._half_updated.touch()
        yield
        self._save()
        self._half_updated.unlink()

    def _edits(self) -> list[SourceEdit]:
        """Return how the source differs from the tree, including what a build did to the copies."""
        copies = self._state.copies
        edits = [self._edit_of(path) for path in sorted(copies.keys() - self._snapshot.keys())]
        for path, file in self._snapshot.items():
            copy = copies.get(path)
            if copy is None or copy.original != file:
                edits.append(self._edit_of(path))
            elif copy.signature != signature_at(f"{self.path}/{path}"):
                # A build may write a file and put it back, as PyTorch does with its licence.
                if self._holds(path, file):
                    copies[path] = _MirroredFile(file, signature_at(self.path / path), copy.time_ns)
                else:
                    edits.append(SourceEdit(path, None, file))
        return edits

    def _edit_of(self, path: str) -> SourceEdit:
        copy = self._state.copies.get(path)
        return SourceEdit(path, copy.original if copy else None, self._snapshot.get(path))

    def _holds(self, path: str, file: SourceFile) -> bool:
        copy = self.path / path
        if file.kind == "link":
            return copy.is_symlink() and copy.readlink() == Path(file.content)
        if copy.is_symlink() or not copy.is_file():
            return False
        same_mode = os.name == "nt" or bool(copy.stat().st_mode & 0o100) == (file.kind == "exec")
        return same_mode and sha256_of(copy) == file.content

    def _refresh_for(self, setup: Setup, edits: Sequence[SourceEdit], roles: Roles, env: Mapping[str, str]) -> Refresh:
        state = self._state
        if not self.is_built_with(setup):
            return Refresh.EVERYTHING
        levels = [setup.refresh_since(state.setup)]
        if not state.succeeded:
            # Nothing recorded what that build read before it stopped.
            reads = self._reads(env)
            compiled = reads.compiled | reads.nested
            outside = [path for path in compiled if not os.path.normpath(path).startswith(str(self._top.parent))]
            if changed_since(outside, state.started_ns):
                return Refresh.EVERYTHING
            self._note_reads(reads)
        if self._half_built.exists():
            levels.append(Refresh.CONFIGURATION)
        if not state.tracked:
            # No tool kept a record, so a script of the project's own decides what is up to date.
            return Refresh.EVERYTHING
        known = self._knowledge
        levels += [refresh_for(edit, roles, known) for edit in edits]
        return max(levels)

    def _reads(self, env: Mapping[str, str]) -> Reads:
        if reads := ninja_reads(self._roots, env):
            return reads
        try:
            return replace(make_reads(self._depfiles()), nested=nested_reads(self._roots, env))
        except SplitBuildError:
            return Reads()

    def _depfiles(self) -> list[Path]:
        added = (file for place in (*self._additions(), self.build_folder) for file in files_at(place))
        return list(filter(is_depfile, added))

    def _note_reads(self, reads: Reads) -> None:
        self._state.tracked = paths_inside(self.path, reads.compiled | reads.declared) & self._state.copies.keys()
        self._state.configuring = paths_inside(self.path, reads.configuring) & self._state.copies.keys()
        self._state.nested = paths_inside(self.path, reads.nested) & self._state.copies.keys()

    def _discard(self, refresh: Refresh, edits: Sequence[SourceEdit], ninjas: Sequence[Ninja]) -> None:
        """Remove what the next build would reuse without noticing that it is out of date."""
        if refresh is Refresh.EVERYTHING:
            self._remove_additions()
            return
        self._remove_staged_files()
        if refresh is Refresh.LINKS:
            stale_outputs.relink(ninjas)
        elif refresh is Refresh.CONFIGURATION:
            for path in self.observation.scripts_output if self.observation else ():
                remove(Path(path))
            stale_outputs.reconfigure(ninjas, self._additions(), edits)

    def _remove_staged_files(self) -> None:
        """An install step adds files to what gets packed, and never takes one away."""
        sources = self._state.copies
        source_folders = folders_of(sources)
        installed = [file for root in self._roots for folder in build_folders(root) for file in installed_files(folder)]
        for place in (*installed, *staging_folders(self.path)):
            if place.is_relative_to(self.path):
                path = place.relative_to(self.path).as_posix()
                if path not in sources and path not in source_folders:
                    remove(place)

    def _additions(self) -> list[Path]:
        sources = self._state.copies.keys() & self._snapshot.keys()
        return [self.path / path for path in outermost_additions(self.path, sources, folders_of(sources))]

    def _remove_additions(self) -> None:
        for added in self._additions():
            remove(added)
        remove(self.build_folder)

    def _apply(self, edits: Sequence[SourceEdit]) -> None:
        for edit in edits:
            if edit.after is None:
                self._remove_copy(edit.path)
        files = {edit.path: edit.after for edit in edits if edit.after is not None}
        for path, file in files.items():
            self._copy(path, file)
        earlier = {path: self._earlier_time(path, file) for path, file in files.items()}
        times = present_times(self._source, self.path, [path for path in files if not earlier[path]])
        for path, file in files.items():
            self._note_copy(path, file, earlier[path] or times[path])

    def _earlier_time(self, path: str, file: SourceFile) -> int:
        """Return the time of a copy that a build has overwritten, and 0 for any other.

        With a new time, an old `a.c` that is put back would seem to have been generated from the edited `a.pyx`.
        """
        copy = self._state.copies.get(path)
        return copy.time_ns if copy and copy.original == file else 0

    def _remove_copy(self, path: str) -> None:
        del self._state.copies[path]
        remove(self.path / path)
        for parent in Path(path).parents[:-1]:
            folder = self.path / parent
            if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
                folder.rmdir()

    def _copy(self, path: str, file: SourceFile) -> None:
        target = self.path / path
        if target.parent.is_symlink() or not target.parent.is_dir():
            for parent in reversed(Path(path).parents[:-1]):
                if (self.path / parent).is_symlink() or not (self.path / parent).is_dir():
                    remove(self.path / parent)
            target.parent.mkdir(parents=True, exist_ok=True)
        remove(target)
        if file.kind == "link":
            target.symlink_to(file.content)
        else:
            shutil.copyfile(self._source / path, target)
            target.chmod(0o755 if file.kind == "exec" else 0o644)

    def _note_copy(self, path: str, file: SourceFile, time_ns: int) -> None:
        copy = self.path / path
        if file.kind != "link":
            os.utime(copy, ns=(time_ns, time_ns))
        self._state.copies[path] = _MirroredFile(file, signature_at(copy) if self._holds(path, file) else "", time_ns)

    def _check_copies(self, edits: Sequence[SourceEdit]) -> None:
        for edit in edits:
            if edit.after and not self._state.copies[edit.path].signature:
                raise BuildError(f"{edit.path} changed while the build was starting.", "Run the command again.")
