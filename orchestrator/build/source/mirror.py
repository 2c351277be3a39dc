"""A copy of the source in the cache, in which a phase builds again and again.

What a build left serves the next one only if each changed file was read by compilers alone, or only copied, and all
of those ran again. The trace shows both. In any other case the tree is cleaned, and the compiler cache saves the time.
"""

import os
import posixpath
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from orchestrator.base import records
from orchestrator.base.errors import BuildError
from orchestrator.base.files import remove, sha256_of
from orchestrator.build.freshness.build_folders import build_folders, installed_files, staging_folders
from orchestrator.build.freshness.hashing import signature_at
from orchestrator.build.freshness.observation import GONE, Observation, retry_of
from orchestrator.build.source.git import lend_repository
from orchestrator.build.source.snapshot import Snapshot, SourceFile
from orchestrator.build.source.trees import Roles, Setup, Tree, TreePaths, outermost_additions
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import is_header
from orchestrator.formats.wheels.paths import folders_above, folders_of

_SCHEMA = 3
_NEARLY_FULL = 256 << 20
_ANY_PROGRAM = ""
# Older than any edit, so that a build tool makes the file again. A zip file cannot hold a time before 1980.
_LONG_AGO = 400_000_000


@dataclass(frozen=True)
class Original:
    """What a mirror is a copy of."""

    source: Path
    top: Path
    """The top folder of the repository that holds `source`, or else `source`."""
    snapshot: Snapshot
    empty_folders: Sequence[str] = ()


@dataclass(frozen=True)
class _Edit:
    path: str
    before: SourceFile | None
    after: SourceFile | None
    is_by_build: bool = False
    folders: Sequence[str] = ()
    """Those that come or go with it."""


class _Copy(msgspec.Struct, frozen=True, array_like=True, gc=False):
    original: SourceFile
    signature: str
    """Of the copy, so that a build's own edits to it show."""


class _MirrorState(msgspec.Struct):
    schema: int = _SCHEMA
    copies: dict[str, _Copy] = {}
    setup: Setup | None = None
    """That of the last build. None while the tree is clean."""
    owed_outputs: set[str] = set()
    """What compilers have yet to make again."""
    owed_reads: dict[str, set[str]] = {}
    """For each changed file, the other programs that have yet to read it again."""


