"""Reading strace's log: which paths a build touched, and whether a compiler or another program touched each."""

import codecs
import os
import re
from collections import defaultdict
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

_OPENS = ("open", "openat", "openat2", "creat")
_RUNS = ("execve", "execveat")
_LOOKS = ("stat", "lstat", "newfstatat", "statx", "stat64", "lstat64", "fstatat64", "access", "faccessat", "faccessat2")
_MOVES = ("rename", "renameat", "renameat2", "link", "linkat")
_MAKES_LINKS = ("symlink", "symlinkat")
_MAKES_FOLDERS = ("mkdir", "mkdirat")
_FORKS = ("fork", "vfork", "clone", "clone3")
_HIDES_PATHS = ("chroot", "pivot_root", "setns")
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
    *_HIDES_PATHS,
    "unshare",
    "io_uring_setup",
    "ptrace",
)

# As in `openat(AT_FDCWD</work>, "a.h", O_RDONLY) = 3</work/a.h>`. strace escapes quotes and angle brackets in paths.
_CALL = re.compile(rb"(\w+)\((.*)\) += (-?\d+)(?:<([^>]*)>(?:\(deleted\))?| (E\w+) \([^<>]*\))?$")
_PATH = re.compile(rb'(?:(?:AT_FDCWD|\d+)<([^>]*)>, )?"([^"\\]*(?:\\.[^"\\]*)*)"')
_DESCRIPTOR = re.compile(rb"\d+<([^>]*)>")
_ADDRESS = re.compile(rb", 0x[0-9a-f]+")
_WRITES = re.compile(rb"O_WRONLY|O_RDWR")
_CANNOT_READ = re.compile(rb"O_WRONLY|O_TRUNC|O_EXCL")
_UNFINISHED = b" <unfinished ...>\n"
_LOCAL_SERVER = re.compile(rb'AF_UNIX|"(127\.[\d.]+|::1|::ffff:127\.[\d.]+)"')
# Looking up names and users, and the system's log.
_SYSTEM_SERVER = re.compile(
    rb'htons\((53|0)\)|"(/var)?/run/(nscd|systemd|dbus|avahi-daemon)/|"/dev/log"|"/var/lib/sss/'
)
_BYTECODE = re.compile(r"__pycache__/([^./]+)\.[^/]+\.pyc$")
# Linkers and archivers too. A name may have a target before it and a version after it, as x86_64-linux-gnu-gcc-12 has.
_COMPILER = re.compile(
    r"([\w.]+-)*(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|gfortran|as|nasm|yasm|ld(\.\w+)?|lld|mold|ar|ranlib)(-[\d.]+)?"
    r"|nvcc|hipcc|ccache"
)
_REMOTE_RUNNERS = ("sccache", "distcc", "icecc", "gomacc", "rewrapper", "bazel", "docker", "podman", "ssh")
"""These have a server or another machine do the work."""
_BUILD_TOOLS = ("ninja", "ninja-build", "samu", "make", "gmake", "cmake")
_NEW_NAMESPACE = re.compile(rb"CLONE_NEW(NS|PID)")


class FileRead(NamedTuple):
    """One opening of a file by a program that is no compiler."""

    path: str
    program: str
    twin: str = ""
    """The file that the process wrote next, or one of the same name that it opened next to it. Copying looks so."""
    is_into_wheel: bool = False
    """The process had begun to write a wheel."""
    is_import: bool = False


@dataclass
class Step:
    """One run of a compiler, with all the programs that it starts. Only the build's own files are listed."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)


@dataclass
class Trace:
    """Paths are absolute, and spelled as the programs spelled them."""

    own_folders: tuple[str, ...] = ()
    """Where the build's own files are. Each ends in a slash."""
    steps: list[Step] = field(default_factory=list)
    compiled: set[str] = field(default_factory=set)
    """All that compilers read."""
    sought: set[str] = field(default_factory=set)
    """Where they looked, whether or not they found a file."""
    seen_by_ccache: set[str] = field(default_factory=set)
    reads: set[FileRead] = field(default_factory=set)
    moves: set[tuple[str, str]] = field(default_factory=set)
    """Each old path of a file that was renamed or linked, with the new one."""
    looked_at: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    run: set[str] = field(default_factory=set)
    loaded: set[str] = field(default_factory=set)
    """The shared libraries that programs other than compilers and build tools opened."""
    written: set[str] = field(default_factory=set)
    updated: set[str] = field(default_factory=set)
    """What was opened both to read and to write, as a database or a lock is."""
    made_folders: set[str] = field(default_factory=set)
    blind_spot: str = ""
    """Why some of the build's work may not be in the trace."""
    was_harmed: bool = False
    """A program wanted to trace another, as sanitizers and debuggers do. Under strace it cannot."""


