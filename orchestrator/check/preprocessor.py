"""Running the real preprocessor, which decides what is active: `-E -dD` prints each definition with its place."""

import os
import re
import shutil
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import InputError
from orchestrator.system import process
from orchestrator.toolchain.compilers import compiler_command

_ABSENT_HEADER = re.compile(r"fatal error: '?([\w./+-]+)'?(?:: No such file| file not found)")
_MOST_ABSENT_HEADERS = 60


@dataclass(frozen=True)
class Source:
    path: Path
    flags: Sequence[str]
    folder: Path
    """Where relative paths in the flags start."""


class Preprocessed(NamedTuple):
    text: str
    absent_headers: list[str]
    """Those that were not found, and were taken as empty."""


def preprocess(source: Source, include_flags: Sequence[str], stand_ins: Path) -> Preprocessed:
    """Preprocess a source file. An empty file in the folder `stand_ins` replaces each header that is not found.

    Raise InputError if it fails for another reason.
    """
    includes_last = [f"-I{sysconfig.get_path('include')}", f"-I{stand_ins}"]
    command = [*_preprocessor(source), *include_flags, *source.flags, *includes_last, str(source.path.absolute())]
    # The compiler's messages are read, so they must be in English.
    environment = {**os.environ, "LC_ALL": "C"}
    absent: list[str] = []
    while True:
        try:
            return Preprocessed(process.capture(command, source.folder, environment), absent)
        except process.CommandError as error:
            header = _absent_header(error.output)
            if header is None or header in absent or len(absent) == _MOST_ABSENT_HEADERS:
                raise _failure(source, error.output) from error
        absent.append(header)
        (stand_ins / header).parent.mkdir(parents=True, exist_ok=True)
        (stand_ins / header).touch()


def _preprocessor(source: Source) -> list[str]:
    language = "c" if source.path.suffix == ".c" else "c++"
    is_cuda = source.path.suffix in (".cu", ".cuh")
    if is_cuda and (os.environ.get("CUDACXX") or shutil.which("nvcc")):
        command = [*compiler_command("cuda", os.environ), "-x", "cu", "-E", "-Xcompiler", "-dD", "-w"]
    else:
        command = [*compiler_command(language, os.environ), "-x", language, "-E", "-dD", "-w"]
        if is_cuda:
            command.append("-D__CUDACC__")
    if language == "c++" and not any(flag.startswith("-std") for flag in source.flags):
        command.append("-std=c++20")
    return command


def _absent_header(output: str) -> str | None:
    """Return the header that the compiler missed, unless a stand-in for it would lie outside our folder."""
    found = _ABSENT_HEADER.search(output)
    if not found or ".." in found[1] or found[1].startswith("/"):
        return None
    return found[1]


def _failure(source: Source, output: str) -> InputError:
    first_error = next((line for line in output.splitlines() if "error" in line), output)
    hint = "Give the flags that it is compiled with: -I, -D, or --compile-commands."
    return InputError(f"{source.path} cannot be preprocessed: {first_error.strip()}", hint)
