"""Finding Python interpreters."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec
from packaging.tags import Tag, compatible_tags, cpython_tags
from uv import find_uv_bin

from orchestrator.base import process
from orchestrator.base.errors import InputError
from orchestrator.host.uv import uv_variables
from orchestrator.payload.probes import PROBES

_VERSION = re.compile(r"(pypy)?\d(\.\d+){0,2}t?")
_PROGRAM = "python.exe" if sys.platform == "win32" else "bin/python"


class Interpreter(msgspec.Struct, frozen=True):
    executable: str
    implementation: str
    version: tuple[int, int, int]
    abiflags: str
    platform: str
    site_folders: tuple[str, ...]
    packages: tuple[str, ...]

    @property
    def tag(self) -> str:
        prefix = {"cpython": "cp", "pypy": "pp"}.get(self.implementation, self.implementation)
        return f"{prefix}{self.version[0]}{self.version[1]}{self.abiflags}"

    def can_install(self, tags: Iterable[Tag]) -> bool:
        """Whether a wheel with these tags suits it. Platforms are not compared."""
        version, anywhere = self.version[:2], ["any"]
        accepted = set(compatible_tags(version, self.tag, anywhere))
        if self.implementation != "cpython":
            return any(tag.interpreter == self.tag or Tag(tag.interpreter, tag.abi, "any") in accepted for tag in tags)
        # Before 3.8, the ABI's name ends with m.
        accepted.update(cpython_tags(version, [self.tag, f"{self.tag}m"], anywhere))
        return any(Tag(tag.interpreter, tag.abi, "any") in accepted for tag in tags)


class CompilerSettings(msgspec.Struct, frozen=True, rename="upper"):
    """How setuptools compiles for an interpreter: as that was compiled itself."""

    cc: str
    cxx: str
    cflags: str
    prefix: str

    @property
    def names(self) -> list[str]:
        """The compilers that it looks for on PATH."""
        return [word for command in (self.cc, self.cxx) for word in command.split()[:1] if os.sep not in word]


@cache
def compiler_settings(python: str) -> CompilerSettings:
    output = process.capture([python, "-E", PROBES / "compiler_settings.py"])
    return msgspec.json.decode(output.splitlines()[-1], type=CompilerSettings)


def python_in(prefix: Path) -> Path:
    if sys.platform != "win32":
        return prefix / "bin" / "python"
    return prefix / "python.exe" if (prefix / "conda-meta").exists() else prefix / "Scripts" / "python.exe"


def active_python() -> str | None:
    prefix = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return str(python_in(Path(prefix))) if prefix and python_in(Path(prefix)).exists() else None


def default_python(uses_its_packages: bool) -> str:
    """Return the active environment's. Else our own, unless the build needs packages that the user installed."""
    if active := active_python():
        return active
    if uses_its_packages:
        return shutil.which("python3") or shutil.which("python") or sys.executable
    return sys.executable


def find_interpreter(request: str) -> Interpreter:
    """Find a program, or a version such as 3.12. Raise InputError if there is no such working interpreter."""
    executable = _find_version(request) if _VERSION.fullmatch(request) else shutil.which(request)
    if not executable:
        hint = "Install it (`uv python install VERSION` does), or give the path of an interpreter."
        raise InputError(f"The interpreter {request} was not found.", hint)
    try:
        output = process.capture([executable, "-E", PROBES / "describe.py"])
        return msgspec.json.decode(output.splitlines()[-1], type=Interpreter)
    except (process.CommandError, OSError, IndexError, msgspec.DecodeError) as error:
        raise InputError(f"{request} is not a working Python 3 interpreter.", "Give another with --python.") from error


def _find_version(request: str) -> str | None:
    if request == "{}.{}".format(*sys.version_info):
        return sys.executable
    # pyenv's shims run only the selected versions. manylinux images and GitHub's runners keep theirs off the PATH.
    pyenv = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"))
    hidden = [*sorted(pyenv.glob("versions/3*/bin")), *sorted(Path("/opt/python").glob("*/bin"))]
    if tools := os.environ.get("RUNNER_TOOL_CACHE"):
        hidden += [python.parent for python in sorted(Path(tools).glob(f"Python/3*/*/{_PROGRAM}"))]
    path = os.pathsep.join([*map(str, hidden), *os.get_exec_path()])
    try:
        command = [find_uv_bin(), "python", "find", "--no-project", "--no-config", request]
        return process.capture(command, env={**uv_variables(), "PATH": path}).strip()
    except process.CommandError:
        return None
