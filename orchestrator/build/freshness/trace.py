"""Reading strace's log: which paths a build touched, and what kind of program touched each."""

import codecs
import os
import re
from collections import defaultdict
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from orchestrator.build.freshness.compilations import BuildToolRun, Compilation
from orchestrator.build.freshness.programs import Stage, ToolKind, is_remote_runner, kind_of, stage_of

_OPENS = ("open", "openat", "openat2", "creat")
_RUNS = ("execve", "execveat")
_LOOKS = ("stat", "lstat", "newfstatat", "statx", "stat64", "lstat64", "fstatat64", "access", "faccessat", "faccessat2")
_MOVES = ("rename", "renameat", "renameat2", "link", "linkat")
_MAKES_LINKS = ("symlink", "symlinkat")
_MAKES_FOLDERS = ("mkdir", "mkdirat")
_FORKS = ("fork", "vfork", "clone", "clone3")
TRACED_CALLS = (
    *_OPENS,
    *_RUNS,
    *_LOOKS,
    *_MOVES,
    *_MAKES_LINKS,
    *_MAKES_FOLDERS,
    *_FORKS,
    "chdir",
    "fchdir",
    "connect",
)

# As in `openat(AT_FDCWD</work>, "a.h", O_RDONLY) = 3</work/a.h>`. strace escapes quotes and angle brackets in paths.
_CALL = re.compile(rb"(\w+)\((.*)\) += (-?\d+)(?:<([^>]*)>(?:\(deleted\))?| (E\w+) \([^<>]*\))?$")
_PATH = re.compile(rb'(?:(?:AT_FDCWD|\d+)<([^>]*)>, )?"([^"\\]*(?:\\.[^"\\]*)*)"')
_DESCRIPTOR = re.compile(rb"\d+<([^>]*)>")
_ADDRESS = re.compile(rb", 0x[0-9a-f]+")
_UNFINISHED = b" <unfinished ...>\n"
_LOCAL_SERVER = re.compile(rb'AF_UNIX|"(127\.[\d.]+|::1|::ffff:127\.[\d.]+)"')
# Looking up names and users, and the system's log.
_SYSTEM_SERVER = re.compile(
    rb'htons\((53|0)\)|"(/var)?/run/(nscd|systemd|dbus|avahi-daemon)/|"/dev/log"|"/var/lib/sss/'
)
_BYTECODE = re.compile(r"__pycache__/([^./]+)\.[^/]+\.pyc$")


class FileRead(NamedTuple):
    """One opening of a file by a program that is no compiler."""

    path: str
    stage: Stage
    compilers_before: int
    """How many compilers and linkers had been started by then."""
    twin: str = ""
    """A file of the same name that the process opened just before or after. Copying looks like that."""
    is_into_wheel: bool = False
    """The process had begun to write a wheel."""
    is_import: bool = False
    step: int = 0
    """Tells apart the commands that build tools ran."""


@dataclass
class Trace:
    """Paths are absolute, and spelled as the programs spelled them."""

    compiled: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """What compilers, assemblers and linkers read, by the folder in which they ran."""
    assembled: set[str] = field(default_factory=set)
    sought: set[str] = field(default_factory=set)
    """Where those looked, whether or not they found a file."""
    seen_by_ccache: set[str] = field(default_factory=set)
    compiled_apart: set[str] = field(default_factory=set)
    """What those and ccache read in steps that the build tool would not run again after an edit of it."""
    reads: set[FileRead] = field(default_factory=set)
    copied: set[str] = field(default_factory=set)
    """What programs such as cp and tar read."""
    read_by_git: set[str] = field(default_factory=set)
    looked_at: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    run: set[str] = field(default_factory=set)
    loaded: set[str] = field(default_factory=set)
    """The shared libraries that programs other than linkers and build tools opened."""
    written: set[str] = field(default_factory=set)
    written_by_scripts: set[str] = field(default_factory=set)
    made_folders: set[str] = field(default_factory=set)
    compilers_started: int = 0
    blind_spot: str = ""
    """Why some of the build's work may not be in the trace."""


@dataclass
class _TracedProcess:
    folder: list[str]
    """Its working folder, in a list because threads share it."""
    program: str = ""
    kind: ToolKind = ToolKind.OTHER
    stage: Stage = Stage.SCRIPT
    last_opened: str = ""
    last_read: FileRead | None = None
    """It is held back until the next opening shows whether it has a twin."""
    writes_wheel: bool = False
    tools: tuple[BuildToolRun, ...] = ()
    """The build tools that it runs under."""
    step: int = 0
    compilation: Compilation | None = None
    began_compilation: bool = False

    def child(self, pid: int, shares_folder: bool) -> "_TracedProcess":
        child = _TracedProcess(self.folder if shares_folder else copy(self.folder), self.program, self.kind, self.stage)
        child.tools, child.compilation = self.tools, self.compilation
        child.step = pid if stage_of(self.program) is Stage.BUILD_TOOL else self.step
        return child


