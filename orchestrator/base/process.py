"""The only module that starts processes. Commands are argument lists, never shell text."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base.errors import BuildError, InputError
from orchestrator.base.progress import Progress
from orchestrator.base.secrets import masker

Command = Sequence[str | Path]

# Outlives us even when we are killed: once our end of its pipe closes, it ends its process group.
# Ninja gives each compiler a group of its own and passes SIGTERM on, so that signal comes first.
_WATCHDOG = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.read(0, 1)
os.killpg(0, signal.SIGTERM)
time.sleep(0.5)
os.killpg(0, signal.SIGKILL)
"""
_LINES_KEPT = 12
# Read at import, because sysconfig's first use is not safe among threads.
_SCRIPT_FOLDERS = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user"))]
_running: set[Callable[[], object]] = set()
_stopping = threading.Event()


class CommandError(BuildError):
    """A command exited with a failure."""

    def __init__(self, command: Command, status: int, output: str, log: Path | None = None) -> None:
        super().__init__(f"{Path(command[0]).name} failed with status {status}\n{output}".strip(), log=log)
        self.status = status
        self.output = output


@dataclass(frozen=True)
class Log:
    """A step's log file, whose lines also feed the progress display."""

    path: Path
    progress: Progress

    @classmethod
    def start(cls, path: Path, progress: Progress) -> "Log":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
        return cls(path, progress)

    def run(self, command: Command, cwd: Path, env: Mapping[str, str], under: Command = ()) -> None:
        """Run a command with its output in the log, perhaps `under` a tracer. Raise CommandError if it fails."""
        # Only a plain start tells a missing program from one that failed.
        if under and not shutil.which(
            cwd / command[0] if os.sep in str(command[0]) else command[0], path=env.get("PATH")
        ):
            under = ()
        mask = masker(env)
        last_lines: deque[str] = deque(maxlen=_LINES_KEPT)
        with self.path.open("a", encoding="utf-8", errors="backslashreplace", buffering=1) as file:
            # Masked before quoting, which would break up a secret that holds a quote.
            file.write(f"$ {shlex.join(mask(str(word)) for word in command)}\n")
            with _own_group([*under, *command], cwd, env) as child:
                for line in map(mask, child.stdout or ()):
                    file.write(line)
                    self.progress.output(line.rstrip())
                    last_lines.append(line)
        if _stopping.is_set():
            raise KeyboardInterrupt
        if child.returncode:
            raise CommandError(command, child.returncode, "".join(last_lines), self.path)


def capture(
    command: Command,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    errors_too: bool = False,
) -> str:
    """Run a short command and return its standard output. Raise CommandError if it fails."""
    with _starting(command):
        done = subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True)
    if done.returncode:
        message = (done.stderr or done.stdout).decode(errors="replace")
        raise CommandError(command, done.returncode, masker(env)(message))
    return (done.stdout + done.stderr if errors_too else done.stdout).decode(errors="surrogateescape")


def stop_all() -> None:
    """End the commands that other threads are running, and start no more."""
    _stopping.set()
    for end in list(_running):
        end()


def own_program(name: str) -> Path:
    """A program installed with this tool, whether or not its environment is activated."""
    found = shutil.which(name, path=os.pathsep.join([*_SCRIPT_FOLDERS, *os.get_exec_path()]))
    if not found:
        raise InputError(f"{name} is not installed.", f"Install {name} beside split-build, or put it on PATH.")
    return Path(found)


def with_path(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    return {**env, "PATH": os.pathsep.join([str(folder), env.get("PATH", os.defpath)])}


@contextmanager
def _starting(command: Command) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        hint = "Install it, or correct the command."
        raise InputError(f"Cannot run {command[0]}: {error.strerror}.", hint) from error


class _Watchdog:
    """The leader of a new process group, which ends the group if we are interrupted or killed."""

    def __init__(self) -> None:
        command = [sys.executable, "-IS", "-c", _WATCHDOG]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)
        self.group = self._process.pid

    def end_group(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        self._process.wait()

    def dismiss(self) -> None:
        """Let the group live: a server that a finished build started, such as sccache's, may stay."""
        self._process.kill()
        self.end_group()


@contextmanager
def _own_group(command: Command, cwd: Path, env: Mapping[str, str]) -> Iterator[subprocess.Popen[str]]:
    """Run a command so that neither it nor the compilers it starts can outlive an interruption."""
    if _stopping.is_set():
        raise KeyboardInterrupt
    if sys.platform == "win32":
        # Windows looks a program up on the parent's PATH, not on the child's.
        program = shutil.which(command[0], path=env.get("PATH")) or command[0]
        child = _start([program, *command[1:]], cwd, env, None)
        kill = ["taskkill", "/F", "/T", "/PID", str(child.pid)]
        with child, _ended_if_interrupted(lambda: subprocess.run(kill, capture_output=True)):
            yield child
            child.wait()
    else:
        watchdog = _Watchdog()
        try:
            with _start(command, cwd, env, watchdog.group) as child, _ended_if_interrupted(watchdog.end_group):
                yield child
                child.wait()
        finally:
            watchdog.dismiss()


def _start(command: Command, cwd: Path, env: Mapping[str, str], group: int | None) -> subprocess.Popen[str]:
    with _starting(command):
        return subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            process_group=group,
        )


@contextmanager
def _ended_if_interrupted(end: Callable[[], object]) -> Iterator[None]:
    _running.add(end)
    try:
        yield
    except BaseException:
        end()
        raise
    finally:
        _running.discard(end)
