"""Which part of a large ELF file need not be unpacked to disk for reading its tables.

Linkers put the tables at the start and patchelf at the end; nearly all between is code. This is
a guess: a read that falls in a hole raises HoleError, and the caller then unpacks the whole file.
"""

import struct

from orchestrator.binaries.elf_file import SegmentKind

_EDGE = 16 << 20
"""How much is kept at each end."""
_WIDE_LITTLE_ENDIAN = b"\x7fELF\2\1"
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
