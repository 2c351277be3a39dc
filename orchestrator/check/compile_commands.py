"""The preprocessor's flags for a file, from `compile_commands.json`."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec

from orchestrator.check.macros import Source
from orchestrator.errors import InputError

_WITH_VALUE = ("-I", "-D", "-U", "-isystem", "-iquote", "-include", "-std", "--std")


class _Command(msgspec.Struct):
    directory: str
    file: str
    command: str = ""
    arguments: list[str] = []


def sources_with_flags(files: Sequence[Path], flags: Sequence[str], database: Path | None) -> list[Source]:
    """Without `database`, the nearest one in or above the first file's folder is used, if any."""
    for file in files:
        if not file.is_file():
            raise InputError(f"{file}: no such source file.", "Give C, C++ or CUDA sources.")
    if database is None:
        folders = [Path.cwd(), *files[0].absolute().parents]
        candidates = (folder / sub / "compile_commands.json" for folder in folders for sub in (".", "build"))
        database = next((path for path in candidates if path.is_file()), None)
    commands = _load(database / "compile_commands.json" if database.is_dir() else database) if database else {}
    sources = []
    for file in files:
        if command := commands.get(file.resolve()):
            words = command.arguments or shlex.split(command.command)
            if re.search(r"\b(clang-)?cl(\.exe)?$", words[0], re.I):
                words = [re.sub(r"^/(?=[DUI])", "-", word) for word in words]
            folder = Path(command.directory)
            sources.append(Source(file, [*_preprocessor_flags(_expanded(words[1:], folder)), *flags], folder))
        else:
            sources.append(Source(file, flags, Path.cwd()))
    return sources


def _load(path: Path) -> dict[Path, _Command]:
    try:
        commands = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=list[_Command])
    except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
        hint = "CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON."
        raise InputError(f"{path} is not a compilation database: {error}.", hint) from error
    return {Path(command.directory, command.file).resolve(): command for command in commands}


def _expanded(words: Sequence[str], folder: Path) -> Iterator[str]:
    """With the contents of response files. CMake gives nvcc its include folders in one."""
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
        if word in _WITH_VALUE:
            value = next(remaining, "")
            yield from [f"-std={value}"] if word.endswith("std") else [word, value]
        elif word.startswith(("-isystem=", "--std=")):
            yield word.replace("-isystem=", "-I").replace("--std", "-std")
        elif word.startswith((*_WITH_VALUE, "-march=", "-mavx", "-O", "-fopenmp")):
            yield word