@dataclass
class _TracedProcess:
    folder: list[str]
    """Its working folder, in a list because threads share it."""
    program: str = ""
    step: Step | None = None
    last_opened: str = ""
    last_read: FileRead | None = None
    """It is held back until the next opening shows whether it has a twin."""
    writes_wheel: bool = False

    def child(self, shares_folder: bool) -> "_TracedProcess":
        return _TracedProcess(self.folder if shares_folder else copy(self.folder), self.program, self.step)


_CompilerRead = tuple[str, ...]
"""The files that one call adds to what its step has read."""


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
            self._settle_read(process)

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
            self._settle_read(self._processes.pop(pid))
            self.has_command_ended |= pid == self._first
        elif not text.startswith((b"--- ", b"+++ ")):
            self._call(process, text)

    def _start(self, pid: int, process: _TracedProcess) -> None:
        self._processes[pid] = process
        for text in self._early.pop(pid, ()):
            self._line(pid, text)

    def _call(self, process: _TracedProcess, text: bytes) -> None:
        if process.step is None or not text.startswith((b"openat", b"newfstatat")) or _WRITES.search(text):
            read = self._new_call(process, text)
        else:
            # Nearly all of a log is compilers that try the same headers again, so a repeat is passed over early.
            known = hash((process.program, process.folder[0], _ADDRESS.sub(b"", text)))
            if known not in self._known_calls:
                self._known_calls[known] = self._new_call(process, text)
            read = self._known_calls[known]
        if process.step:
            process.step.read.update(read)

    def _new_call(self, process: _TracedProcess, text: bytes) -> _CompilerRead:
        if text.startswith(b"ptrace("):
            self._trace.was_harmed = True
            return ()
        call = _CALL.match(text)
        if call is None:
            # A call that was interrupted has no result, and is logged again if it is repeated.
            if b" = ?" not in text:
                raise ValueError(text)
            return ()
        name, arguments, result = call[1].decode(), call[2], int(call[3])
        if result >= 0 and name in (*_FORKS, *_HIDES_PATHS, "unshare", "io_uring_setup"):
            self._left_our_sight(process, name, arguments)
        if name in _FORKS and result > 0:
            self._start(result, process.child(shares_folder=b"CLONE_FS" in arguments))
        elif name == "connect":
            self._connected(process, arguments, result == 0 or call[5] == b"EINPROGRESS")
        elif name == "fchdir" and result == 0:
            process.folder[0] = _decoded(_DESCRIPTOR.findall(arguments)[0])
        elif paths := _paths_in(arguments, process.folder[0]):
            return self._file_call(process, name, paths, arguments if result >= 0 else None, _decoded(call[4] or b""))
        return ()

    def _left_our_sight(self, process: _TracedProcess, name: str, arguments: bytes) -> None:
        trace = self._trace
        trace.was_harmed |= b"CLONE_UNTRACED" in arguments
        if name in _HIDES_PATHS or _NEW_NAMESPACE.search(arguments):
            trace.blind_spot = f"{process.program} makes a container, where paths and processes have other names"
        # CMake's libuv sets one up, and uses it only to wait for processes.
        elif name == "io_uring_setup" and process.program != "cmake":
            trace.blind_spot = f"{process.program} may open files through io_uring, which no call shows"

    def _file_call(
        self, process: _TracedProcess, name: str, paths: list[str], arguments: bytes | None, real: str
    ) -> _CompilerRead:
        """`arguments` is None if the call failed. `real` is the file that was opened, with links followed."""
        trace, path = self._trace, paths[0]
        if name in _OPENS and (imported := _BYTECODE.sub(r"\1.py", path)) != path:
            # Python opens a module's source only if its bytecode is out of date.
            trace.reads.add(FileRead(imported, process.program, is_import=True))
        elif arguments is None or name in _LOOKS:
            return self._looked(process, path)
        elif name in _OPENS:
            return self._opened(process, path, b"O_TRUNC" if name == "creat" else arguments.rpartition(b'"')[2], real)
        elif name in _RUNS:
            self._ran(process, path)
        elif name == "chdir":
            process.folder[0] = os.path.realpath(path)
        elif name in _MAKES_FOLDERS:
            trace.made_folders.add(os.path.normpath(path))
        elif name in _MOVES:
            trace.moves.add((os.path.normpath(path), os.path.normpath(paths[-1])))
            self._wrote(process, paths[-1])
        elif name in _MAKES_LINKS:
            self._wrote(process, paths[-1])
        return ()

    def _looked(self, process: _TracedProcess, path: str) -> _CompilerRead:
        if process.program == "ccache":
            # It knows a header that it has hashed before by its status alone.
            self._trace.seen_by_ccache.add(path)
            return self._own(path)
        if process.step:
            self._trace.sought.add(path)
        elif process.program != "git":
            self._trace.looked_at.add(path)
        return ()

    def _opened(self, process: _TracedProcess, path: str, flags: bytes, real: str) -> _CompilerRead:
        trace = self._trace
        # A path may lead into the source only through a link that the build made.
        spellings = {path, real} if real.startswith("/") else {path}
        if b"O_PATH" in flags or b"O_TMPFILE" in flags:
            return self._looked(process, path)
        if b"O_DIRECTORY" in flags:
            trace.listed.update(() if process.program in ("git", "ccache") else spellings)
            return ()
        if _CANNOT_READ.search(flags):
            self._settle_read(process, path, is_write=True)
            self._wrote(process, *spellings)
            return ()
        if b"O_RDWR" in flags:
            trace.updated.update(map(os.path.normpath, spellings))
            if process.step:
                process.step.written.update(self._own(*spellings))
        if process.step is None:
            self._read_by_other(process, path, real)
            return ()
        (trace.seen_by_ccache if process.program == "ccache" else trace.compiled).update(spellings)
        return self._own(*spellings)

    def _own(self, *paths: str) -> _CompilerRead:
        return tuple(path for path in map(os.path.normpath, paths) if path.startswith(self._trace.own_folders))

    def _read_by_other(self, process: _TracedProcess, path: str, real: str) -> None:
        trace = self._trace
        if ".so" in path and real and process.program not in _BUILD_TOOLS:
            trace.loaded.add(real)
        twin = process.last_opened if _have_one_name(path, process.last_opened) else ""
        self._settle_read(process, path)
        process.last_read = FileRead(path, process.program, twin, process.writes_wheel)
        if real.startswith("/") and real != os.path.normpath(path):
            trace.reads.add(process.last_read._replace(path=real))

    def _settle_read(self, process: _TracedProcess, next_opened: str = "", is_write: bool = False) -> None:
        if read := process.last_read:
            has_twin = _have_one_name(read.path, next_opened) or (is_write and not read.twin)
            self._trace.reads.add(read._replace(twin=next_opened) if has_twin else read)
        process.last_read, process.last_opened = None, next_opened

    def _wrote(self, process: _TracedProcess, *paths: str) -> None:
        self._trace.written.update(map(os.path.normpath, paths))
        process.writes_wheel |= paths[0].endswith(".whl")
        if process.step:
            process.step.written.update(self._own(*paths))

    def _ran(self, process: _TracedProcess, path: str) -> None:
        self._settle_read(process)
        process.program = _name_of(path)
        self._trace.run.add(path)
        if process.step is None and _COMPILER.fullmatch(process.program):
            process.step = Step()
            self._trace.steps.append(process.step)
        if is_remote_runner(path):
            self._trace.blind_spot = f"{process.program} works in another process or on another machine"

    def _connected(self, process: _TracedProcess, arguments: bytes, has_succeeded: bool) -> None:
        # ccache's remote storage holds objects, and reads none of our files.
        is_to_a_server = _LOCAL_SERVER.search(arguments) and not _SYSTEM_SERVER.search(arguments)
        if has_succeeded and is_to_a_server and process.program != "ccache":
            self._trace.blind_spot = f"{process.program} talks to a server on this machine, which may read files for it"


def is_remote_runner(program: str) -> bool:
    return not {os.path.basename(program), os.path.basename(os.path.realpath(program))}.isdisjoint(_REMOTE_RUNNERS)


@cache
def _name_of(program: str) -> str:
    """A link named gcc may lead to ccache."""
    return "ccache" if os.path.basename(os.path.realpath(program)) == "ccache" else os.path.basename(program)


def _paths_in(arguments: bytes, working_folder: str) -> list[str]:
    """An empty path stands for a descriptor that is open already."""
    named = [(_decoded(folder), _decoded(name)) for folder, name in _PATH.findall(arguments) if name]
    return [os.path.join(folder or working_folder, name) for folder, name in named]


@cache
def _unescaped(text: bytes) -> bytes:
    return codecs.decode(text, "unicode_escape").encode("latin-1")


def _decoded(text: bytes) -> str:
    return os.fsdecode(_unescaped(text) if b"\\" in text else text)


def _have_one_name(one: str, other: str) -> bool:
    return one != other and os.path.basename(one) == os.path.basename(other)
