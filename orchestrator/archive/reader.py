"""Streaming one member of a zip file, compressed or inflated."""

from collections.abc import Iterator
from typing import BinaryIO

from isal import igzip_lib, isal_zlib

from orchestrator.archive.format import CHUNK, DESCRIPTOR_FLAG, FULL32, LOCAL, LOCAL_MAGIC, STORED, Entry
from orchestrator.errors import BadWheelError

# Well under CHUNK. Were they equal, data that hardly compresses would leave each output buffer a few bytes short,
# and glibc's malloc would strand a whole buffer behind each such remainder.
_INFLATE_STEP = CHUNK // 4


def packed_chunks(file: BinaryIO, entry: Entry, step: int = CHUNK) -> Iterator[bytes]:
    """The member's bytes as they lie in the archive."""
    file.seek(entry.offset)
    header = file.read(LOCAL.size)
    if len(header) < LOCAL.size:
        raise _damaged(entry, "it is cut short")
    magic, _, flags, method, _, _, crc, packed, size, name_size, extra_size = LOCAL.unpack(header)
    name = file.read(name_size + extra_size)[:name_size]
    sizes_agree = flags & DESCRIPTOR_FLAG or (
        crc == entry.crc and size in (entry.size, FULL32) and packed in (entry.packed_size, FULL32)
    )
    same_name = name == entry.name.encode() or name.decode("cp437") == entry.name
    if magic != LOCAL_MAGIC or method != entry.method or not sizes_agree or not same_name:
        raise _damaged(entry, "its header disagrees with the zip directory")
    left = entry.packed_size
    while left:
        chunk = file.read(min(left, step))
        if not chunk:
            raise _damaged(entry, "it is cut short")
        left -= len(chunk)
        yield chunk


def inflated_chunks(file: BinaryIO, entry: Entry) -> Iterator[bytes]:
    """The member's contents, held against its size and checksum. Memory stays flat."""
    size = crc = 0
    packed = packed_chunks(file, entry, _INFLATE_STEP)
    for chunk in packed if entry.method == STORED else _inflate(packed, entry):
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
                if not (data := next(packed, b"")):
                    raise _damaged(entry, "its compressed data ends early")
                yield inflater.decompress(data, CHUNK)
    except igzip_lib.IsalError as error:  # type: ignore[misc]  # its stub has the wrong type
        raise _damaged(entry, "its compressed data is invalid") from error


def _damaged(entry: Entry, why: str) -> BadWheelError:
    return BadWheelError(entry.archive, f"{entry.name} is damaged: {why}.")
