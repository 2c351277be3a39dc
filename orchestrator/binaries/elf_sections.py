"""The section headers of an ELF file. The system's loader reads none, so a file may have nonsense there and work."""

import struct
from enum import IntEnum, IntFlag
from typing import NamedTuple

from orchestrator.binaries.elf_file import Encoding, read_header
from orchestrator.binaries.window import Window

# Far more than any real name, and little enough that a damaged table cannot exhaust memory.
_LONGEST_NAME = 1024


class SectionKind(IntEnum):
    """The SHT_ constants of elf.h."""

    NULL = 0
    PROGBITS = 1
    STRTAB = 3
    HASH = 5
    DYNAMIC = 6
    NOTE = 7
    NOBITS = 8
    """It takes no space in the file."""
    DYNSYM = 11
    VERDEF = 0x6FFFFFFD
    VERSYM = 0x6FFFFFFF


class SectionFlag(IntFlag):
    """The SHF_ constants of elf.h."""

    WRITABLE = 1
    LOADED = 2
    EXECUTABLE = 4
    PER_THREAD = 0x400


class Section(NamedTuple):
    name: bytes = b""
    kind: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & SectionFlag.LOADED.value)


def section_layout(encoding: Encoding) -> struct.Struct:
    """Its fields are those of `Section`, with an offset in the place of the name."""
    return encoding.layout("2I4Q2I2Q", "10I")


def read_sections(window: Window) -> list[Section]:
    """Return no section if the table cannot be read, and sections without names if the names cannot."""
    header, encoding = read_header(window)
    layout = section_layout(encoding)
    table_size = header.sections * layout.size
    if header.section_size != layout.size or header.sections_at + table_size > window.size:
        return []
    rows = list(layout.iter_unpack(window.read(header.sections_at, table_size)))
    holder = Section(b"", *rows[header.names_section][1:]) if header.names_section < len(rows) else Section()
    names = window.read(holder.offset, holder.size) if holder.offset + holder.size <= window.size else b""
    return [Section(_name_at(names, start), *rest) for start, *rest in rows]


def _name_at(names: bytes, start: int) -> bytes:
    return names[start : start + _LONGEST_NAME].partition(b"\0")[0]
