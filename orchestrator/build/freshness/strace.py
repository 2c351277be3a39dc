"""Running a command under strace. Its log goes through a pipe, so that it is never on disk."""

import os
import re
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from orchestrator.base import process
from orchestrator.base.errors import SplitBuildError
from orchestrator.base.files import scratch_folder
from orchestrator.build.freshness.trace import TRACED_CALLS, Trace, TraceReader

OFF_SWITCH = "SPLIT_BUILD_NO_STRACE"
_OPTIONS = (
    "-f",
    "-q",
    # The kernel then stops a process only at the calls that are asked for.
    "--seccomp-bpf",
    # Show the path of each file descriptor.
    "-y",
    # No other call's structures are shown, and so neither a program's arguments nor its variables.
    "-everbose=connect,clone3",
    "-esignal=!SIGCHLD",
    # With the question mark, a call that this processor lacks is no error.
    "-etrace=" + ",".join(f"?{call}" for call in TRACED_CALLS),
)
_SECONDS_FOR_STRAGGLERS = 3
_PIPE_SIZE, _SMALL_BATCH = 1 << 20, 32 << 10
_SECONDS_BETWEEN_BATCHES = 0.01


def why_unavailable(env: Mapping[str, str]) -> str | None:
    """Return why a build with these variables cannot run under strace, or None if it can."""
    if sys.platform != "linux":
        return "that needs Linux"
    if os.environ.get(OFF_SWITCH):
        return f"{OFF_SWITCH} is set"
    program = shutil.which("strace", path=env.get("PATH"))
    return _why_it_fails(program) if program else "strace is not installed"


@cache
def _why_it_fails(strace: str) -> str | None:
    with scratch_folder() as folder:
        log = folder / "log"
        with suppress(SplitBuildError, OSError):
            process.capture([strace, *_OPTIONS, "-o", log, "/bin/sh", "-c", ":"])
            if b"execve(" in log.read_bytes():
                return None
    return "strace does not work here: it is older than 5.3, or ptrace is forbidden"


@contextmanager
def tracing(trace: Trace, folder: Path, env: Mapping[str, str]) -> Iterator[list[str]]:
    """Yield the words to put before one command that starts in `folder`. What it does is added to `trace`."""
    reader = TraceReader(trace, str(folder))
    with scratch_folder() as scratch:
        pipe = scratch / "trace"
        os.mkfifo(pipe, 0o600)
        log = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        # While we hold this end too, reading waits for strace, even if that never starts.
        our_end = os.open(pipe, os.O_WRONLY)
        os.set_blocking(log, True)
        thread = threading.Thread(target=_read, args=(log, reader, pipe), daemon=True)
        thread.start()
        try:
            yield [shutil.which("strace", path=env.get("PATH")) or "strace", *_OPTIONS, "-o", str(pipe), "--"]
        finally:
            os.close(our_end)
            thread.join()


def _read(log: int, reader: TraceReader, pipe: Path) -> None:
    stragglers = threading.Timer(_SECONDS_FOR_STRAGGLERS, _end_processes, [pipe])
    stragglers.daemon = True
    for line in _lines_in_batches(log):
        reader.read(line)
        if reader.has_command_ended and stragglers.ident is None:
            stragglers.start()
    stragglers.cancel()
    reader.finish()


def _lines_in_batches(log: int) -> Iterator[bytes]:
    """strace writes twice for each call. Waking for each write would cost both processes more than the reading does."""
    import fcntl  # Windows lacks it

    with suppress(OSError):
        fcntl.fcntl(log, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
    rest = b""
    with open(log, "rb", buffering=0) as pipe:
        while batch := pipe.read(_PIPE_SIZE):
            *lines, rest = (rest + batch).split(b"\n")
            yield from (line + b"\n" for line in lines)
            if len(batch) < _SMALL_BATCH:
                time.sleep(_SECONDS_BETWEEN_BATCHES)
    if rest:
        yield rest


def _end_processes(pipe: Path) -> None:
    """strace would wait for ever for a server that the build started, and such a process cannot outlive strace.

    The kernel says who is traced. The log's numbers will not do: a build may have a PID namespace of its own.
    """
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            tracer = re.search(rb"^TracerPid:\s*([1-9]\d*)", status.read_bytes(), re.M)
            if tracer and os.fsencode(pipe) in Path(f"/proc/{int(tracer[1])}/cmdline").read_bytes().split(b"\0"):
                os.kill(int(status.parent.name), signal.SIGKILL)
