"""Reading a binary's contents: the constant data that holds its strings, and the code that makes it what it is."""

import hashlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

_CHUNK = 4 << 20
_SHT_PROGBITS = 1
_SHF_ALLOC, _SHF_EXECUTE = 2, 4


class _SectionHeader(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int

    @property
    def is_loaded_content(self) -> bool:
        """Notes, symbol tables and debug information are not."""
        return self.kind == _SHT_PROGBITS and bool(self.flags & _SHF_ALLOC)


def constant_data(path: Path) -> Iterator[bytes]:
    """Yield an ELF file's data in pieces, without its code. Of any other binary, yield all."""
    with path.open("rb") as file:
        for section in _loaded_sections(file):
            if not section.flags & _SHF_EXECUTE:
                yield from _pieces(file, section)


def content_digest(path: Path) -> bytes:
    """Hash an ELF file's code and data, which two builds of one source share. Of any other binary, hash all."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for section in _loaded_sections(file):
            for piece in _pieces(file, section):
                digest.update(piece)
    return digest.digest()


def _loaded_sections(file: BinaryIO) -> list[_SectionHeader]:
    header = file.read(64)
    whole_file = [_SectionHeader(_SHT_PROGBITS, _SHF_ALLOC, 0, file.seek(0, 2))]
    # Only 64-bit little-endian files are taken apart. Reading all of a rarer one is slower, and as right.
    if not header.startswith(b"\x7fELF\2\1"):
        return whole_file
    table_at, count = struct.unpack_from("<40xQ12xH", header)
    file.seek(table_at)
    sections = map(_SectionHeader._make, struct.iter_unpack("<4xIQ8x2Q24x", file.read(64 * count)))
    return [section for section in sections if section.is_loaded_content] or whole_file


def _pieces(file: BinaryIO, section: _SectionHeader) -> Iterator[bytes]:
    file.seek(section.offset)
    left = section.size
    while left and (piece := file.read(min(left, _CHUNK))):
        left -= len(piece)
        yield piece