class Mirror(Tree):
    def __init__(self, paths: TreePaths, original: Original) -> None:
        self._original, self._snapshot = original, original.snapshot
        self._subfolder = original.source.relative_to(original.top).as_posix()
        self.top, self.path, self.build_folder = paths.tree, paths.tree / self._subfolder, paths.build
        self._state_path, self._seen_path = paths.beside(".state.json"), paths.beside(".seen.json")
        self._unfinished = paths.beside(".unfinished")
        """While this exists, the tree may hold files that its state does not describe."""
        state = records.load(self._state_path, _MirrorState)
        self._state = state if state and state.schema == _SCHEMA else _MirrorState(setup=Setup())
        self._seen: Observation | None = None

    @property
    def observation(self) -> Observation | None:
        self._seen = self._seen or records.load(self._seen_path, Observation)
        return self._seen

    def why_not_kept(self, setup: Setup, roles: Roles) -> str | None:
        last, seen = self._state.setup, self.observation
        if last is None or seen is None or seen.blind_spot or self._unfinished.exists():
            return "no trace shows what its last build did"
        if not setup.settings or setup.settings != last.settings:
            return "its settings changed"
        edits = self._edits()
        for edit in edits:
            if reason := _objection_to(edit, seen, roles):
                return f"{edit.path} {reason}"
        if GONE in seen.made_from([*(edit.path for edit in edits), *self._changed_natives(setup, seen)]):
            return "a changed file went into a compiler's output that the build did not keep"
        return None

    def clean(self) -> None:
        self.distrust()
        sources = set(map(self._from_top, self._state.copies.keys() & self._snapshot.keys()))
        for added in list(outermost_additions(self.top, sources, folders_of(sources))):
            remove(self.top / added)
        remove(self.build_folder)
        self._state = _MirrorState(copies=self._state.copies)
        self._save()
        remove(self._unfinished)

    def distrust(self) -> None:
        self._seen = None
        remove(self._seen_path)

    def update(self, setup: Setup, roles: Roles) -> None:
        edits, seen = self._edits(), self.observation
        with self._changing():
            if seen:
                self._remove_staged_files()
                self._owe(edits, self._changed_natives(setup, seen), seen, roles)
            self._apply(edits)
            if self._state.setup is None:
                self._make_as_original()
            self._state.setup = setup
        self._check_copies(edits)

    def is_left_to_compilers(self, path: str) -> bool:
        """Whether only compilers read a file, so that `copy_in` and the build tool do all that its edit calls for."""
        seen = self.observation
        return seen is not None and path in seen.compiled and path not in seen.readers

    def copy_in(self, paths: Collection[str], roles: Roles) -> None:
        """Copy only these edited files, for a caller that runs the build tool by itself."""
        edits, seen = [self._edit_of(path) for path in paths], self.observation
        with self._changing():
            self._owe(edits, (), seen or Observation(), roles)
            self._apply(edits)
        self._check_copies(edits)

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

    def note_observation(self, seen: Observation) -> None:
        state = self._state
        state.owed_outputs -= {*seen.outputs, *map(retry_of, seen.compiled_into)}
        for path in state.owed_reads.keys() & seen.readers.keys():
            state.owed_reads[path] -= {_ANY_PROGRAM, *seen.readers[path]}
        state.owed_reads = {path: programs for path, programs in state.owed_reads.items() if programs}
        self._seen = self.observation | seen if self.observation else seen
        records.save(self._seen_path, self._seen)
        self._save()

    def note_wheel(self, wheel: Wheel) -> None:
        """A mirror is cleaned of all that is no source, whatever went into the wheel."""

    def adopt(self, files: Iterable[Path]) -> None:
        """In a mirror, every addition is a build's."""

    def overlooked(self) -> set[str]:
        return self.overlooked_outputs() | self._state.owed_reads.keys()

    def overlooked_outputs(self) -> set[str]:
        return {output.removeprefix(retry_of("")) for output in self._state.owed_outputs}

    def source_changed(self) -> bool:
        return False

    def holds_other_files(self) -> bool:
        return False

    def _save(self) -> None:
        records.save(self._state_path, self._state)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        self._unfinished.touch()
        yield
        self._save()
        self._unfinished.unlink()

    def _from_top(self, path: str) -> str:
        return path if self._subfolder == "." else posixpath.normpath(f"{self._subfolder}/{path}")

    def _place_of(self, path: str) -> Path:
        return self.top / self._from_top(path)

    def _edits(self) -> list[_Edit]:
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
                    copies[path] = _Copy(file, signature_at(self._place_of(path)))
                else:
                    edits.append(_Edit(path, file, file, is_by_build=True))
        return edits

    def _edit_of(self, path: str) -> _Edit:
        copy = self._state.copies.get(path)
        before, after = copy.original if copy else None, self._snapshot.get(path)
        above = () if before and after else folders_above(path)
        return _Edit(path, before, after, folders=[folder for folder in above if folder not in self._lasting_folders])

    @cached_property
    def _lasting_folders(self) -> set[str]:
        return folders_of(self._state.copies) & folders_of(self._snapshot)

    def _holds(self, path: str, file: SourceFile) -> bool:
        copy = self._place_of(path)
        if file.kind == "link":
            return copy.is_symlink() and copy.readlink() == Path(file.content)
        if copy.is_symlink() or not copy.is_file():
            return False
        same_mode = os.name == "nt" or bool(copy.stat().st_mode & 0o100) == (file.kind == "exec")
        return same_mode and sha256_of(copy) == file.content

    def _changed_natives(self, setup: Setup, seen: Observation) -> set[str]:
        """Return where the build read the native files that have changed: in its environment, or as copies."""
        last = self._state.setup.native if self._state.setup else {}
        names = {base_name(path) for path, _ in setup.native.items() ^ last.items()}
        read = seen.compiled_into.keys() | seen.readers.keys() if names else ()
        return {path for path in read if base_name(path) in names and path not in self._snapshot}

    def _owe(self, edits: Sequence[_Edit], natives: Collection[str], seen: Observation, roles: Roles) -> None:
        """Note what has to run again, and see to it that build tools know."""
        state = self._state
        changed = [*(edit.path for edit in edits if edit.after), *natives]
        outputs = seen.made_from(changed)
        state.owed_outputs |= outputs
        for path in seen.readers.keys() & {*changed, *outputs}:
            state.owed_reads[path] = seen.readers[path] | state.owed_reads.get(path, set())
        for edit in edits:
            if (
                edit.before is None
                and seen.has_looked_at([edit.path, *edit.folders])
                and not roles.is_unused(edit.path)
            ):
                state.owed_reads[edit.path] = {_ANY_PROGRAM}
            elif edit.after is None:
                state.owed_reads.pop(edit.path, None)
                for copy in seen.copies.get(edit.path, ()):
                    remove(self.path / copy)
        # No tool follows every input. Ninja, for one, does not follow a library that a link names with -l.
        for output in outputs:
            with suppress(OSError, ValueError):
                os.utime(self.path / output, (_LONG_AGO, _LONG_AGO))

    def _remove_staged_files(self) -> None:
        """An install step adds files to what gets packed, and never takes one away."""
        sources = self._state.copies
        source_folders = folders_of(sources)
        folders = [*build_folders(self.path), *build_folders(self.build_folder)]
        for place in (*(file for folder in folders for file in installed_files(folder)), *staging_folders(self.path)):
            if place.is_relative_to(self.path):
                path = place.relative_to(self.path).as_posix()
                if path not in sources and path not in source_folders:
                    remove(place)

    def _apply(self, edits: Sequence[_Edit]) -> None:
        """A new copy has the present time, which is later than all that was built, whatever the original's."""
        for edit in edits:
            if edit.after is None:
                self._remove_copy(edit.path)
        for edit in edits:
            if edit.after:
                self._copy(edit.path, edit.after)

    def _make_as_original(self) -> None:
        """Give a clean tree the times, modes, empty folders and repositories of the checkout."""
        original, copies = self._original, self._state.copies
        for path, copy in copies.items():
            if copy.signature and copy.original.kind != "link":
                place = f"{self.path}/{path}"
                wanted, status = os.stat(f"{original.source}/{path}"), os.stat(place)
                if (wanted.st_mtime_ns, wanted.st_mode) != (status.st_mtime_ns, status.st_mode):
                    os.chmod(place, stat.S_IMODE(wanted.st_mode))
                    os.utime(place, ns=(wanted.st_atime_ns, wanted.st_mtime_ns))
                    copies[path] = _Copy(copy.original, signature_at(place))
        for folder in original.empty_folders:
            self._place_of(folder).mkdir(parents=True, exist_ok=True)
        for folder in {"", *folders_of(map(self._from_top, copies))}:
            if os.path.lexists(original.top / folder / ".git"):
                lend_repository(original.top / folder, self.top / folder)
            else:
                remove(self.top / folder / ".git")

    def _remove_copy(self, path: str) -> None:
        del self._state.copies[path]
        # After a change of the repository's top, the path may lead out of the tree.
        if self._from_top(path).startswith("../"):
            return
        remove(self._place_of(path))
        for parent in Path(self._from_top(path)).parents[:-1]:
            folder = self.top / parent
            if folder != self.path and folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
                folder.rmdir()

    def _copy(self, path: str, file: SourceFile) -> None:
        target = self._place_of(path)
        if target.parent.is_symlink() or not target.parent.is_dir():
            for parent in reversed(Path(self._from_top(path)).parents[:-1]):
                if (self.top / parent).is_symlink() or not (self.top / parent).is_dir():
                    remove(self.top / parent)
            target.parent.mkdir(parents=True, exist_ok=True)
        remove(target)
        if file.kind == "link":
            target.symlink_to(file.content)
        else:
            shutil.copy(self._original.source / path, target)
        self._state.copies[path] = _Copy(file, signature_at(target) if self._holds(path, file) else "")

    def _check_copies(self, edits: Sequence[_Edit]) -> None:
        for edit in edits:
            if edit.after and not self._state.copies[edit.path].signature:
                raise BuildError(f"{edit.path} changed while the build was starting.", "Run the command again.")


def _objection_to(edit: _Edit, seen: Observation, roles: Roles) -> str | None:
    """Return why one edit calls for a clean tree, or None if compiling and copying again is all that it calls for."""
    path, before, after = edit.path, edit.before, edit.after
    if edit.is_by_build:
        return "was changed by the last build"
    if any(file and file.kind == "link" for file in (before, after)):
        return "is a link"
    if path in seen.used_by_others:
        return "was read by more than compilers"
    if before and after and before.kind == after.kind:
        size_counts = path in seen.noticed and not roles.is_unused(path) and not roles.is_only_copied(path)
        return "has another size, and the build looked at it" if size_counts and before.size != after.size else None
    # A glob may find other files now, and a new header may hide an old one.
    places = [path, *edit.folders]
    is_for_compilers = path in seen.compiled or not seen.sought.isdisjoint(places)
    if (
        is_for_compilers
        or (seen.through_ccache and is_header(path))
        or (seen.has_looked_at(places) and not roles.is_only_copied(path))
    ):
        return "was added or removed where the build looks"
    return None
