"""Which part of a large ELF file need not be unpacked to disk for reading its tables.

Linkers put the tables at the start and patchelf at the end; nearly all between is code. This is
a guess: a read that falls in a hole raises HoleError, and the caller then unpacks the whole file.
"""

import struct

_EDGE = 16 << 20
_DYNAMIC_SEGMENT = 2
_SECTION_SIZE, _SEGMENT_SIZE = 64, 56


def holes_in(head: bytes, size: int) -> list[range]:
    if size < 3 * _EDGE or not head.startswith(b"\x7fELF\2\1"):
        return []
    try:
        segments_at, sections_at, segments, sections = struct.unpack_from("<32x2Q8xH2xH", head)
        places = range(segments_at, segments_at + segments * _SEGMENT_SIZE, _SEGMENT_SIZE)
        headers = [struct.unpack_from("<I4xQ16xQ", head, at) for at in places]
    except (struct.error, OverflowError):
        return []
    kept = [(start, length) for kind, start, length in headers if kind == _DYNAMIC_SEGMENT]
    holes, at = [], _EDGE
    for start, length in sorted([*kept, (sections_at, sections * _SECTION_SIZE), (size - _EDGE, _EDGE)]):
        holes.append(range(at, min(start, size)))
        at = max(at, start + length)
    return [hole for hole in holes if hole]
