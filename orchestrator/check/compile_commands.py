"""The preprocessor's flags for a file, from `compile_commands.json`."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec

from orchestrator.check.preprocessor import Source
from orchestrator.errors import InputError

_DATABASE = "compile_commands.json"
_WITH_VALUE = ("-I", "-D", "-U", "-isystem", "-iquote", "-include", "-std", "--std")


class _CompileCommand(msgspec.Struct):
    directory: str
    file: str
    command: str = ""
    arguments: list[str] = []


def sources_with_flags(files: Sequence[Path], flags: Sequence[str], database: Path | None) -> list[Source]:
    """Give each file the flags that the database has for it, and then `flags`.

    Without `database` the nearest one is used, if there is one. Raise InputError for a file that does not exist.
    """
    for file in files:
        if not file.is_file():
            raise InputError(f"{file}: no such source file.", "Give C, C++ or CUDA sources.")
    database = database or _nearest_database(files[0])
    if database and database.is_dir():
        database /= _DATABASE
    commands = _load(database) if database else {}
    sources = []
    for file in files:
        command = commands.get(file.resolve())
        if command:
            sources.append(Source(file, [*_flags_of(command), *flags], Path(command.directory)))
        else:
            sources.append(Source(file, flags, Path.cwd()))
    return sources


def _nearest_database(file: Path) -> Path | None:
    for folder in (Path.cwd(), *file.absolute().parents):
        for path in (folder / _DATABASE, folder / "build" / _DATABASE):
            if path.is_file():
                return path
    return None


def _flags_of(command: _CompileCommand) -> list[str]:
    compiler, *words = command.arguments or shlex.split(command.command) or [""]
    # Microsoft's compiler spells -D as /D.
    if re.search(r"\b(clang-)?cl(\.exe)?$", compiler, re.I):
        words = [re.sub(r"^/(?=[DUI])", "-", word) for word in words]
    return list(_preprocessor_flags(_expanded(words, Path(command.directory))))


def _load(path: Path) -> dict[Path, _CompileCommand]:
    try:
        commands = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=list[_CompileCommand])
    except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
        hint = "CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON."
        raise InputError(f"{path} is not a compilation database: {error}.", hint) from error
    return {Path(command.directory, command.file).resolve(): command for command in commands}


def _expanded(words: Sequence[str], folder: Path) -> Iterator[str]:
    """Replace each response file by its contents. CMake gives nvcc its include folders in one."""
    for before, word in pairwise(["", *words]):
        file = folder / word.removeprefix("@")
        if (word.startswith("@") or before == "--options-file") and file.is_file():
            yield from shlex.split(file.read_text("utf-8-sig"))
        else:
            yield word


def _preprocessor_flags(words: Iterable[str]) -> Iterator[str]:
    """Output and dependency flags would write into the user's build folder, so only these pass."""
    remaining = iter(words)
    for word in remaining:
        # nvcc accepts spellings that other compilers do not: `-std c++17`, `--std=c++17` and `-isystem=DIR`.
        if word in ("-std", "--std"):
            yield f"-std={next(remaining, '')}"
        elif word in _WITH_VALUE:
            yield word
            yield next(remaining, "")
        elif word.startswith(("-isystem=", "--std=")):
            yield word.replace("-isystem=", "-I").replace("--std", "-std")
        elif word.startswith((*_WITH_VALUE, "-march=", "-mavx", "-O", "-fopenmp")):
            yield word
