"""Macros that an extension's sources define differently from a library's headers."""

import os
import re
import shlex
import shutil
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from orchestrator.base import process
from orchestrator.base.errors import InputError
from orchestrator.base.files import new_folder
from orchestrator.base.findings import Finding
from orchestrator.base.findings.linkage import NOT_CHECKED
from orchestrator.base.findings.running import MACRO_REDEFINED
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import is_header, top_of
from orchestrator.host.compilers import compiler_command

# Running the real preprocessor, which decides what is active: `-E -dD` prints each definition with its place.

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


def preprocess(source: Source, include_flags: Sequence[str], empty_headers: Path) -> Preprocessed:
    """Preprocess a source file. An empty file in the folder `empty_headers` replaces each header that is not found.

    Raise InputError if it fails for another reason.
    """
    includes_last = [f"-I{sysconfig.get_path('include')}", f"-I{empty_headers}"]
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
        (empty_headers / header).parent.mkdir(parents=True, exist_ok=True)
        (empty_headers / header).touch()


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
    """Return the header that the compiler missed, unless an empty one in its place would lie outside our folder."""
    found = _ABSENT_HEADER.search(output)
    if not found or ".." in found[1] or found[1].startswith("/"):
        return None
    return found[1]


def _failure(source: Source, output: str) -> InputError:
    first_error = next((line for line in output.splitlines() if "error" in line), output)
    hint = "Give the flags that it is compiled with: -I, -D, or --compile-commands."
    return InputError(f"{source.path} cannot be preprocessed: {first_error.strip()}", hint)


# Macros that an extension's sources define differently from a library's headers.

# The preprocessor's line marker: # 12 "file.h" 1 3
_MARKER = re.compile(r'# (?P<line>\d+) "(?P<file>.*)"(?P<flags>(?: \d)*)$')
_SYSTEM_HEADER_FLAG = "3"
_DIRECTIVE = re.compile(r"#(?P<verb>define|undef) (?P<name>\w+)(?P<body>.*)")


class Definition(NamedTuple):
    name: str
    text: str
    file: str
    line: int
    is_system: bool


class Redefinition(NamedTuple):
    earlier: Definition
    later: Definition


class Headers:
    """The headers of some wheels, unpacked."""

    def __init__(self, wheels: Sequence[Wheel], scratch: Path) -> None:
        self.root = new_folder(scratch)
        self.owners: dict[str, str] = {}
        """The wheel that each header came from."""
        for wheel in wheels:
            for path, file in wheel.files.items():
                # C++ headers may have no suffix.
                if is_header(path) or "/include/" in path:
                    file.extract(self.root / path)
                    self.owners[path] = wheel.label
        if not self.owners:
            hint = "Give the other wheel of the pair too."
            raise InputError(f"There are no headers in {', '.join(wheel.label for wheel in wheels)}.", hint)
        folders = dict.fromkeys(folder for path in self.owners for folder in _include_folders(path))
        self.flags = [f"-I{self.root / folder}" for folder in sorted(folders, key=len)]

    def name_of(self, file: str) -> str | None:
        """Return a header's path in its wheel, or None for a file that is not one of these headers."""
        path = Path(os.path.normpath(file))
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else None


def _include_folders(header: str) -> list[str]:
    """Return the folders from which sources may name the header."""
    folders = [header[: found.end()] for found in re.finditer(r"/(include|headers)(?=/)", header)]
    return folders or [top_of(header), ""]


def macro_findings(source: Source, headers: Headers, scratch: Path) -> Iterator[Finding]:
    text, absent = preprocess(source, headers.flags, new_folder(scratch))
    for earlier, later in redefinitions(text):
        if _is_users(later, headers) and headers.name_of(earlier.file):
            yield _clash(later, earlier, headers, "before your definition")
        elif _is_users(earlier, headers) and headers.name_of(later.file):
            yield _clash(earlier, later, headers, f"before {headers.name_of(later.file)} is included")
    if absent:
        message = f"{source.path.name}: these headers were not found, and were taken as empty: {', '.join(absent)}."
        yield NOT_CHECKED.finding(message, "Give their folders with -I for a complete check.", file=str(source.path))


def redefinitions(text: str) -> Iterator[Redefinition]:
    """Yield each macro of a preprocessor's output that is defined anew, differently, with no #undef between."""
    defined: dict[str, Definition] = {}
    file, number, is_system = "", 0, False
    for line in text.split("\n"):
        marker = _MARKER.match(line)
        if marker:
            file = re.sub(r"\\(.)", r"\1", marker["file"])
            number = int(marker["line"])
            is_system = _SYSTEM_HEADER_FLAG in marker["flags"] or file == "<built-in>"
            continue
        directive = _DIRECTIVE.match(line)
        if directive:
            name = directive["name"]
            earlier = defined.pop(name, None)
            if directive["verb"] == "define":
                defined[name] = Definition(name, directive["body"].rstrip(), file, number, is_system)
                if earlier and earlier.text != defined[name].text:
                    yield Redefinition(earlier, defined[name])
        number += 1


def _is_users(definition: Definition, headers: Headers) -> bool:
    return not definition.is_system and headers.name_of(definition.file) is None


def _clash(ours: Definition, theirs: Definition, headers: Headers, when: str) -> Finding:
    name = ours.name
    header = headers.name_of(theirs.file) or theirs.file
    # GCC says <command-line>, and clang <command line>.
    if ours.file.startswith("<command"):
        place = "A -D flag"
        hint = f"Remove the flag that defines {name}, or give your macro another name."
    else:
        place = f"{ours.file}:{ours.line}"
        hint = f"Put `#undef {name}` {when} (it takes no parameter list), or give your macro another name."
    message = f"{place} defines {name} differently from {header}:{theirs.line}."
    return MACRO_REDEFINED.finding(
        message, hint, wheel=headers.owners.get(header), file=ours.file, library=header, symbol=name
    )


# The preprocessor's flags for a file, from `compile_commands.json`.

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
