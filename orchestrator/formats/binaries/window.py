"""Bounded reads from a binary, so that a damaged size cannot exhaust memory."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

from orchestrator.formats.binaries.model import DamagedBinaryError

_LARGEST_TABLE = 1 << 30
_PIECE = 4 << 20


class HoleError(Exception):
    """A read fell in a part of the file that was not unpacked."""


class Window:
    """A range of an open file."""

    def __init__(self, file: BinaryIO, start: int = 0, size: int | None = None, holes: Sequence[range] = ()) -> None:
        self._file = file
        self._start = start
        self._holes = holes
        available = file.seek(0, 2) - start
        self.size = available if size is None else size
        if self.size > available:
            raise DamagedBinaryError("it is cut short")

    def require(self, offset: int, size: int) -> None:
        if size and offset + size > self.size:
            raise DamagedBinaryError("it is cut short")

    def read(self, offset: int, size: int) -> bytes:
        if not size:
            return b""  # an empty table's offset may be anything
        self.require(offset, size)
        if not 0 <= size <= _LARGEST_TABLE or offset < 0:
            raise DamagedBinaryError("a table has an impossible size")
        if any(offset < hole.stop and hole.start < offset + size for hole in self._holes):
            raise HoleError
        self._file.seek(self._start + offset)
        return self._file.read(size)

    def pieces(self, offset: int, size: int) -> Iterator[bytes]:
        for start in range(offset, offset + size, _PIECE):
            yield self.read(start, min(_PIECE, offset + size - start))

    @property
    def head(self) -> bytes:
        """Enough to tell its format."""
        return self.read(0, min(self.size, 8))


def string_at(table: str, offset: int) -> str:
    """A NUL-terminated name in a string table that was decoded as Latin-1, so that offsets hold."""
    name = table[offset : table.index("\0", offset)]
    return name if name.isascii() else name.encode("latin-1").decode(errors="replace")
