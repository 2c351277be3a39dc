"""Streaming one member of a zip file, compressed or inflated."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from isal import igzip_lib, isal_zlib

from orchestrator.archive.format import CHUNK, DESCRIPTOR_FLAG, FULL32, LOCAL, LOCAL_MAGIC, STORED, Entry, LocalHeader
from orchestrator.errors import BadWheelError

# Well under CHUNK. Were they equal, data that hardly compresses would leave each output buffer a few bytes short,
# and glibc's malloc would strand a whole buffer behind each such remainder.
_INFLATE_STEP = CHUNK // 4
_READ_AHEAD = 64 << 10


def open_archive(path: Path) -> BinaryIO:
    """Small members are mostly read in the order in which they lie, so one read from disk serves several."""
    return path.open("rb", buffering=_READ_AHEAD)


def packed_chunks(file: BinaryIO, entry: Entry, step: int = CHUNK) -> Iterator[bytes]:
    """The member's bytes as they lie in the archive."""
    file.seek(entry.offset)
    record = file.read(LOCAL.size)
    if len(record) < LOCAL.size:
        raise _damaged(entry, "it is cut short")
    header = LocalHeader._make(LOCAL.unpack(record))
    name = file.read(header.name_size + header.extra_size)[: header.name_size]
    if not _agrees(header, name, entry):
        raise _damaged(entry, "its header disagrees with the zip directory")
    left = entry.packed_size
    while left:
        chunk = file.read(min(left, step))
        if not chunk:
            raise _damaged(entry, "it is cut short")
        left -= len(chunk)
        yield chunk


def _agrees(header: LocalHeader, name: bytes, entry: Entry) -> bool:
    """pip goes by the directory and uv by these headers, so a difference would give each other files."""
    same_name = name == entry.name.encode() or name.decode("cp437") == entry.name
    if header.magic != LOCAL_MAGIC or header.method != entry.method or not same_name:
        return False
    if header.flags & DESCRIPTOR_FLAG:
        return True  # the sizes follow the data
    sizes_agree = header.size in (entry.size, FULL32) and header.packed_size in (entry.packed_size, FULL32)
    return sizes_agree and header.crc == entry.crc


def inflated_chunks(file: BinaryIO, entry: Entry) -> Iterator[bytes]:
    """The member's contents, held against its size and checksum. Memory stays flat."""
    size = crc = 0
    packed = packed_chunks(file, entry, _INFLATE_STEP)
    chunks = packed if entry.method == STORED else _inflate(packed, entry)
    for chunk in chunks:
        size += len(chunk)
        if size > entry.size:
            raise _damaged(entry, "it is larger than the zip directory says")
        crc = isal_zlib.crc32(chunk, crc)
        yield chunk
    if (size, crc) != (entry.size, entry.crc):
        raise _damaged(entry, "its checksum is wrong")


def _inflate(packed: Iterator[bytes], entry: Entry) -> Iterator[bytes]:
    inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
    try:
        while not inflater.eof:
            data = next(packed, b"") if inflater.needs_input else b""
            chunk = inflater.decompress(data, CHUNK)
            if chunk:
                yield chunk
            elif not data and not inflater.eof and inflater.needs_input:
                # It had asked for no input, and then found that what it held was not enough.
                data = next(packed, b"")
                if not data:
                    raise _damaged(entry, "its compressed data ends early")
                yield inflater.decompress(data, CHUNK)
    except igzip_lib.IsalError as error:  # type: ignore[misc]  # its stub has the wrong type
        raise _damaged(entry, "its compressed data is invalid") from error


def _damaged(entry: Entry, why: str) -> BadWheelError:
    return BadWheelError(entry.archive, f"{entry.name} is damaged: {why}.")
