"""A binary's contents: the constant data that holds its strings, and all that can act when it is linked or run."""

import hashlib
import io
import struct
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from orchestrator.formats.binaries import sniff, static_library
from orchestrator.formats.binaries.debug_info import is_for_debuggers
from orchestrator.formats.binaries.elf_file import (
    OBJECT_FILE,
    ElfFile,
    Section,
    SectionFlag,
    SectionKind,
    SegmentKind,
    Tag,
    read_header,
    read_sections,
    trailer_of,
)
from orchestrator.formats.binaries.elf_symbols import SymbolTable
from orchestrator.formats.binaries.model import DamagedBinaryError
from orchestrator.formats.binaries.window import Window

# These hold offsets into the table of names, which changes with a search path. What they say is compared instead.
_LINKING_TABLES = {
    *(SectionKind.DYNAMIC, SectionKind.DYNSYM, SectionKind.STRTAB, SectionKind.HASH, SectionKind.GNU_HASH),
    *(SectionKind.VERDEF, SectionKind.VERNEED),
}
_PLACES_OF_TABLES = {
    *(Tag.STRTAB, Tag.STRSZ, Tag.SYMTAB, Tag.HASH, Tag.GNU_HASH, Tag.VERSYM, Tag.VERDEF, Tag.VERNEED),
    *(Tag.REL, Tag.RELA, Tag.RELR, Tag.JMPREL),
}
_NAMES_OF_FILES = {Tag.NEEDED, Tag.SONAME, Tag.RPATH, Tag.RUNPATH}
# Editing a search path adds segments of other kinds.
_SETTINGS = (SegmentKind.GNU_STACK, SegmentKind.GNU_RELRO)
_COFF_MACHINES = (b"\x4c\x01", b"\x64\x86", b"\x64\xaa")
_COFF_IMPORT = b"\0\0\xff\xff"


def constant_data(path: Path) -> Iterator[bytes]:
    """Yield an ELF file's data in pieces, without its code. Of any other binary, yield all."""
    with path.open("rb") as file:
        window = Window(file)
        sections = read_sections(window) if sniff(window.head) == "elf" else []
        loaded = [section for section in sections if section.kind == SectionKind.PROGBITS and section.is_loaded]
        for section in loaded or [Section(size=window.size)]:
            if not section.flags & SectionFlag.EXECUTABLE and section.offset + section.size <= window.size:
                yield from window.pieces(section.offset, section.size)


def code_digest(path: Path) -> bytes:
    """Hash a binary, an object or a static library, without its build id, time stamps and debug information.

    The names of the libraries that it needs, its own name and its search path are left out too: a repair changes them.
    """
    with path.open("rb") as file:
        window = Window(file)
        try:
            return _digest(_acting_parts(path, window))
        except (DamagedBinaryError, struct.error, ValueError, LookupError, OSError):
            # Nothing is known to be idle in a file that cannot be understood.
            return _digest(window.pieces(0, window.size))


def _digest(parts: Iterator[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def _acting_parts(path: Path, window: Window) -> Iterator[bytes]:
    kind = sniff(window.head)
    if window.head == static_library.MAGIC:
        yield from _of_archive(window.read(0, window.size))
    elif kind in ("pe", "macho"):
        yield from import_module(f"{__package__}.{kind}").acting_parts(path, window)
    else:
        yield from _of_elf_or_object(window)


def _of_archive(data: bytes) -> Iterator[bytes]:
    members = static_library.members_of(data)
    if members is None:
        raise DamagedBinaryError("it is no sound archive")
    for member in members:
        yield member.name
        # An index follows from the objects, and has their offsets.
        if not member.is_index:
            yield _digest(_of_elf_or_object(Window(io.BytesIO(member.contents))))


def _of_elf_or_object(window: Window) -> Iterator[bytes]:
    if sniff(window.head) == "elf" and (sections := read_sections(window)):
        yield from _of_elf(window, sections)
    elif window.head.startswith((_COFF_IMPORT, *_COFF_MACHINES)):
        stamp_at = 8 if window.head.startswith(_COFF_IMPORT) else 4
        yield window.read(0, stamp_at)
        yield from window.pieces(stamp_at + 4, window.size - stamp_at - 4)
    else:
        yield from window.pieces(0, window.size)


def _of_elf(window: Window, sections: list[Section]) -> Iterator[bytes]:
    header, encoding = read_header(window)
    is_object = header.kind == OBJECT_FILE
    file = None if is_object else ElfFile(window, header, encoding)
    # Up to the entry point's address.
    yield window.read(0, 32 if encoding.is_wide else 28)
    # patchelf reorders the sections. An object's keep their numbers, which its symbols use.
    for section in sections if is_object else sorted(sections, key=lambda section: section.name):
        is_table = not is_object and section.kind in (*_LINKING_TABLES, SectionKind.SYMTAB)
        if section.kind != SectionKind.NULL and not is_table and not is_for_debuggers(section):
            yield repr((section.name, section.kind, section.flags, section.size)).encode()
            if section.kind != SectionKind.NOBITS:
                yield from window.pieces(section.offset, section.size)
    if file:
        yield repr(sorted((one.kind, one.flags) for one in file.segments if one.kind in _SETTINGS)).encode()
        yield repr(sorted(one for one in file.entries if one.tag not in _PLACES_OF_TABLES | _NAMES_OF_FILES)).encode()
        yield from SymbolTable(file, sections).meanings() if file.entries else ()
        trailer = trailer_of(file, sections)
        yield from window.pieces(trailer.start, len(trailer))
