"""Linking as the build asks, and keeping all that is needed to link the module again in two halves."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from ..call import Call
from ..settings import Settings, read_records
from ..tools import Scratch, read, run
from . import LeftAloneError
from .command import LinkCommand, real_link
from .elf import MAGIC, OBJECT, SHARED, UNDEFINED, Elf
from .halves import PROCESSORS, bindings_among, crossing, defined_by, out_of_reach, pays
from .kept import BITCODE, KeptLinks, Link, replaceable_in, write
from .recompiling import Recompiler

# Given twice, GNU ld also lists the members of archives.
_TRACE = "-Wl,-t,-t"
_GNU_MEMBER, _OTHER_MEMBER = re.compile(r"\((.+?)\)(.+)"), re.compile(r"(.+)\((.+)\)")
_ARCHIVE, _THIN_ARCHIVE = b"!<arch>\n", b"!<thin>\n"
# The compiler gives each library its own of these. They hold nothing that two halves would have to share.
_SUPPORT = re.compile(r"(clang_rt\.)?crt[\w-]*\.o|lib(gcc|(c|pthread|ssp|mvec)_nonshared|clang_rt\.builtins[\w-]*)\.a")
_TOOLCHAIN_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "TMPDIR", "HOME")
_ENTRY_POINTS = ("PyInit_", "PyInitU_", "PyModExport_")


def link_and_keep(call: Call, asked: list[str], settings: Settings, scratch: Scratch, recompiler: Recompiler) -> int:
    """Return the link's exit status. Nothing that goes wrong afterwards reaches the build."""
    trace, errors = scratch.path(".trace"), scratch.path(".errors")
    if run([*settings.compiler, *asked, _TRACE], output=trace, errors=errors):
        return run([*settings.compiler, *asked])
    sys.stderr.buffer.write(read(errors))
    with suppress(Exception):
        _Capture(call, settings, scratch, recompiler).keep(trace)
    return 0


class _Taken(NamedTuple):
    """A file that the linker read, or one member of it."""

    path: str
    member: str = ""


class _Member(NamedTuple):
    header_at: int
    contents: memoryview


class _Capture:
    def __init__(self, call: Call, settings: Settings, scratch: Scratch, recompiler: Recompiler) -> None:
        self._call, self._settings, self._scratch, self._recompiler = call, settings, scratch, recompiler
        self._kept = KeptLinks(settings.links)
        self._module = Elf(read(call.output))

    def keep(self, trace: str) -> None:
        if not any(one.name.startswith(_ENTRY_POINTS) and one.section != UNDEFINED for one in self._module.symbols):
            return
        copy = shutil.copyfile(self._call.output, f"{self._kept.new_folder()}/module")
        variables = {name: os.environ[name] for name in _TOOLCHAIN_VARIABLES if name in os.environ}
        link = Link(copy, self._settings.compiler, variables, self._settings.way_in)
        try:
            link = self._understood(link, _taken_in(trace))
            link = link._replace(with_default_visibility=tuple(self._recompiled(link)))
        except LeftAloneError as error:
            link = link._replace(obstacle=str(error))
        self._kept.add(link)

    def _understood(self, link: Link, taken: list[_Taken]) -> Link:
        if self._module.machine not in PROCESSORS:
            raise LeftAloneError("it is for neither x86-64 nor Arm64")
        command = LinkCommand(self._call.words)
        linker, files = real_link(self._scratch.answer_of([*link.compiler, *self._call.words, "-###"])[1])
        for path in files:
            if path not in command.files and not _is_support(path) and _kind_of(path) == OBJECT:
                raise LeftAloneError(f"the compiler adds {path} to its link")
        for path in {*command.files, *(one.path for one in taken)}:
            _kind_of(path)
        objects = tuple(map(self._kept.add_object, self._objects(self._without_namesakes(taken))))
        shared = [one.path for one in taken if _kind_of(one.path) == SHARED]
        libraries = tuple(self._library(name, shared, os.path.dirname(link.module)) for name in self._module.needs)
        return link._replace(linker=linker, flags=tuple(command.flags), objects=objects, libraries=libraries)

    def _objects(self, taken: list[_Taken]) -> Iterator[bytes]:
        for path, member in taken:
            if _is_support(path):
                continue
            if not member and _kind_of(path) == OBJECT:
                yield read(path)
            elif member and _head_of(path).startswith(_THIN_ARCHIVE):
                yield read(os.path.join(os.path.dirname(path), member))
            elif member:
                (found,) = _members_of(path)[member]
                yield bytes(found.contents)

    def _without_namesakes(self, taken: list[_Taken]) -> list[_Taken]:
        """The trace does not say which of two members of one name was taken. So link again, with other names."""
        whole = [one for one in taken if one.member and _head_of(one.path).startswith(_ARCHIVE)]
        unclear = {path for path, member in whole if len(_members_of(path)[member]) > 1 and not _is_support(path)}
        words = self._call.words
        for number, path in enumerate(sorted(unclear)):
            data = bytearray(read(path))
            for member in (member for namesakes in _members_of(path).values() for member in namesakes):
                data[member.header_at : member.header_at + 16] = (b"%d.o/" % member.header_at).ljust(16)
            copy, name = write(self._scratch.path(f".{number}.a"), bytes(data)), os.path.basename(path)
            spellings = (path, f"-l:{name}", f"-l{name[3:-2]}")
            if not any(word in spellings for word in words):
                raise LeftAloneError(f"{name} has several members of one name")
            words = [copy if word in spellings else word for word in words]
        if not unclear:
            return taken
        self._scratch.answer_of([*self._settings.compiler, *words, _TRACE, "-o", self._scratch.path(".so")])
        return _taken_in(self._scratch.path(".out"))

    def _library(self, name: str, shared: list[str], folder: str) -> str:
        """Return a path with this name, at which the shared library will still be."""
        found = next((path for path in shared if name == os.path.basename(path)), None)
        found = found or next((path for path in shared if name == Elf(read(path)).soname), None)
        if found is None or "/" in name:
            raise LeftAloneError(f"it needs {name}, and the linker did not say which file that is")
        os.symlink(self._kept.add_library(found), f"{folder}/{name}")
        return f"{folder}/{name}"

    def _recompiled(self, link: Link) -> Iterator[tuple[str, str]]:
        """Only now is the source at hand, so this goes by what this Python's objects alone show."""
        hidden = {record.hidden_object: record for record in read_records(self._settings.record)}
        if hidden.keys().isdisjoint(link.objects):
            return
        objects = [self._kept.names(digest, link) for digest in link.objects]
        bindings = bindings_among(objects)
        library = [names for number, names in enumerate(objects) if number not in bindings]
        if not pays(library, objects):
            return
        files = {number: self._kept.open(link.objects[number]) for number in bindings if not objects[number].is_lto}
        shared, defined = crossing(list(files.values()), library, replaceable_in(self._module)), defined_by(library)
        started = []
        for number in sorted(bindings):
            digest, output = link.objects[number], self._scratch.path(f".{number}.o")
            # LTO has made no code yet that could show how it reaches a symbol.
            unreachable = out_of_reach(files[number], shared) if number in files else objects[number].defined & defined
            if unreachable and digest in hidden:
                started.append((digest, output, self._recompiler.start(hidden[digest], output)))
        for digest, output, child in started:
            if os.waitpid(child, 0)[1] == 0:
                yield digest, self._kept.add_object(read(output))


