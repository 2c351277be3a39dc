"""The note in which an x86-64 ELF file says which level of processor it needs. glibc 2.33 and later enforce it."""

import struct
from collections.abc import Iterator

from orchestrator.binaries.elf_file import ElfFile, SegmentKind

_PROPERTY_NOTE = (5, b"GNU\0")
"""NT_GNU_PROPERTY_TYPE_0, and its owner."""
_LEVELS_NEEDED = 0xC0008002
"""GNU_PROPERTY_X86_ISA_1_NEEDED. Its bits stand for the baseline, v2, v3 and v4."""
_ALIGNMENT = 8
_NOTE_HEADER = struct.Struct("<III4s")
_PROPERTY_HEADER = struct.Struct("<III")


def x86_level(file: ElfFile) -> int:
    """Return the highest level that the file is marked with, or 0."""
    for segment in file.segments:
        # The loader passes over notes of another alignment.
        if segment.kind == SegmentKind.NOTE and segment.alignment == _ALIGNMENT:
            for properties in _property_notes(file.window.read(segment.offset, segment.size)):
                return _levels_in(properties).bit_length()
    return 0


def _property_notes(notes: bytes) -> Iterator[bytes]:
    start = 0
    while start + _NOTE_HEADER.size <= len(notes):
        name_size, size, kind, owner = _NOTE_HEADER.unpack_from(notes, start)
        contents = _aligned(start + _NOTE_HEADER.size - len(owner) + name_size)
        if (kind, owner) == _PROPERTY_NOTE:
            yield notes[contents : contents + size]
        start = _aligned(contents + size)


def _levels_in(properties: bytes) -> int:
    start = 0
    while start + _PROPERTY_HEADER.size <= len(properties):
        kind, size, first_word = _PROPERTY_HEADER.unpack_from(properties, start)
        if kind == _LEVELS_NEEDED:
            return int(first_word)
        start = _aligned(start + 8 + size)
    return 0


def _aligned(offset: int) -> int:
    return offset + -offset % _ALIGNMENT
