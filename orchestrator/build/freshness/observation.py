"""What the builds of one tree were seen to do with its files, since that tree was last clean.

An incremental build shows only the steps that ran again, so each build's trace is added to those before it.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from orchestrator.base.files import have_same_bytes
from orchestrator.build.freshness.system_state import SystemState
from orchestrator.build.freshness.trace import FileRead, Step, Trace
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.paths import folder_of, folders_above, folders_of

OBJECT_SUFFIXES = (".o", ".obj")
GONE = ""
"""Stands for an output that the build threw away, as it does a probe's. What it learnt may be kept anywhere."""
# Build tools read these, and compilers write them.
_DEPFILE_SUFFIXES = (".d", ".Po", ".Plo", ".Tpo")
_COMPILE_UNIT = re.compile(r"\.(c|cc|cpp|cxx|c\+\+|cu|hip|m|mm|s|f|f90)$", re.I)


def is_compile_unit(path: str) -> bool:
    return _COMPILE_UNIT.search(path) is not None


def retry_of(path: str) -> str:
    """Stands for the output of a step that stopped the build. Compiling or linking `path` again takes its place."""
    return f"\0{path}"


class Observation(msgspec.Struct, frozen=True):
    """Paths are relative to the folder in which the build runs."""

    compiled: set[str] = set()
    """The source files that compilers read."""
    used_by_others: set[str] = set()
    """Those of which another program, or a compiler, may have made something that we cannot follow."""
    copies: dict[str, set[str]] = {}
    """Those that were copied or packed, each with the copies that stayed."""
    outputs: list[str] = []
    """What compilers wrote."""
    compiled_into: dict[str, list[int]] = {}
    """For each file that compilers read, the numbers of their outputs."""
    readers: dict[str, set[str]] = {}
    """For each file that other programs read or ran, the names of those."""
    sought: set[str] = set()
    """Where compilers looked. A file that appears there may hide a header."""
    noticed: set[str] = set()
    """Where other programs looked."""
    listed: set[str] = set()
    through_ccache: bool = False
    """A hit of the user's ccache shows the headers that were found, and not where the compiler would have looked."""
    ran: set[str] = set()
    """The programs and libraries of installed packages that it ran or loaded, by absolute path."""
    system: SystemState = msgspec.field(default_factory=SystemState)
    blind_spot: str = ""

    @property
    def used(self) -> set[str]:
        """The source files that were more than copied."""
        return self.compiled | self.used_by_others

    def has_looked_at(self, places: Collection[str]) -> bool:
        """Whether the build would notice that a file has come or gone. `places` has it, and folders that go with it."""
        is_read = any(place in self.compiled or place in self.readers for place in places)
        return is_read or any(place in self.noticed or folder_of(place) in self.listed for place in places)

    def made_from(self, paths: Iterable[str]) -> set[str]:
        """Return all that compilers made of these files, however many steps later."""
        made: set[str] = set()
        waiting = list(paths)
        while waiting:
            new = {self.outputs[number] for number in self.compiled_into.get(waiting.pop(), ())} - made
            made |= new
            waiting += new
        return made

    def __or__(self, later: "Observation") -> "Observation":
        outputs = list(dict.fromkeys([*self.outputs, *later.outputs]))
        number_of = {output: number for number, output in enumerate(outputs)}
        compiled_into = dict(self.compiled_into)
        for path, numbers in later.compiled_into.items():
            renumbered = (number_of[later.outputs[number]] for number in numbers)
            compiled_into[path] = sorted({*compiled_into.get(path, ()), *renumbered})
        # A build tool looks at every file that it need not compile or copy again. Those count as what they were.
        opened = self.used | later.used | self.copies.keys() | later.copies.keys()
        return Observation(
            compiled=self.compiled | later.compiled,
            used_by_others=self.used_by_others | later.used_by_others,
            copies=_joined(self.copies, later.copies),
            outputs=outputs,
            compiled_into=compiled_into,
            readers=_joined(self.readers, later.readers),
            sought=self.sought | later.sought,
            noticed=(self.noticed | later.noticed) - opened,
            listed=self.listed | later.listed,
            through_ccache=self.through_ccache or later.through_ccache,
            ran=self.ran | later.ran,
            system=self.system | later.system,
            blind_spot=self.blind_spot or later.blind_spot,
        )