def _taken_in(trace: str) -> list[_Taken]:
    taken = []
    for line in os.fsdecode(read(trace)).splitlines():
        line = line.removeprefix("trace: ")
        member = _GNU_MEMBER.fullmatch(line) or _OTHER_MEMBER.fullmatch(line)
        if os.path.isfile(line):
            taken.append(_Taken(line))
        elif member and os.path.isfile(member[1]):
            taken.append(_Taken(member[1], member[2]))
        # LTO's own objects are gone by now.
        elif not line.endswith((".o", "lto.tmp")) and not line.startswith("lto."):
            raise LeftAloneError(f"its linker's trace has a line that is not understood: {line[:80]}")
    return list(dict.fromkeys(taken))


def _is_support(path: str) -> bool:
    return _SUPPORT.fullmatch(os.path.basename(path)) is not None


@cache
def _head_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(4096)


def _kind_of(path: str) -> int:
    """Return 0 for an archive, or for a script that only names other files."""
    head = _head_of(path) if os.path.isfile(path) else b"{"
    if head.startswith(MAGIC):
        return head[16]
    if head.startswith(BITCODE):
        return OBJECT
    if head.startswith((_ARCHIVE, _THIN_ARCHIVE)) or not re.search(rb"[={\0]", head):
        return 0
    raise LeftAloneError(f"it is linked with {os.path.basename(path)}, which is no object and no library")


@cache
def _members_of(archive: str) -> dict[str, list[_Member]]:
    data, position = memoryview(read(archive)), len(_ARCHIVE)
    long_names = b""
    members: dict[str, list[_Member]] = {}
    while position < len(data):
        name, start = bytes(data[position : position + 16]).rstrip(), position + 60
        end = start + int(bytes(data[position + 48 : position + 58]))
        if name == b"//":
            long_names = bytes(data[start:end])
        elif name not in (b"/", b"/SYM64/"):
            # A long name is given as its place in that table.
            if name.startswith(b"/"):
                name = long_names[int(name[1:]) :].partition(b"\n")[0]
            text = os.fsdecode(name.removesuffix(b"/"))
            members.setdefault(text, []).append(_Member(position, data[start:end]))
        position = end + end % 2
    return members
