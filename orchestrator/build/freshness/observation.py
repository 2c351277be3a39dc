"""What the builds of one tree were seen to do with the source, since that tree was last clean.

An incremental build shows only the steps that ran again, so each build's trace is added to those before it.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property
from pathlib import Path

import msgspec

from orchestrator.base.files import have_same_bytes
from orchestrator.build.freshness.programs import Stage
from orchestrator.build.freshness.reads import paths_inside
from orchestrator.build.freshness.system_state import SystemState
from orchestrator.build.freshness.trace import FileRead, Trace
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.paths import folders_above, folders_of

_OBJECTS = (".o", ".obj")


class Use(IntFlag):
    """How a source file was read."""

    PACKED = 1
    """Copied or packed, unchanged."""
    COMPILED = 2
    COMPILED_APART = 4
    """By a compiler whose reads the tree's own build tool does not follow, as in a nested build."""
    ASSEMBLED = 8
    BY_SCRIPT = 16
    BY_CONFIGURING = 32
    BY_COMMAND = 64
    """By a generator that the build tool runs."""
    BY_SEVERAL_COMMANDS = 128


_USE_BY_STAGE = {Stage.SCRIPT: Use.BY_SCRIPT, Stage.CONFIGURING: Use.BY_CONFIGURING, Stage.BUILD_TOOL: Use.BY_COMMAND}


class Observation(msgspec.Struct, frozen=True):
    """Paths are relative to the tree."""

    uses: dict[str, int] = {}
    sought: set[str] = set()
    """Where compilers looked. A file that appears there may hide a header."""
    noticed: set[str] = set()
    """Where other programs looked."""
    listed: set[str] = set()
    through_ccache: bool = False
    """A hit of ccache shows the headers that were found, and not where the compiler would have looked first."""
    scripts_output: set[str] = set()
    """What the project's own script wrote into build folders, by absolute path."""
    ran: set[str] = set()
    """The programs and libraries of installed packages that it ran or loaded, by absolute path."""
    system: SystemState = msgspec.field(default_factory=SystemState)
    blind_spot: str = ""

    def use_of(self, path: str) -> Use:
        return Use(self.uses.get(path, 0))

    @property
    def used(self) -> set[str]:
        """The files that were more than copied."""
        return {path for path, use in self.uses.items() if use != Use.PACKED}

    def __or__(self, later: "Observation") -> "Observation":
        return Observation(
            uses=self.uses | {path: use | self.uses.get(path, 0) for path, use in later.uses.items()},
            sought=self.sought | later.sought,
            noticed=self.noticed | later.noticed,
            listed=self.listed | later.listed,
            through_ccache=self.through_ccache or later.through_ccache,
            scripts_output=self.scripts_output | later.scripts_output,
            ran=self.ran | later.ran,
            system=self.system | later.system,
            blind_spot=self.blind_spot or later.blind_spot,
        )


