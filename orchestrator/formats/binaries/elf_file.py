"""The outline of an ELF file: its header, its segments, its dynamic section and its section headers."""

import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum, IntFlag
from typing import NamedTuple

from orchestrator.formats.binaries.model import DamagedBinaryError, GpuSection
from orchestrator.formats.binaries.window import Window

OBJECT_FILE = 1
"""The kind of file that a compiler makes for the linker."""


class SegmentKind(IntEnum):
    """The PT_ constants of elf.h."""

    LOAD = 1
    DYNAMIC = 2
    INTERP = 3
    NOTE = 4
    TLS = 7
    GNU_STACK = 0x6474E551
    GNU_RELRO = 0x6474E552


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
    JMPREL = 23
    RUNPATH = 29
    FLAGS = 30
    RELR = 36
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

    def shape(self, wide: str, narrow: str) -> struct.Struct:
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
    shape = encoding.shape("16x2H12x2Q6x5H", "16x2H8x2I6x5H")
    return Header._make(shape.unpack(window.read(0, shape.size))), encoding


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
        shape = self.encoding.order + fields
        return struct.unpack(shape, self.read(address, struct.calcsize(shape)))

    def _segments(self) -> Iterator[ProgramHeader]:
        table = self.window.read(self.header.segments_at, self.header.segment_size * self.header.segments)
        for fields in self.encoding.shape("2I2Q8x3Q", "3I4x4I").iter_unpack(table):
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
        for tag, value in self.encoding.shape("qQ", "iI").iter_unpack(table):
            if tag == Tag.NULL:
                return
            yield DynamicEntry(tag, value)


# The section headers of an ELF file. The system's loader reads none, so a file may have nonsense there and work.

# Far more than any real name, and little enough that a damaged table cannot exhaust memory.
_LONGEST_NAME = 1024


class SectionKind(IntEnum):
    """The SHT_ constants of elf.h."""

    NULL = 0
    PROGBITS = 1
    SYMTAB = 2
    STRTAB = 3
    HASH = 5
    DYNAMIC = 6
    NOTE = 7
    NOBITS = 8
    """It takes no space in the file."""
    DYNSYM = 11
    GNU_HASH = 0x6FFFFFF6
    VERDEF = 0x6FFFFFFD
    VERNEED = 0x6FFFFFFE
    VERSYM = 0x6FFFFFFF


class SectionFlag(IntFlag):
    """The SHF_ constants of elf.h."""

    WRITABLE = 1
    LOADED = 2
    EXECUTABLE = 4
    PER_THREAD = 0x400
    COMPRESSED = 0x800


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


def section_shape(encoding: Encoding) -> struct.Struct:
    """Its fields are those of `Section`, with an offset in the place of the name."""
    return encoding.shape("2I4Q2I2Q", "10I")


def read_sections(window: Window) -> list[Section]:
    """Return no section if the table cannot be read, and sections without names if the names cannot."""
    header, encoding = read_header(window)
    shape = section_shape(encoding)
    table_size = header.sections * shape.size
    if header.section_size != shape.size or header.sections_at + table_size > window.size:
        return []
    rows = list(shape.iter_unpack(window.read(header.sections_at, table_size)))
    holder = Section(b"", *rows[header.names_section][1:]) if header.names_section < len(rows) else Section()
    names = window.read(holder.offset, holder.size) if holder.offset + holder.size <= window.size else b""
    return [Section(_name_at(names, start), *rest) for start, *rest in rows]


def _name_at(names: bytes, start: int) -> bytes:
    return names[start : start + _LONGEST_NAME].partition(b"\0")[0]


_MOST_PADDING = 1 << 16


def trailer_of(file: ElfFile, sections: Iterable[Section]) -> range:
    """Return where the bytes are that follow all ELF data. A program may carry an archive or a signature there."""
    header = file.header
    ends = [header.sections_at + header.sections * header.section_size]
    ends += [segment.offset + segment.size for segment in file.segments]
    ends += [section.offset + section.size for section in sections if section.kind != SectionKind.NOBITS]
    rest = range(max(ends), file.window.size)
    is_padding = len(rest) <= _MOST_PADDING and not any(file.window.read(rest.start, len(rest)))
    return range(0) if is_padding else rest


# Where an ELF file keeps code for GPUs.

LOADED_CUDA = ".nv_fatbin"
RELOCATABLE_CUDA = "__nv_relfatbin"
"""With separate compilation, the inputs from which the device linker made the loaded code."""
ROCM = ".hip_fatbin"

_NAMES = {name.encode(): name for name in (LOADED_CUDA, RELOCATABLE_CUDA, ROCM)}
_WIDE_LITTLE_ENDIAN = b"\x7fELF\2\1"
_HEADER_SIZE = 64


def can_host_gpu_code(window: Window) -> bool:
    """CUDA has only 64-bit little-endian hosts."""
    return window.size >= _HEADER_SIZE and window.read(0, len(_WIDE_LITTLE_ENDIAN)) == _WIDE_LITTLE_ENDIAN


def gpu_sections(sections: Iterable[Section]) -> tuple[GpuSection, ...]:
    """Return the sections of GPU code, in the order of the file."""
    found = [
        GpuSection(_NAMES[section.name], section.offset, section.size)
        for section in sections
        if section.name in _NAMES and section.size and section.kind != SectionKind.NOBITS
    ]
    return tuple(sorted(found, key=lambda section: section.offset))


# Which part of a large ELF file need not be unpacked to disk for reading its tables.
#
# Linkers put the tables at the start and patchelf at the end; nearly all between is code. This is
# a guess: a read that falls in a hole raises HoleError, and the caller then unpacks the whole file.

_EDGE = 16 << 20
"""How much is kept at each end."""
_SECTION_SIZE, _SEGMENT_SIZE = 64, 56


def holes_in(head: bytes, size: int) -> list[range]:
    """Return the parts to leave out of a file of `size` bytes that starts with `head`."""
    if size < 3 * _EDGE or not head.startswith(_WIDE_LITTLE_ENDIAN):
        return []
    try:
        kept = [*_tables(head), range(size - _EDGE, size)]
    except (struct.error, OverflowError):
        return []
    holes = []
    kept_until = _EDGE
    for part in sorted(kept, key=lambda part: part.start):
        holes.append(range(kept_until, min(part.start, size)))
        kept_until = max(kept_until, part.stop)
    return [hole for hole in holes if hole]


def _tables(head: bytes) -> list[range]:
    """Return where the section headers and the dynamic section lie, which may be anywhere."""
    segments_at, sections_at, segments, sections = struct.unpack_from("<32x2Q8xH2xH", head)
    tables = [range(sections_at, sections_at + sections * _SECTION_SIZE)]
    for index in range(segments):
        kind, start, length = struct.unpack_from("<I4xQ16xQ", head, segments_at + index * _SEGMENT_SIZE)
        if kind == SegmentKind.DYNAMIC:
            tables.append(range(start, start + length))
    return tables
