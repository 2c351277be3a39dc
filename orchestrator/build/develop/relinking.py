"""Ninja alone: after an edit of a C or C++ file, take the new binaries straight from the build folder.

This skips the project's own build script and its packing. It is done only while every other thing that Ninja makes
stays as it was, because only then can the wheel differ in nothing but those binaries.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

import msgspec

from orchestrator.base import records
from orchestrator.base.files import sha256_of
from orchestrator.build.backend import keys
from orchestrator.build.backend.environment import environment_of, open_shell
from orchestrator.build.backend.observing import HarmedError, RawBuild, Witness
from orchestrator.build.backend.prefix import binary_at
from orchestrator.build.develop.distribution import Distribution, new_build_id
from orchestrator.build.freshness.build_folders import ninja_folders, ninja_outputs
from orchestrator.build.freshness.hashing import signature_at
from orchestrator.build.freshness.observation import OBJECT_SUFFIXES, is_compile_unit
from orchestrator.build.planning.task import Task
from orchestrator.build.source.mirror import Mirror
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import library_stem
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.links import needed_names
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.split.repair.apply import apply_edits
from orchestrator.split.repair.job import Edit

_ARCHIVES = (".a", ".lib")


class _Provenance(msgspec.Struct):
    """How one installed binary came from one of Ninja's outputs."""

    output: str
    signature: str
    needs: list[str]
    """Those of the output."""
    search: tuple[str, ...]
    soname: str | None
    renames: dict[str, str]


class _Record(msgspec.Struct):
    build: str
    """Tells the build that it describes from later ones, perhaps for another environment."""
    tree_signature: str
    folders: list[str]
    units: set[str]
    """The source files that Ninja compiles and that the wheel does not hold."""
    traces: dict[str, _Provenance]
    other_outputs: dict[str, str]
    """The signature of all else that may reach the wheel."""
    other_hashes: dict[str, str] = {}
    """Their contents, since some steps write the same file again on every run."""
    copied: set[str] = set()
    """The files that were copied in for a run of Ninja that failed."""
    schema: int = 1

    def has_changed(self, output: str) -> bool:
        if signature_at(output) == self.other_outputs[output]:
            return False
        return not Path(output).is_file() or sha256_of(Path(output)) != self.other_hashes.get(output)


class NinjaShortcut:
    """The caller holds the task's lock."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._path = task.paths.beside(".relinking.json")

    def note(self, build: str, raw: RawBuild, finished: Wheel, moved: Mapping[str, str]) -> None:
        """Record where the binaries of a full build came from. `moved` has the new paths of those that moved."""
        folders = ninja_folders([raw.tree, self._task.paths.build])
        outputs = [path for folder in folders for path in ninja_outputs(folder)]
        files = [
            path for path in outputs if path.suffix not in OBJECT_SUFFIXES and path.is_file() and not path.is_symlink()
        ]
        traces = _traces(files, raw.wheel, finished, moved)
        binaries = {path for path, binary in finished.binaries.items() if not binary.is_forwarder}
        others = set(map(str, files)) - {trace.output for trace in traces.values()}
        shipped = {file.digest for file in raw.wheel.files.values()}
        if binaries <= traces.keys() and not any(path.endswith(_ARCHIVES) for path in raw.wheel.files):
            # Nothing but Ninja links, so a static archive reaches the wheel only inside the traced binaries.
            others = {path for path in others if not path.endswith(_ARCHIVES)}
        others = {path for path in others if not _is_unshipped_library(Path(path), raw.wheel)}
        snapshot = self._task.project.snapshot
        compiled = filter(is_compile_unit, snapshot.keys() & (raw.read or set()))
        units = filter(self._mirror.is_left_to_compilers, compiled)
        record = _Record(
            build=build,
            tree_signature=self._tree_signature(),
            folders=list(map(str, folders)),
            units={path for path in units if snapshot[path].wheel_digest not in shipped},
            traces=traces,
            other_outputs={path: signature_at(path) for path in others},
            other_hashes={path: sha256_of(Path(path)) for path in others},
        )
        records.save(self._path, record)

    def relink(
        self, last: Distribution, edited: Collection[str], native: NativeWheel[StoredWheel] | None
    ) -> list[WheelFile] | None:
        """Return the binaries of `last` that these edits change, or None if only a full build can tell.

        Raise BuildError if a file does not compile.
        """
        record = records.load(self._path, _Record)
        if record is None or record.build != last.state.build or record.tree_signature != self._tree_signature():
            return None
        to_copy = {*edited, *record.copied}
        if not record.traces or not to_copy <= record.units & self._task.project.snapshot.keys():
            return None
        witness, evidence = Witness(self._task, self._mirror), last.state.evidence
        if evidence is None or witness.why_untraced():
            return None
        self._run_ninja(record, to_copy, native, witness)
        # An edit may have added an #include, of a file that does not count yet.
        evidence = self._task.judge.extended(evidence, self._mirror.observation)
        if evidence is None or self._mirror.overlooked_outputs() or any(map(record.has_changed, record.other_outputs)):
            return None
        changed = {
            path: trace for path, trace in record.traces.items() if signature_at(trace.output) != trace.signature
        }
        files = self._finished(changed, last.installed.without_files())
        if files:
            for trace in changed.values():
                trace.signature = signature_at(trace.output)
            record.copied, last.state.evidence = set(), evidence
            # The tree has moved on, so it no longer matches a copy of the environment from before.
            record.build = last.state.build = new_build_id()
            records.save(self._path, record)
        return files or None

    def _tree_signature(self) -> str:
        """Every build in the tree, and every cleaning, writes its state."""
        return signature_at(self._task.paths.beside(".state.json"))

    @cached_property
    def _mirror(self) -> Mirror:
        return self._task.project.mirror(self._task.paths)

    def _run_ninja(
        self, record: _Record, to_copy: set[str], native: NativeWheel[StoredWheel] | None, witness: Witness
    ) -> None:
        task, tree = self._task, self._mirror
        environment = environment_of(task, task.log(task.name), tree.path)
        shell = open_shell(task, tree, environment, native, f"The {task.spec.phase} phase")
        try:
            tree.copy_in(to_copy, keys.roles(task))
            with tree.building(), witness.observing(shell) as observed:
                for folder in record.folders:
                    observed.run((_ninja_of(Path(folder), shell.env), "-C", folder, "-j", "{jobs}"))
        except HarmedError:
            tree.distrust()
        finally:
            # So that Ninja alone serves again once a compiler error is mended.
            record.copied = to_copy
            record.tree_signature = self._tree_signature()
            records.save(self._path, record)

    def _finished(self, traces: Mapping[str, _Provenance], wheel: Wheel) -> list[WheelFile] | None:
        """Repeat the repair's edits. A binary that needs other libraries than before needs other edits."""
        files, edits = [], {}
        for path, trace in traces.items():
            binary = binary_at(Path(trace.output))
            if binary is None or list(needed_names(binary)) != trace.needs:
                return None
            files.append(WheelFile.from_disk(path, Path(trace.output), 0o755, binary))
            search = trace.search if trace.search != binary.search else None
            edits[path] = Edit(search, trace.soname if trace.soname != binary.soname else None, trace.renames)
        return list(apply_edits(wheel.with_files(files), edits, self._task.project.scratch).files.values())


