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
_WINDOW = 1 << 15
_DATE = 0x21  # 1980-01-01, the earliest that a zip file can say
_UNIX = 3 << 8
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
                entry = Entry(path, name, mode, *content[3:7], offset)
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
    return struct.pack(f"<2H{len(values)}Q", zip_format.ZIP64_FIELD, 8 * len(values), *values)


def _common_fields(entry: Entry) -> tuple[tuple[int, ...], list[int]]:
    """The fields that both headers share, and the sizes that go in a ZIP64 field instead."""
    wide = entry.size >= _WIDE_FROM or entry.packed_size >= FULL32
    version = 45 if wide or entry.offset >= FULL32 else 20
    flags = 0 if entry.name.isascii() else zip_format.UTF8_FLAG
    sizes = (FULL32, FULL32) if wide else (entry.packed_size, entry.size)
    fields = (version, flags, entry.method, 0, _DATE, entry.crc, *sizes)
    return fields, [entry.size, entry.packed_size] if wide else []


def _local_header(entry: Entry) -> bytes:
    fields, wide = _common_fields(entry)
    name, extra = entry.name.encode(), _zip64_field(wide) if wide else b""
    return LOCAL.pack(zip_format.LOCAL_MAGIC, *fields, len(name), len(extra)) + name + extra


def _central_header(entry: Entry) -> bytes:
    fields, wide = _common_fields(entry)
    if entry.offset >= FULL32:
        wide.append(entry.offset)
    name, extra = entry.name.encode(), _zip64_field(wide) if wide else b""
    attributes = (stat.S_IFREG | entry.mode) << 16
    place = (0, 0, 0, attributes, min(entry.offset, FULL32))
    header = CENTRAL.pack(zip_format.CENTRAL_MAGIC, _UNIX | fields[0], *fields, len(name), len(extra), *place)
    return header + name + extra


def _end_records(count: int, start: int, size: int) -> bytes:
    short = min(count, FULL16)
    end = END.pack(zip_format.END_MAGIC, 0, 0, short, short, min(size, FULL32), min(start, FULL32), 0)
    if count < FULL16 and start < FULL32:
        return end
    end64 = END64.pack(zip_format.END64_MAGIC, END64.size - 12, _UNIX | 45, 45, 0, 0, count, count, size, start)
    return end64 + zip_format.LOCATOR64.pack(zip_format.LOCATOR64_MAGIC, 0, start + size, 1) + end
