"""Writing a zip file that pip, uv and PyPI all accept. The same members give the same bytes."""

import hashlib
import stat
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

from zlib_ng import zlib_ng

from orchestrator.base.files import cores
from orchestrator.formats.archive import format as zip_format
from orchestrator.formats.archive.format import (
    CENTRAL,
    CHUNK,
    DEFLATED,
    DESCRIPTOR_FLAG,
    END,
    END64,
    FULL16,
    FULL32,
    LOCAL,
    LOCAL_MAGIC,
    Entry,
)
from orchestrator.formats.archive.reader import open_archive, packed_chunks


class Deflating(NamedTuple):
    """A file on disk that is being compressed in the background."""

    plain: Path
    packed: Future[Entry]


Content = Entry | bytes | Path | Deflating

_LEVEL = 5
# How far back deflate may refer. Each chunk is given this much of the one before it.
_WINDOW = 1 << 15
_DATE, _TIME = 0x21, 0  # 1980-01-01, the earliest that a zip file can say
_UNIX = 3 << 8
_DEFLATE_VERSION, _ZIP64_VERSION = 20, 45
# Deflate can grow its input a little, and the header is written before we know by how much.
_WIDE_FROM = FULL32 - (FULL32 >> 8)
# One file at a time, because each is spread over all cores.
_BACKGROUND = ThreadPoolExecutor(1)


class Item(NamedTuple):
    name: str
    mode: int
    content: Content


def write_archive(path: Path, items: Iterable[Item]) -> None:
    """Write `items` in order. Members of other archives are copied still compressed."""
    with ExitStack() as stack:
        out = stack.enter_context(path.open("wb", buffering=CHUNK))
        pool = stack.enter_context(ThreadPoolExecutor(cores()))
        sources: dict[Path, BinaryIO] = {}
        directory = bytearray()
        count = offset = 0
        for name, mode, content in items:
            if isinstance(content, Deflating):
                content = content.packed.result()
            if isinstance(content, Entry):
                if content.archive not in sources:
                    sources[content.archive] = stack.enter_context(open_archive(content.archive))
                entry = Entry(path, name, mode, content.method, content.crc, content.packed_size, content.size, offset)
                headers = _headers(entry)
                out.write(headers.local)
                out.writelines(packed_chunks(sources[content.archive], content))
            else:
                entry = _write_deflated(out, pool, Entry(path, name, mode, DEFLATED, 0, 0, 0, offset), content)
                headers = _headers(entry)
            directory += headers.central
            offset += len(headers.local) + entry.packed_size
            count += 1
        out.write(directory)
        out.write(_end_records(count, offset, len(directory)))


def start_deflating(plain: Path, packed: Path) -> Deflating:
    """Compress a file while the caller goes on. An archive gets the same bytes from the result as from the file."""

    def deflate() -> Entry:
        with packed.open("wb") as out, ThreadPoolExecutor(cores()) as pool:
            return _write_deflated(out, pool, Entry(packed, "member", 0o644, DEFLATED, 0, 0, 0, 0), plain)

    return Deflating(plain, _BACKGROUND.submit(deflate))


def _write_deflated(out: BinaryIO, pool: ThreadPoolExecutor, entry: Entry, content: bytes | Path) -> Entry:
    with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source:
        entry = entry._replace(size=source.seek(0, 2))
        source.seek(0)
        out.write(_headers(entry).local)
        crc = packed_size = 0
        for plain, packed in _deflate_chunks(pool, source, entry.size):
            crc = zlib_ng.crc32(plain, crc)
            packed_size += out.write(packed)
    entry = entry._replace(crc=crc, packed_size=packed_size)
    # PyPI refuses data descriptors, so the header is filled in afterwards.
    out.seek(entry.offset)
    out.write(_headers(entry).local)
    out.seek(0, 2)
    return entry