def _ninja_of(folder: Path, env: Mapping[str, str]) -> str:
    """Return the Ninja that made the folder's record: another version may discard it as unreadable."""
    cache = folder / "CMakeCache.txt"
    text = cache.read_text("utf-8", "replace") if cache.is_file() else ""
    found = re.search(r"^CMAKE_MAKE_PROGRAM:\w+=(.+)$", text, re.M)
    return shutil.which(found[1] if found else "ninja", path=env.get("PATH")) or "ninja"


def _traces(outputs: list[Path], raw: Wheel, finished: Wheel, moved: Mapping[str, str]) -> dict[str, _Provenance]:
    """Installing rewrites a search path in place and changes nothing else, so the size stays. Stripping would not."""
    by_size = defaultdict(list)
    for output in outputs:
        by_size[output.stat().st_size].append(output)
    traces = {}
    for path, built in raw.binaries.items():
        place = moved.get(path, path)
        final = finished.binaries.get(place)
        same_size = by_size[raw.files[path].size]
        candidates = [output for output in same_size if library_stem(output.name) == library_stem(path)]
        if not candidates and built.extension:
            # A build script may rename a module as it packs it.
            candidates = [output for output in same_size if _has_same_symbols(binary_at(output), built)]
        if final is None or final.is_forwarder or place.startswith(DATA) or len(candidates) != 1:
            continue
        if _links_alike(binary_at(candidates[0]), built) and len(final.needs) == len(built.needs):
            names = zip(needed_names(built), needed_names(final), strict=True)
            traces[place] = _Provenance(
                output=str(candidates[0]),
                signature=signature_at(candidates[0]),
                needs=list(needed_names(built)),
                search=final.search,
                soname=final.soname,
                renames={old: new for old, new in names if old != new},
            )
    return traces


def _links_alike(output: Binary | None, built: Binary) -> bool:
    return output is not None and (output.soname, output.needs) == (built.soname, built.needs)


def _has_same_symbols(output: Binary | None, built: Binary) -> bool:
    return output is not None and (output.exports, output.imports) == (built.exports, built.imports)


def _is_unshipped_library(output: Path, raw: Wheel) -> bool:
    """Whether it is a shared library that the wheel holds under no name, not even stripped."""
    if ".so" not in output.suffixes and output.suffix != ".dylib":
        return False
    library = binary_at(output)
    if library is None or library.executable:
        return False
    return not any(_may_be_copy(binary, library) for binary in raw.binaries.values())


def _may_be_copy(binary: Binary, library: Binary) -> bool:
    """Stripping, renaming and linking again for installation all keep the exported symbols."""
    return binary.exports == library.exports or (binary.soname is not None and binary.soname == library.soname)