@dataclass(frozen=True)
class TreeTrace:
    """One build's trace, as it bears on the source."""

    trace: Trace
    tree: Path
    sources: Collection[str]
    packed: Collection[str]
    """The source files whose very bytes are in the wheel that it made."""
    description: str
    """That wheel's, which is usually the README."""
    ninja_folders: Collection[str]
    started_ns: int

    def observation(self, system: SystemState) -> Observation:
        trace = self.trace
        uses: dict[str, int] = defaultdict(int)
        for paths, use in self._uses():
            for path in self._sources_among(paths):
                uses[path] |= use.value
        ninja_prefixes = tuple(os.path.join(folder, "") for folder in self.ninja_folders)
        return Observation(
            uses=dict(uses),
            sought=self._places(trace.sought) - uses.keys(),
            # Python looks for a module's bytecode even if it then finds no module.
            noticed=self._places([*trace.looked_at, *(read.path for read in trace.reads)]) - uses.keys(),
            listed=self._inside(trace.listed) & self._folders,
            through_ccache=bool(trace.seen_by_ccache),
            scripts_output={path for path in trace.written_by_scripts if path.startswith(ninja_prefixes)},
            ran={path for path in map(os.path.normpath, trace.run | trace.loaded) if "/site-packages/" in path},
            system=system,
            blind_spot=trace.blind_spot or self._foreign_object(),
        )

    def _uses(self) -> Iterator[tuple[Iterable[str], Use]]:
        trace = self.trace
        for folder, paths in trace.compiled.items():
            is_apart = bool(self.ninja_folders) and folder not in self.ninja_folders
            yield paths, Use.COMPILED_APART if is_apart else Use.COMPILED
        yield trace.compiled_apart, Use.COMPILED_APART
        yield trace.seen_by_ccache, Use.COMPILED
        yield trace.assembled, Use.ASSEMBLED
        # A program is read by the kernel, which no call shows.
        yield trace.run, Use.BY_COMMAND
        copies = trace.copied | trace.read_by_git | {read.path for read in self._copying_reads}
        yield copies, Use.PACKED
        copied = self._sources_among(copies)
        for read in self._reads:
            if read not in self._copying_reads:
                yield [read.path], Use.PACKED if self._is_packing(read, copied) else _USE_BY_STAGE[read.stage]
        yield self._originals_of_used_copies(copied), Use.BY_SCRIPT
        yield self._read_by_several_commands(), Use.BY_SEVERAL_COMMANDS

    def _read_by_several_commands(self) -> list[str]:
        steps, generated_from = defaultdict(set), set()
        for read in self._reads:
            if read.stage is Stage.BUILD_TOOL:
                path = os.path.normpath(read.path)
                steps[path].add(read.step)
                if read not in self._copying_reads:
                    generated_from.add(path)
        return [path for path in generated_from if len(steps[path]) > 1]

    @cached_property
    def _reads(self) -> list[FileRead]:
        return [read for read in self.trace.reads if self._source_at(read.path)]

    @cached_property
    def _copying_reads(self) -> set[FileRead]:
        return set(filter(self._is_copy, self._reads))

    def _is_copy(self, read: FileRead) -> bool:
        if not read.twin or self._source_at(read.twin):
            return False
        # The twin may have been in a temporary folder.
        if not os.path.isfile(read.twin):
            return self._source_at(read.path) in self.packed
        return os.path.isfile(read.path) and have_same_bytes(read.path, read.twin)

    def _is_packing(self, read: FileRead, copied: Collection[str]) -> bool:
        """Whether the script read a file for the wheel itself, in a way that cannot change any binary."""
        path = self._source_at(read.path)
        if read.stage is Stage.SCRIPT and self._only_describes_the_wheel(read.path):
            return True
        if read.is_import or path not in self.packed or read.compilers_before < self.trace.compilers_started:
            return False
        return read.stage is Stage.SCRIPT and (read.is_into_wheel or path not in copied)

    def _only_describes_the_wheel(self, path: str) -> bool:
        if path.endswith("/MANIFEST.in"):
            return True
        is_short = (
            bool(self.description) and os.path.isfile(path) and os.path.getsize(path) <= 4 * len(self.description)
        )
        return is_short and Path(path).read_text("utf-8", "replace").split() == self.description.split()

    def _originals_of_used_copies(self, copied: Collection[str]) -> Iterator[str]:
        """A file that is copied into the build folder may be compiled or imported from there."""
        trace = self.trace
        compiled = [path for paths in trace.compiled.values() for path in paths]
        used = [*compiled, *trace.assembled, *(read.path for read in trace.reads if read.is_import)]
        copies = defaultdict(list)
        for path in used:
            if os.path.normpath(path) in trace.written:
                copies[base_name(path)].append(path)
        for path in copied:
            original = str(self.tree / path)
            if any(_is_or_was_copy(original, copy) for copy in copies.get(base_name(path), ())):
                yield original

    def _foreign_object(self) -> str:
        """Return what shows that a compiler ran outside the trace: a new object that no process in it wrote."""
        linked = {path for paths in self.trace.compiled.values() for path in paths if path.endswith(_OBJECTS)}
        linked |= {read.path for read in self.trace.reads if read.path.endswith(_OBJECTS)}
        for path in sorted(map(os.path.normpath, linked)):
            is_new = os.path.isfile(path) and os.stat(path).st_mtime_ns > self.started_ns
            if is_new and self.trace.written.isdisjoint((path, os.path.realpath(path))) and not self._source_at(path):
                return f"{base_name(path)} was made by a process that the build did not start"
        return ""

    def _places(self, paths: Iterable[str]) -> set[str]:
        """Return each path up to its first part that the source lacks, so that all under `build/` is one entry."""
        places = set()
        for path in self._inside(paths):
            missing = [folder for folder in folders_above(path) if folder not in self._folders]
            places.add(missing[-1] if missing else path)
        return places

    def _source_at(self, path: str) -> str | None:
        inside = os.path.normpath(path).removeprefix(f"{self.tree}/")
        return inside if inside in self.sources else None

    def _sources_among(self, paths: Iterable[str]) -> set[str]:
        return {path for path in self._inside(paths) if path in self.sources}

    def _inside(self, paths: Iterable[str]) -> set[str]:
        spelled = list(paths)
        top = {""} if any(os.path.normpath(path) == str(self.tree) for path in spelled) else set()
        return paths_inside(self.tree, spelled) | top

    @cached_property
    def _folders(self) -> set[str]:
        return {"", *folders_of(self.sources)}


def _is_or_was_copy(original: str, other: str) -> bool:
    return not os.path.isfile(other) or (os.path.isfile(original) and have_same_bytes(original, other))