def _deflate_chunks(pool: ThreadPoolExecutor, source: BinaryIO, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Deflate on all cores. Each chunk ends on a byte boundary, so the pieces join into one stream."""
    if size <= CHUNK:
        plain = source.read()
        yield plain, _deflate(plain, b"", last=True)
        return
    pending: deque[tuple[bytes, Future[bytes]]] = deque()
    ahead = min(2 * cores(), 32)
    history = b""
    for start in range(0, size, CHUNK):
        plain = source.read(CHUNK)
        pending.append((plain, pool.submit(_deflate, plain, history, start + CHUNK >= size)))
        history = plain[-_WINDOW:]
        if len(pending) > ahead:
            plain, future = pending.popleft()
            yield plain, future.result()
    for plain, future in pending:
        yield plain, future.result()


def _deflate(plain: bytes, history: bytes, last: bool) -> bytes:
    deflater = zlib_ng.compressobj(_LEVEL, wbits=-15, zdict=history)
    return deflater.compress(plain) + deflater.flush(zlib_ng.Z_FINISH if last else zlib_ng.Z_SYNC_FLUSH)


def _zip64_field(values: list[int]) -> bytes:
    if not values:
        return b""
    return struct.pack(f"<2H{len(values)}Q", zip_format.ZIP64_FIELD, 8 * len(values), *values)


class _MemberHeaders(NamedTuple):
    local: bytes
    """It comes before the member's data."""
    central: bytes
    """It goes in the directory at the archive's end."""


def _headers(entry: Entry) -> _MemberHeaders:
    has_wide_sizes = entry.size >= _WIDE_FROM or entry.packed_size >= FULL32
    # uv refuses a ZIP64 field that holds a value whose plain field is not full.
    wide_sizes = [entry.size, entry.packed_size] if has_wide_sizes else []
    wide_offset = [entry.offset] if entry.offset >= FULL32 else []
    version = _ZIP64_VERSION if wide_sizes or wide_offset else _DEFLATE_VERSION
    flags = 0 if entry.name.isascii() else zip_format.UTF8_FLAG
    sizes = (FULL32, FULL32) if has_wide_sizes else (entry.packed_size, entry.size)
    name = entry.name.encode()
    in_both = (version, flags, entry.method, _TIME, _DATE, entry.crc, *sizes, len(name))

    extra = _zip64_field(wide_sizes)
    local = LOCAL.pack(zip_format.LOCAL_MAGIC, *in_both, len(extra)) + name + extra

    extra = _zip64_field(wide_sizes + wide_offset)
    attributes = (stat.S_IFREG | entry.mode) << 16
    # No comment, the first disk, and no internal attributes.
    rest = (0, 0, 0, attributes, min(entry.offset, FULL32))
    central = CENTRAL.pack(zip_format.CENTRAL_MAGIC, _UNIX | version, *in_both, len(extra), *rest) + name + extra
    return _MemberHeaders(local, central)


def _end_records(count: int, start: int, size: int) -> bytes:
    short = min(count, FULL16)
    end = END.pack(zip_format.END_MAGIC, 0, 0, short, short, min(size, FULL32), min(start, FULL32), 0)
    if count < FULL16 and start < FULL32:
        return end
    # The record's own size does not count its magic number and that field.
    versions = (_UNIX | _ZIP64_VERSION, _ZIP64_VERSION)
    end64 = END64.pack(zip_format.END64_MAGIC, END64.size - 12, *versions, 0, 0, count, count, size, start)
    return end64 + zip_format.LOCATOR64.pack(zip_format.LOCATOR64_MAGIC, 0, start + size, 1) + end


# Compressing a large file of which parts are compressed already.
#
# Deflate is at its slowest on such data, and gains nothing. One member's stream can hold it as it is, between parts
# that
# are compressed as usual.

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
            pending.append(pool.submit(_deflate_piece, plain, piece.level, zlib_ng.Z_SYNC_FLUSH))
            digest.update(plain)
            crc = zlib_ng.crc32(plain, crc)
            if len(pending) > _PIECES_AHEAD:
                out.write(pending.popleft().result())
        out.writelines(future.result() for future in pending)
        out.write(_deflate_piece(b"", _USUAL_LEVEL, zlib_ng.Z_FINISH))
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


def _deflate_piece(plain: bytes, level: int, ending: int) -> bytes:
    """A sync flush ends on a byte boundary, so the pieces join into one stream."""
    deflater = zlib_ng.compressobj(level, wbits=_RAW_STREAM)
    return deflater.compress(plain) + deflater.flush(ending)
