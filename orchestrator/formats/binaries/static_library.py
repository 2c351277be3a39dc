"""Static libraries: `ar` archives of object files."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

MAGIC = b"!<arch>\n"
SUFFIXES = (".a", ".lib")
# A member's name; its date, owner, group and mode; its size; an end mark.
_HEADER = struct.Struct("16s32s10s2s")
_INDEX_WIDTHS = {b"/": 4, b"/SYM64/": 8}
"""The member that says in which object each symbol is, by its name. Its numbers are so many bytes wide."""


class Member(NamedTuple):
    name: bytes
    stamps: bytes
    """Its date, owner, group and mode. No linker reads them."""
    contents: bytes
    offset: int

    @property
    def is_index(self) -> bool:
        return self.name in _INDEX_WIDTHS

    def to_bytes(self) -> bytes:
        size = len(self.contents)
        header = _HEADER.pack(self.name.ljust(16), self.stamps, b"%-10d" % size, b"`\n")
        # Each header starts at an even offset.
        return header + self.contents + b"\n" * (size % 2)


def members_of(data: bytes) -> list[Member] | None:
    """Return None unless `data` is a sound archive."""
    if not data.startswith(MAGIC):
        return None
    members = []
    position = len(MAGIC)
    while position + _HEADER.size <= len(data):
        name, stamps, size, _ = _HEADER.unpack_from(data, position)
        start = position + _HEADER.size
        if not size.strip().isdigit() or start + int(size) > len(data):
            return None
        end = start + int(size)
        members.append(Member(name.rstrip(b" "), stamps, data[start:end], position))
        position = end + end % 2
    return members if position >= len(data) else None


def archive_of(members: Sequence[Member]) -> bytes:
    """Write members of GNU's format again. Their sizes may have changed."""
    new_offsets = {}
    position = len(MAGIC)
    for member in members:
        new_offsets[member.offset] = position
        position += _HEADER.size + len(member.contents) + len(member.contents) % 2
    placed = (_with_offsets(member, new_offsets) if member.is_index else member for member in members)
    return MAGIC + b"".join(member.to_bytes() for member in placed)


def _with_offsets(index: Member, new_offsets: Mapping[int, int]) -> Member:
    """An index holds the number of symbols, each one's member as an offset, and then their names."""
    width, table = _INDEX_WIDTHS[index.name], index.contents
    names_at = width * (1 + int.from_bytes(table[:width]))
    offsets = (int.from_bytes(table[start : start + width]) for start in range(width, names_at, width))
    moved = b"".join(new_offsets[offset].to_bytes(width) for offset in offsets)
    return index._replace(contents=table[:width] + moved + table[names_at:])
