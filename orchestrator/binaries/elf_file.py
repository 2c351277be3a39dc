"""The outline of an ELF file: its header, its segments and its dynamic section."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from orchestrator.binaries.model import DamagedBinaryError
from orchestrator.binaries.window import Window


class SegmentKind(IntEnum):
    """The PT_ constants of elf.h."""

    LOAD = 1
    DYNAMIC = 2
    INTERP = 3
    NOTE = 4
    TLS = 7
    GNU_STACK = 0x6474E551


class Tag(IntEnum):
    """The DT_ constants of elf.h, which mark the entries of the dynamic section."""

    NULL = 0
    NEEDED = 1
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    STRSZ = 10
    SYMENT = 11
    SONAME = 14
    RPATH = 15
    REL = 17
    RELSZ = 18
    RUNPATH = 29
    FLAGS = 30
    GNU_HASH = 0x6FFFFEF5
    VERSYM = 0x6FFFFFF0
    RELACOUNT = 0x6FFFFFF9
    RELCOUNT = 0x6FFFFFFA
    FLAGS_1 = 0x6FFFFFFB
    VERDEF = 0x6FFFFFFC
    VERDEFNUM = 0x6FFFFFFD
    VERNEED = 0x6FFFFFFE


class Encoding(NamedTuple):
    """How a file stores its numbers."""

    order: str
    """As `struct` spells it."""
    is_wide: bool
    """It has 64-bit addresses."""

    def layout(self, wide: str, narrow: str) -> struct.Struct:
        return struct.Struct(self.order + (wide if self.is_wide else narrow))


class Header(NamedTuple):
    kind: int
    machine: int
    segments_at: int
    sections_at: int
    segment_size: int
    segments: int
    section_size: int
    sections: int
    names_section: int
    """The number of the section that holds the sections' names."""


class ProgramHeader(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int
    memory_size: int
    alignment: int


class DynamicEntry(NamedTuple):
    tag: int
    value: int


def read_header(window: Window) -> tuple[Header, Encoding]:
    width, byte_order = window.read(4, 2)
    if not {width, byte_order} <= {1, 2}:
        raise DamagedBinaryError("its header is invalid")
    encoding = Encoding("<" if byte_order == 1 else ">", is_wide=width == 2)
    layout = encoding.layout("16x2H12x2Q6x5H", "16x2H8x2I6x5H")
    return Header._make(layout.unpack(window.read(0, layout.size))), encoding


class ElfFile:
    """Finds tables as the loader does: through the segments, by the addresses in the dynamic section."""

    def __init__(self, window: Window, header: Header, encoding: Encoding) -> None:
        self.window = window
        self.header = header
        self.encoding = encoding
        self.segments = list(self._segments())
        self.loads = [segment for segment in self.segments if segment.kind == SegmentKind.LOAD]
        if not self.loads:
            raise DamagedBinaryError("it has no loadable segment")
        for segment in self.loads:
            window.require(segment.offset, segment.size)
        # They usually come last, so this finds a file that is cut short.
        window.require(header.sections_at, header.section_size * header.sections)
        self.entries = list(self._dynamic_entries())
        self.tags = {entry.tag: entry.value for entry in self.entries}

    def segment(self, kind: SegmentKind) -> ProgramHeader | None:
        return next((segment for segment in self.segments if segment.kind == kind), None)

    def read(self, address: int, size: int) -> bytes:
        """Return the bytes that the loader would map at `address`."""
        for segment in self.loads:
            if segment.address <= address < segment.address + segment.size:
                return self.window.read(address - segment.address + segment.offset, size)
        raise DamagedBinaryError("a table lies outside its segments")

    def unpack(self, fields: str, address: int) -> tuple[int, ...]:
        layout = self.encoding.order + fields
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def _segments(self) -> Iterator[ProgramHeader]:
        table = self.window.read(self.header.segments_at, self.header.segment_size * self.header.segments)
        for fields in self.encoding.layout("2I2Q8x3Q", "3I4x4I").iter_unpack(table):
            if self.encoding.is_wide:
                yield ProgramHeader._make(fields)
            else:
                # A 32-bit file keeps the flags in another place.
                kind, offset, address, size, memory_size, flags, alignment = fields
                yield ProgramHeader(kind, flags, offset, address, size, memory_size, alignment)

    def _dynamic_entries(self) -> Iterator[DynamicEntry]:
        segment = self.segment(SegmentKind.DYNAMIC)
        if segment is None:
            return
        table = self.window.read(segment.offset, segment.size)
        for tag, value in self.encoding.layout("qQ", "iI").iter_unpack(table):
            if tag == Tag.NULL:
                return
            yield DynamicEntry(tag, value)
