"""Macros that an extension's sources define differently from a library's headers.

The real preprocessor decides what is active: `-E -dD` prints each definition with its place.
"""

import os
import re
import shutil
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.system import process
from orchestrator.system.files import new_folder
from orchestrator.toolchain.compilers import compiler_command
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_header, top_of

_MARKER = re.compile(r'# (\d+) "(.*)"((?: \d)*)$')
_DIRECTIVE = re.compile(r"#(define|undef) (\w+)(.*)")
_ABSENT_HEADER = re.compile(r"fatal error: '?([\w./+-]+)'?(?:: No such file| file not found)")
_MOST_ABSENT_HEADERS = 60


@dataclass(frozen=True)
class Source:
    path: Path
    flags: Sequence[str]
    folder: Path
    """Where relative paths in the flags start."""


class Definition(NamedTuple):
    text: str
    file: str
    line: int
    is_system: bool


class Headers:
    """The headers of some wheels, unpacked."""

    def __init__(self, wheels: Sequence[Wheel], scratch: Path) -> None:
        self.root = new_folder(scratch)
        self.owners: dict[str, str] = {}
        folders: dict[str, None] = {}
        for wheel in wheels:
            for path, member in wheel.files.items():
                if is_header(path) or "/include/" in path:
                    member.extract(self.root / path)
                    self.owners[path] = wheel.label
                    ends = [found.end() for found in re.finditer(r"/(include|headers)(?=/)", path)]
                    folders |= dict.fromkeys([path[:end] for end in ends] or [top_of(path), ""])
        if not self.owners:
            hint = "Give the other wheel of the pair too."
            raise InputError(f"There are no headers in {', '.join(wheel.label for wheel in wheels)}.", hint)
        self.flags = [f"-I{self.root / folder}" for folder in sorted(folders, key=len)]

    def name_of(self, file: str) -> str | None:
        path = Path(os.path.normpath(file))
        return path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else None


def macro_findings(source: Source, headers: Headers, scratch: Path) -> list[Finding]:
    text, absent = _preprocess(source, headers, new_folder(scratch))
    findings = list(dict.fromkeys(_clashes(text, headers)))
    if absent:
        message = f"{source.path.name}: these headers were not found, and were taken as empty: {', '.join(absent)}."
        hint = "Give their folders with -I for a complete check."
        findings.append(Finding(code="not-checked", severity="note", file=str(source.path), message=message, hint=hint))
    return findings


def _preprocess(source: Source, headers: Headers, stand_ins: Path) -> tuple[str, list[str]]:
    suffix = source.path.suffix
    is_cuda = suffix in (".cu", ".cuh")
    if is_cuda and (os.environ.get("CUDACXX") or shutil.which("nvcc")):
        command = [*compiler_command("cuda", os.environ), "-x", "cu", "-E", "-Xcompiler", "-dD", "-w"]
    else:
        language = "c" if suffix == ".c" else "c++"
        command = [
            *compiler_command(language, os.environ),
            "-x",
            language,
            "-E",
            "-dD",
            "-w",
            *["-D__CUDACC__"] * is_cuda,
        ]
    if suffix != ".c" and not any(flag.startswith("-std") for flag in source.flags):
        command.append("-std=c++20")
    command += [*headers.flags, *source.flags, f"-I{sysconfig.get_path('include')}", f"-I{stand_ins}"]
    absent: list[str] = []
    while True:
        try:
            return process.capture(
                [*command, source.path.absolute()], source.folder, {**os.environ, "LC_ALL": "C"}
            ), absent
        except process.CommandError as error:
            found = _ABSENT_HEADER.search(error.output)
            if (
                not found
                or found[1] in absent
                or ".." in found[1]
                or found[1][0] == "/"
                or len(absent) == _MOST_ABSENT_HEADERS
            ):
                first = next((line for line in error.output.splitlines() if "error" in line), error.output)
                hint = "Give the flags that it is compiled with: -I, -D, or --compile-commands."
                raise InputError(f"{source.path} cannot be preprocessed: {first.strip()}", hint) from error
            absent.append(found[1])
            (stand_ins / found[1]).parent.mkdir(parents=True, exist_ok=True)
            (stand_ins / found[1]).touch()


def _clashes(text: str, headers: Headers) -> Iterator[Finding]:
    defined: dict[str, Definition] = {}
    file, number, is_system = "", 0, False
    for line in text.split("\n"):
        if line.startswith("#"):
            if marker := _MARKER.match(line):
                file, number, is_system = re.sub(r"\\(.)", r"\1", marker[2]), int(marker[1]), "3" in marker[3]
                continue
            if directive := _DIRECTIVE.match(line):
                verb, name, body = directive.groups()
                earlier = defined.pop(name, None)
                if verb == "define":
                    defined[name] = Definition(body.rstrip(), file, number, is_system or file == "<built-in>")
                    if earlier and earlier.text != defined[name].text:
                        yield from _clash(name, earlier, defined[name], headers)
        number += 1


def _clash(name: str, earlier: Definition, later: Definition, headers: Headers) -> Iterator[Finding]:
    for ours, theirs in ((later, earlier), (earlier, later)):
        header = headers.name_of(theirs.file)
        if header and not headers.name_of(ours.file) and not ours.is_system:
            where = "before your definition" if ours is later else f"before {header} is included"
            place = f"{ours.file}:{ours.line}"
            hint = f"Put `#undef {name}` {where} (it takes no parameter list), or give your macro another name."
            if ours.file.startswith("<command"):
                place, hint = "A -D flag", f"Remove the flag that defines {name}, or give your macro another name."
            yield Finding(
                code="macro-redefined",
                severity="error",
                wheel=headers.owners.get(header),
                file=ours.file,
                library=header,
                symbol=name,
                message=f"{place} defines {name} differently from {header}:{theirs.line}.",
                hint=hint,
            )
