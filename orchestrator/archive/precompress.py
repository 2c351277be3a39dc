"""Compressing a large file of which parts are compressed already.

Deflate is at its slowest on such data, and gains nothing. One member's stream can hold it as it is, between parts that
are compressed as usual.
"""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from zlib_ng import zlib_ng

from orchestrator.archive.format import CHUNK, DEFLATED, DESCRIPTOR_FLAG, LOCAL, LOCAL_MAGIC, Entry
from orchestrator.system.files import cores

_USUAL_LEVEL = 5
_AS_IT_IS = 0
_RAW_STREAM = -15
_PIECES_AHEAD = 16
_NAME = "member"


class Precompressed(NamedTuple):
    entry: Entry
    """For `write_archive`, which copies it without compressing it again."""
    sha256: bytes


class _Piece(NamedTuple):
    size: int
    level: int


def precompress(source: Path, compressed: Sequence[range], target: Path) -> Precompressed:
    """Write `source` to `target` as one zip member, and hash it. `compressed` has the ranges to spare, in order."""
    size = source.stat().st_size
    digest = hashlib.sha256()
    crc = 0
    pending: deque[Future[bytes]] = deque()
    with source.open("rb") as file, target.open("wb") as out, ThreadPoolExecutor(cores()) as pool:
        # With this flag the header need not know the sizes. The wheel gets a header of its own.
        out.write(LOCAL.pack(LOCAL_MAGIC, 0, DESCRIPTOR_FLAG, DEFLATED, 0, 0, 0, 0, 0, len(_NAME), 0) + _NAME.encode())
        start = out.tell()
        for piece in _pieces(size, compressed):
            plain = file.read(piece.size)
            pending.append(pool.submit(_deflate, plain, piece.level, zlib_ng.Z_SYNC_FLUSH))
            digest.update(plain)
            crc = zlib_ng.crc32(plain, crc)
            if len(pending) > _PIECES_AHEAD:
                out.write(pending.popleft().result())
        out.writelines(future.result() for future in pending)
        out.write(_deflate(b"", _USUAL_LEVEL, zlib_ng.Z_FINISH))
        packed_size = out.tell() - start
    return Precompressed(Entry(target, _NAME, 0o644, DEFLATED, crc, packed_size, size, 0), digest.digest())


def _pieces(size: int, compressed: Sequence[range]) -> Iterator[_Piece]:
    at = 0
    for spared in compressed:
        yield from _cut(spared.start - at, _USUAL_LEVEL)
        yield from _cut(len(spared), _AS_IT_IS)
        at = spared.stop
    yield from _cut(size - at, _USUAL_LEVEL)


def _cut(size: int, level: int) -> Iterator[_Piece]:
    for done in range(0, size, CHUNK):
        yield _Piece(min(CHUNK, size - done), level)


def _deflate(plain: bytes, level: int, ending: int) -> bytes:
    """A sync flush ends on a byte boundary, so the pieces join into one stream."""
    deflater = zlib_ng.compressobj(level, wbits=_RAW_STREAM)
    return deflater.compress(plain) + deflater.flush(ending)
