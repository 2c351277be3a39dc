"""Macros that an extension's sources define differently from a library's headers."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.check.preprocessor import Source, preprocess
from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.findings.linkage import NOT_CHECKED
from orchestrator.findings.running import MACRO_REDEFINED
from orchestrator.system.files import new_folder
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_header, top_of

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
