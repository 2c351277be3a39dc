"""Writing a zip file that pip, uv and PyPI all accept. The same members give the same bytes."""

import stat
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

from zlib_ng import zlib_ng

from orchestrator.archive import format as zip_format
from orchestrator.archive.format import CENTRAL, CHUNK, DEFLATED, END, END64, FULL16, FULL32, LOCAL, Entry
from orchestrator.archive.reader import packed_chunks
from orchestrator.system.files import cores

Content = Entry | bytes | Path

_LEVEL = 5
# How far back deflate may refer. Each chunk is given this much of the one before it.
_WINDOW = 1 << 15
_DATE = 0x21  # 1980-01-01, the earliest that a zip file can say
_UNIX = 3 << 8
_DEFLATE_VERSION, _ZIP64_VERSION = 20, 45
# Deflate can grow its input a little, and the header is written before we know by how much.
_WIDE_FROM = FULL32 - (FULL32 >> 8)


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
            if isinstance(content, Entry):
                if content.archive not in sources:
                    sources[content.archive] = stack.enter_context(content.archive.open("rb"))
                entry = Entry(path, name, mode, content.method, content.crc, content.packed_size, content.size, offset)
                header = _local_header(entry)
                out.write(header)
                out.writelines(packed_chunks(sources[content.archive], content))
            else:
                entry = _write_deflated(out, pool, Entry(path, name, mode, DEFLATED, 0, 0, 0, offset), content)
                header = _local_header(entry)
            directory += _central_header(entry)
            offset += len(header) + entry.packed_size
            count += 1
        out.write(directory)
        out.write(_end_records(count, offset, len(directory)))


def _write_deflated(out: BinaryIO, pool: ThreadPoolExecutor, entry: Entry, content: bytes | Path) -> Entry:
    with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source:
        entry = entry._replace(size=source.seek(0, 2))
        source.seek(0)
        out.write(_local_header(entry))
        crc = packed_size = 0
        for plain, packed in _deflate_chunks(pool, source, entry.size):
            crc = zlib_ng.crc32(plain, crc)
            packed_size += out.write(packed)
    entry = entry._replace(crc=crc, packed_size=packed_size)
    # PyPI refuses data descriptors, so the header is filled in afterwards.
    out.seek(entry.offset)
    out.write(_local_header(entry))
    out.seek(0, 2)
    return entry


def _deflate_chunks(pool: ThreadPoolExecutor, source: BinaryIO, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Deflate on all cores. Each chunk ends on a byte boundary, so the pieces join into one stream."""
    pending: deque[tuple[bytes, Future[bytes]]] = deque()
    ahead = min(2 * cores(), 32)
    history = b""
    for start in range(0, size or 1, CHUNK):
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


class _SharedFields(NamedTuple):
    """What a member's two headers both say, in their order."""

    version_needed: int
    flags: int
    method: int
    time: int
    date: int
    crc: int
    packed_size: int
    size: int


def _has_wide_sizes(entry: Entry) -> bool:
    return entry.size >= _WIDE_FROM or entry.packed_size >= FULL32


def _shared_fields(entry: Entry) -> _SharedFields:
    is_wide = _has_wide_sizes(entry)
    return _SharedFields(
        version_needed=_ZIP64_VERSION if is_wide or entry.offset >= FULL32 else _DEFLATE_VERSION,
        flags=0 if entry.name.isascii() else zip_format.UTF8_FLAG,
        method=entry.method,
        time=0,
        date=_DATE,
        crc=entry.crc,
        packed_size=FULL32 if is_wide else entry.packed_size,
        size=FULL32 if is_wide else entry.size,
    )


def _wide_sizes(entry: Entry) -> list[int]:
    return [entry.size, entry.packed_size] if _has_wide_sizes(entry) else []


def _local_header(entry: Entry) -> bytes:
    name, extra = entry.name.encode(), _zip64_field(_wide_sizes(entry))
    return LOCAL.pack(zip_format.LOCAL_MAGIC, *_shared_fields(entry), len(name), len(extra)) + name + extra


def _central_header(entry: Entry) -> bytes:
    # uv refuses a ZIP64 field that holds a value whose plain field is not full.
    wide_values = _wide_sizes(entry)
    if entry.offset >= FULL32:
        wide_values.append(entry.offset)
    name, extra = entry.name.encode(), _zip64_field(wide_values)
    fields = _shared_fields(entry)
    made_by = _UNIX | fields.version_needed
    attributes = (stat.S_IFREG | entry.mode) << 16
    # No comment, the first disk, and no internal attributes.
    rest = (0, 0, 0, attributes, min(entry.offset, FULL32))
    return CENTRAL.pack(zip_format.CENTRAL_MAGIC, made_by, *fields, len(name), len(extra), *rest) + name + extra


def _end_records(count: int, start: int, size: int) -> bytes:
    short = min(count, FULL16)
    end = END.pack(zip_format.END_MAGIC, 0, 0, short, short, min(size, FULL32), min(start, FULL32), 0)
    if count < FULL16 and start < FULL32:
        return end
    # The record's own size does not count its magic number and that field.
    versions = (_UNIX | _ZIP64_VERSION, _ZIP64_VERSION)
    end64 = END64.pack(zip_format.END64_MAGIC, END64.size - 12, *versions, 0, 0, count, count, size, start)
    return end64 + zip_format.LOCATOR64.pack(zip_format.LOCATOR64_MAGIC, 0, start + size, 1) + end