_CompilerRead = tuple[str, ...]
"""The files that one call adds to what its compilation has read."""


class TraceReader:
    """Reads the log of one command, line by line."""

    def __init__(self, trace: Trace, folder: str) -> None:
        self._trace, self._folder = trace, folder
        self._processes: dict[int, _TracedProcess] = {}
        self._first = 0
        self._unfinished: dict[int, bytes] = {}
        self._early: dict[int, list[bytes]] = defaultdict(list)
        """A child's calls may be logged before the call that made it returns."""
        self._known_calls: dict[int, _CompilerRead] = {}
        """What each of the compilers' calls has read."""
        self.has_command_ended = False

    @property
    def running(self) -> list[int]:
        return list(self._processes)

    def read(self, line: bytes) -> None:
        try:
            number, text = line.split(None, 1)
            self._line(int(number), text)
        except (ValueError, IndexError):
            self._trace.blind_spot = "strace wrote a line that cannot be read"

    def finish(self) -> None:
        """A process whose parent was killed may have calls that are still waiting."""
        while self._early:
            self._start(next(iter(self._early)), _TracedProcess([self._folder]))
        for process in self._processes.values():
            self._ended(process)

    def _ended(self, process: _TracedProcess) -> None:
        self._settle_read(process)
        if process.began_compilation and process.compilation and not process.compilation.is_followed:
            self._trace.compiled_apart |= process.compilation.read

    def _line(self, pid: int, text: bytes) -> None:
        if not self._first:
            self._first, self._processes[pid] = pid, _TracedProcess([self._folder])
        process = self._processes.get(pid)
        if process is None:
            self._early[pid].append(text)
        elif text.endswith(_UNFINISHED):
            self._unfinished[pid] = text.removesuffix(_UNFINISHED)
        elif text.startswith(b"<... "):
            self._call(process, self._unfinished.pop(pid, b"") + text.partition(b" resumed>")[2])
        elif text.startswith((b"+++ exited", b"+++ killed")):
            self._ended(self._processes.pop(pid))
            self.has_command_ended |= pid == self._first
        elif not text.startswith((b"--- ", b"+++ ")):
            self._call(process, text)

    def _start(self, pid: int, process: _TracedProcess) -> None:
        self._processes[pid] = process
        for text in self._early.pop(pid, ()):
            self._line(pid, text)

    def _call(self, process: _TracedProcess, text: bytes) -> None:
        # Nearly all of a log is compilers that try the same headers again, so a repeat is passed over early.
        may_repeat = process.kind.is_compiler and text.startswith((b"openat", b"newfstatat")) and b"O_CREAT" not in text
        known = hash((process.kind, process.folder[0], _ADDRESS.sub(b"", text))) if may_repeat else None
        read = None if known is None else self._known_calls.get(known)
        if read is None:
            read = self._new_call(process, text)
        if known is not None:
            self._known_calls[known] = read
        if read and process.compilation:
            process.compilation.read.update(read)

    def _new_call(self, process: _TracedProcess, text: bytes) -> _CompilerRead:
        call = _CALL.match(text)
        if call is None:
            # A call that was interrupted has no result, and is logged again if it is repeated.
            if b" = ?" not in text:
                raise ValueError(text)
            return ()
        name, arguments, result = call[1].decode(), call[2], int(call[3])
        if name in _FORKS and result > 0:
            self._start(result, process.child(result, shares_folder=b"CLONE_FS" in arguments))
        elif name == "connect":
            self._connected(process, arguments, result == 0 or call[5] == b"EINPROGRESS")
        elif name == "fchdir" and result == 0:
            process.folder[0] = _decoded(_DESCRIPTOR.findall(arguments)[0])
        elif paths := _paths_in(arguments, process.folder[0]):
            return self._file_call(process, name, paths, arguments if result >= 0 else None, _decoded(call[4] or b""))
        return ()

    def _file_call(
        self, process: _TracedProcess, name: str, paths: list[str], arguments: bytes | None, real: str
    ) -> _CompilerRead:
        """`arguments` is None if the call failed. `real` is the file that was opened, with links followed."""
        trace, path = self._trace, paths[0]
        if name in _OPENS and (imported := _BYTECODE.sub(r"\1.py", path)) != path:
            # Python opens a module's source only if its bytecode is out of date.
            trace.reads.add(
                FileRead(imported, process.stage, trace.compilers_started, is_import=True, step=process.step)
            )
        elif arguments is None or name in _LOOKS:
            return self._looked(process, path)
        elif name in _OPENS:
            return self._opened(process, path, b"O_CREAT" if name == "creat" else arguments.rpartition(b'"')[2], real)
        elif name in _RUNS:
            self._ran(process, path)
        elif name == "chdir":
            process.folder[0] = os.path.realpath(path)
        elif name in _MAKES_FOLDERS:
            trace.made_folders.add(os.path.normpath(path))
        elif name in _MOVES:
            trace.copied.add(path)
            self._wrote(process, paths[-1])
        elif name in _MAKES_LINKS:
            self._wrote(process, paths[-1])
        return ()

    def _looked(self, process: _TracedProcess, path: str) -> _CompilerRead:
        if process.kind is ToolKind.CCACHE:
            self._trace.seen_by_ccache.add(path)
            return (path,)
        if process.kind.is_compiler:
            self._trace.sought.add(path)
        elif process.kind is not ToolKind.GIT:
            self._trace.looked_at.add(path)
        return ()

    def _opened(self, process: _TracedProcess, path: str, flags: bytes, real: str) -> _CompilerRead:
        trace = self._trace
        # A path may lead into the source only through a link that the build made.
        spellings = {path, real} if real.startswith("/") else {path}
        if b"O_PATH" in flags or b"O_TMPFILE" in flags:
            return self._looked(process, path)
        if b"O_DIRECTORY" in flags:
            trace.listed.update(() if process.kind in (ToolKind.GIT, ToolKind.CCACHE) else spellings)
        elif any(flag in flags for flag in (b"O_CREAT", b"O_WRONLY", b"O_TRUNC")):
            self._settle_read(process, path)
            self._wrote(process, *spellings)
        elif process.kind is ToolKind.OTHER:
            self._read_by_other(process, path, real)
        else:
            self._files_read_by(process).update(spellings)
            return tuple(spellings) if process.kind.is_compiler else ()
        return ()

    def _files_read_by(self, process: _TracedProcess) -> set[str]:
        trace = self._trace
        by_kind = {
            ToolKind.ASSEMBLER: trace.assembled,
            ToolKind.CCACHE: trace.seen_by_ccache,
            ToolKind.COPIER: trace.copied,
            ToolKind.GIT: trace.read_by_git,
        }
        return by_kind[process.kind] if process.kind in by_kind else trace.compiled[process.folder[0]]

    def _read_by_other(self, process: _TracedProcess, path: str, real: str) -> None:
        trace = self._trace
        if ".so" in path and real and stage_of(process.program) is Stage.SCRIPT:
            trace.loaded.add(real)
        twin = process.last_opened if _are_twins(path, process.last_opened) else ""
        self._settle_read(process, path)
        process.last_read = FileRead(
            path, process.stage, trace.compilers_started, twin, process.writes_wheel, step=process.step
        )
        if real.startswith("/") and real != os.path.normpath(path):
            trace.reads.add(process.last_read._replace(path=real))

    def _settle_read(self, process: _TracedProcess, next_opened: str = "") -> None:
        if read := process.last_read:
            self._trace.reads.add(read._replace(twin=next_opened) if _are_twins(read.path, next_opened) else read)
        process.last_read, process.last_opened = None, next_opened

    def _wrote(self, process: _TracedProcess, *paths: str) -> None:
        self._trace.written.update(map(os.path.normpath, paths))
        if process.stage is Stage.SCRIPT:
            self._trace.written_by_scripts.update(map(os.path.normpath, paths))
        process.writes_wheel |= paths[0].endswith(".whl")
        if process.compilation:
            process.compilation.note_written(paths[0])

    def _ran(self, process: _TracedProcess, path: str) -> None:
        self._settle_read(process)
        process.program, process.kind = os.path.basename(path), kind_of(path)
        process.stage = max(process.stage, stage_of(path))
        self._trace.run.add(path)
        self._trace.compilers_started += process.kind.is_compiler
        if stage_of(path) is Stage.BUILD_TOOL:
            process.tools = (*process.tools, BuildToolRun(process.program, process.folder))
        if process.kind.is_compiler and process.compilation is None:
            process.compilation, process.began_compilation = Compilation.under(process.tools), True
        if is_remote_runner(path):
            self._trace.blind_spot = f"{process.program} works in another process or on another machine"

    def _connected(self, process: _TracedProcess, arguments: bytes, has_succeeded: bool) -> None:
        # ccache's remote storage holds objects, and reads none of our files.
        is_to_a_server = _LOCAL_SERVER.search(arguments) and not _SYSTEM_SERVER.search(arguments)
        if has_succeeded and is_to_a_server and process.kind is not ToolKind.CCACHE:
            self._trace.blind_spot = f"{process.program} talks to a server on this machine, which may read files for it"


def _paths_in(arguments: bytes, working_folder: str) -> list[str]:
    """An empty path stands for a descriptor that is open already."""
    named = [(_decoded(folder), _decoded(name)) for folder, name in _PATH.findall(arguments) if name]
    return [os.path.join(folder or working_folder, name) for folder, name in named]


@cache
def _unescaped(text: bytes) -> bytes:
    return codecs.decode(text, "unicode_escape").encode("latin-1")


def _decoded(text: bytes) -> str:
    return os.fsdecode(_unescaped(text) if b"\\" in text else text)


def _are_twins(one: str, other: str) -> bool:
    return one != other and os.path.basename(one) == os.path.basename(other)