def _joined(one: dict[str, set[str]], other: dict[str, set[str]]) -> dict[str, set[str]]:
    return one | {path: values | one.get(path, set()) for path, values in other.items()}


class TreeNames:
    """Names the files in and around a tree by their way from it, as in `core/a.c` and `../native.build/a.o`."""

    def __init__(self, tree: Path, own_folders: tuple[str, ...]) -> None:
        self._tree, self._start, self._own_folders = tree, os.path.join(tree, ""), own_folders

    def of(self, paths: Iterable[str]) -> set[str]:
        """Return the names of those of `paths` that are the build's own."""
        return {name for name in map(self.name_of, paths) if name is not None}

    def name_of(self, path: str) -> str | None:
        path = os.path.normpath(path)
        if f"{path}/".startswith(self._start):
            return path[len(self._start) :]
        return os.path.relpath(path, self._tree) if f"{path}/".startswith(self._own_folders) else None

    def path_of(self, name: str) -> str:
        return os.path.normpath(self._start + name)


@dataclass(frozen=True)
class TreeTrace:
    """One build's trace, as it bears on the tree."""

    trace: Trace
    names: TreeNames
    sources: Collection[str]
    packed: Collection[str]
    """The source files whose very bytes are in the wheel that it made."""
    description: str
    """That wheel's, which is usually the README."""
    has_failed: bool
    started_ns: int

    def observation(self, system: SystemState) -> Observation:
        trace, names = self.trace, self.names
        # A file that is linked elsewhere has been copied, though nothing opened it.
        read = {*self._reads, *self._moves} & {*self.sources}
        used_by_others = {path for path in read if self._is_used(path)} | (self._run & {*self.sources})
        compiled = self._compiled & {*self.sources}
        opened = read | compiled | used_by_others
        outputs, compiled_into = self._steps()
        readers = {path: {read.program for read in reads} for path, reads in self._reads.items()}
        return Observation(
            compiled=compiled,
            used_by_others=used_by_others,
            copies={path: set(filter(self._exists, self._copies_of(path))) for path in read - used_by_others},
            outputs=outputs,
            compiled_into=compiled_into,
            # A program is read by the kernel, which no call shows.
            readers=_joined(readers, {path: {base_name(path)} for path in self._run}),
            sought=self._places(trace.sought) - opened,
            # Python looks for a module's bytecode even if it then finds no module.
            noticed=self._places([*trace.looked_at, *(read.path for read in trace.reads)]) - opened,
            listed=names.of(trace.listed) & self._folders,
            through_ccache=not names.of(trace.seen_by_ccache).isdisjoint(self.sources),
            ran={path for path in map(os.path.normpath, trace.run | trace.loaded) if "/site-packages/" in path},
            system=system,
            blind_spot=trace.blind_spot or self._foreign_object(),
        )

    def _steps(self) -> tuple[list[str], dict[str, list[int]]]:
        number_of: dict[str, int] = {}
        compiled_into = defaultdict(set)
        for step in self.trace.steps:
            read = self.names.of(step.read - step.written)
            numbers = [number_of.setdefault(output, len(number_of)) for output in self._outputs_of(step, read)]
            for path in read:
                compiled_into[path].update(numbers)
        return list(number_of), {path: sorted(numbers) for path, numbers in compiled_into.items()}

    def _outputs_of(self, step: Step, read: set[str]) -> list[str]:
        written = [path for path in step.written if os.path.isfile(path) and not path.endswith(_DEPFILE_SUFFIXES)]
        outputs = sorted(self.names.of(written))
        if not outputs and self.has_failed:
            inputs = list(filter(is_compile_unit, read)) or [path for path in read if path.endswith(OBJECT_SUFFIXES)]
            outputs = list(map(retry_of, inputs))
        return outputs or [GONE]

    def _is_used(self, source: str) -> bool:
        """Whether the file, or a copy of it, was read for more than copying or packing."""
        copies = self._copies_of(source)
        if not copies.isdisjoint(self._compiled) or not copies.isdisjoint(self._run):
            return True
        reads = (read for path in (source, *copies) for read in self._reads.get(path, ()))
        return not all(self._twin_of(read) is not None or self._is_packing(read, source) for read in reads)

    def _copies_of(self, source: str) -> set[str]:
        found, waiting = {source}, [source]
        while waiting:
            path = waiting.pop()
            twins = {self._twin_of(read) for read in self._reads.get(path, ())} | self._moves.get(path, set())
            new = {twin for twin in twins if twin is not None} - found
            found |= new
            waiting += new
        return found - {source}

    def _twin_of(self, read: FileRead) -> str | None:
        if read not in self._twins:
            self._twins[read] = self._name_of(read.twin) if read.twin and self._is_copy(read) else None
        return self._twins[read]

    def _is_copy(self, read: FileRead) -> bool:
        if self._name_of(read.twin) in self.sources and self._name_of(read.path) in self.sources:
            return False
        if os.path.isfile(read.path) and os.path.isfile(read.twin):
            return have_same_bytes(read.path, read.twin)
        # One was in a temporary folder. If it was changed on its way, the wheel lacks the original's bytes.
        return base_name(read.path) == base_name(read.twin)

    def _is_packing(self, read: FileRead, source: str) -> bool:
        """Whether a file was read for the wheel itself, or by git, in a way that cannot change any binary."""
        if read.is_import:
            return False
        if (read.is_into_wheel and source in self.packed) or read.program == "git" or source == "MANIFEST.in":
            return True
        is_short = os.path.isfile(read.path) and 0 < os.path.getsize(read.path) <= 4 * len(self.description)
        return is_short and Path(read.path).read_text("utf-8", "replace").split() == self.description.split()

    def _foreign_object(self) -> str:
        """Return what shows that a compiler ran outside the trace: a new object that no process in it wrote."""
        linked = {path for path in self.trace.compiled if path.endswith(OBJECT_SUFFIXES)}
        linked |= {read.path for read in self.trace.reads if read.path.endswith(OBJECT_SUFFIXES)}
        written = self.trace.written | self.trace.updated
        for path in sorted(map(os.path.normpath, linked)):
            is_new = os.path.isfile(path) and os.stat(path).st_mtime_ns > self.started_ns
            if (
                is_new
                and written.isdisjoint((path, os.path.realpath(path)))
                and self._name_of(path) not in self.sources
            ):
                return f"{base_name(path)} was made by a process that the build did not start"
        return ""

    def _places(self, paths: Iterable[str]) -> set[str]:
        """Return each path up to its first part that the source lacks, so that all under `build/` is one entry."""
        places = set()
        for path in self.names.of(paths):
            missing = [folder for folder in folders_above(path) if folder not in self._folders]
            places.add(missing[-1] if missing else path)
        return places

    def _name_of(self, path: str) -> str:
        """A copy may lie in a temporary folder, and then goes by its whole path."""
        return self.names.name_of(path) or os.path.normpath(path)

    def _exists(self, name: str) -> bool:
        return not os.path.isabs(name) and name not in self.sources and os.path.isfile(self.names.path_of(name))

    @cached_property
    def _reads(self) -> dict[str, list[FileRead]]:
        reads = defaultdict(list)
        for read in self.trace.reads:
            name = self._name_of(read.path)
            if not os.path.isabs(name) or name in self.trace.written:
                reads[name].append(read)
        return dict(reads)

    @cached_property
    def _moves(self) -> dict[str, set[str | None]]:
        moves: dict[str, set[str | None]] = defaultdict(set)
        for old, new in self.trace.moves:
            moves[self._name_of(old)].add(self._name_of(new))
        return moves

    @cached_property
    def _twins(self) -> dict[FileRead, str | None]:
        return {}

    @cached_property
    def _compiled(self) -> set[str]:
        return set(map(self._name_of, self.trace.compiled | self.trace.seen_by_ccache))

    @cached_property
    def _run(self) -> set[str]:
        return self.names.of([*self.trace.run, *map(os.path.realpath, self.trace.run)])

    @cached_property
    def _folders(self) -> set[str]:
        return {"", *folders_of(self.sources)}
