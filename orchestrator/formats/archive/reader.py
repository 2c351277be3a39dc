"""Reading a zip file: its central directory, and each member, compressed or inflated."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from isal import igzip_lib, isal_zlib

from orchestrator.base.errors import BadWheelError
from orchestrator.formats.archive import format as zip_format
from orchestrator.formats.archive.format import (
    CENTRAL,
    CHUNK,
    DESCRIPTOR_FLAG,
    END,
    END64,
    FULL32,
    LOCAL,
    LOCAL_MAGIC,
    LOCATOR64,
    STORED,
    CentralHeader,
    Entry,
    LocalHeader,
)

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


# Reading and validating a zip file's central directory.

_LIMIT_HINT = "split-build does not read wheels past this limit; make the wheel smaller."


@dataclass(frozen=True)
class Directory:
    entries: list[Entry]
    """The files, in the order in which they lie. Folder entries are left out."""
    oddities: set[str]
    """Features that installers accept and PyPI refuses."""


class _Location(NamedTuple):
    """Where the directory lies, and how many records it has."""

    members: int
    start: int
    size: int


def read_directory(path: Path) -> Directory:
    """List an archive's files. Raise BadWheelError if it is damaged, unsafe to unpack, or past our limits."""
    oddities: set[str] = set()
    with path.open("rb") as file:
        try:
            location = _find_directory(path, file, oddities)
            file.seek(location.start)
            entries = _parse_entries(path, file.read(location.size), location.members, oddities)
        except (struct.error, UnicodeDecodeError) as error:
            raise BadWheelError(path, "its zip directory is damaged.") from error
    entries.sort(key=lambda entry: entry.offset)
    # Members that share their data are how a small archive unpacks to a huge one.
    limits = [*(entry.offset for entry in entries[1:]), location.start]
    for entry, limit in zip(entries, limits, strict=False):
        if entry.offset + LOCAL.size + entry.packed_size > limit:
            raise BadWheelError(path, f"the data of {entry.name} overlaps what follows it.")
    files = [entry for entry in entries if not entry.name.endswith("/")]
    if sum(entry.size for entry in files) > zip_format.MAX_UNPACKED:
        raise BadWheelError(path, f"it unpacks to more than {zip_format.MAX_UNPACKED >> 30} GiB.", _LIMIT_HINT)
    _check_names(path, files)
    return Directory(files, oddities)


def _find_directory(path: Path, file: BinaryIO, oddities: set[str]) -> _Location:
    # The end record is last but for a comment of up to 64 KiB.
    length = file.seek(0, 2)
    tail_start = file.seek(max(0, length - END.size - zip_format.FULL16))
    tail = file.read()
    at = tail.rfind(zip_format.END_MAGIC, 0, max(0, len(tail) - END.size + 4))
    if at < 0:
        file.seek(0)
        raise BadWheelError(path, _what_it_is(file.read(512)))
    *_, count, size, start, comment_size = END.unpack_from(tail, at)
    if at + END.size + comment_size < len(tail):
        oddities.add("bytes after the end of the archive")
    end = tail_start + at
    # A large archive has a ZIP64 end record too, and a locator for it just before the plain one.
    if end >= LOCATOR64.size:
        file.seek(end - LOCATOR64.size)
        magic, _, end64, _ = LOCATOR64.unpack(file.read(LOCATOR64.size))
        if magic == zip_format.LOCATOR64_MAGIC:
            end = file.seek(min(end64, length))
            *_, count, size, start = END64.unpack(file.read(END64.size))
    if count > zip_format.MAX_MEMBERS:
        raise BadWheelError(path, f"it has more than {zip_format.MAX_MEMBERS:,} members.", _LIMIT_HINT)
    if size > zip_format.MAX_DIRECTORY:
        limit = zip_format.MAX_DIRECTORY >> 20
        raise BadWheelError(path, f"its zip directory is larger than {limit} MiB.", _LIMIT_HINT)
    if start + size != end:
        raise BadWheelError(path, "its zip directory is not where the archive says; bytes were added or lost.")
    return _Location(count, start, size)


def _what_it_is(head: bytes) -> str:
    if not head:
        return "the file is empty."
    if head.startswith(b"PK"):
        return "the file is cut short: it has no zip directory."
    if b"<html" in head.lower() or b"<!doctype" in head.lower():
        return "this is a saved web page, not a wheel."
    return "this is not a zip archive."


def _parse_entries(path: Path, table: bytes, count: int, oddities: set[str]) -> list[Entry]:
    entries = []
    at = 0
    for _ in range(count):
        header = CentralHeader._make(CENTRAL.unpack_from(table, at))
        if header.magic != zip_format.CENTRAL_MAGIC:
            raise struct.error
        name_at = at + CENTRAL.size
        extra_at = name_at + header.name_size
        at = extra_at + header.extra_size + header.comment_size
        spelling = table[name_at:extra_at]
        # The two encodings agree on ASCII, and UTF-8 decodes several times as fast.
        name = spelling.decode("utf-8" if header.flags & zip_format.UTF8_FLAG or spelling.isascii() else "cp437")
        size, packed_size, offset = header.size, header.packed_size, header.offset
        if FULL32 in (size, packed_size, offset):
            extra = table[extra_at : extra_at + header.extra_size]
            size, packed_size, offset = _widen(extra, [size, packed_size, offset])
        if header.flags & zip_format.ENCRYPTED_FLAG or header.method not in (zip_format.STORED, zip_format.DEFLATED):
            problem = f"{name} is encrypted, or compressed by a method other than deflate."
            raise BadWheelError(path, problem, "Pack the wheel again with `wheel pack`.")
        if header.flags & zip_format.DESCRIPTOR_FLAG:
            oddities.add("data descriptors")
        if header.comment_size:
            oddities.add("member comments")
        mode = header.external_attributes >> 16
        entries.append(Entry(path, name, mode, header.method, header.crc, packed_size, size, offset))
    if at != len(table):
        raise struct.error
    return entries


def _widen(extra: bytes, values: list[int]) -> list[int]:
    """Replace each saturated value with the next one from the ZIP64 field."""
    at = 0
    while True:
        kind, size = struct.unpack_from("<2H", extra, at)
        if kind == zip_format.ZIP64_FIELD:
            wide = list(struct.unpack_from(f"<{values.count(FULL32)}Q", extra[at + 4 : at + 4 + size]))
            return [wide.pop(0) if value == FULL32 else value for value in values]
        at += 4 + size


def _check_names(path: Path, files: list[Entry]) -> None:
    names: set[str] = set()
    folders: set[str] = set()
    for entry in files:
        name = entry.name
        parts = name.split("/")
        is_absolute = name.startswith("/") or name[1:2] == ":"
        # On Windows a backslash separates folders too.
        if is_absolute or ".." in parts or "\\" in name:
            raise BadWheelError(path, f"the member {name!r} leads outside the wheel.", "Do not install it.")
        if "" in parts or "." in parts or "\0" in name:
            raise BadWheelError(path, f"the member name {name!r} is not a plain path.")
        if name.count("/") > zip_format.MAX_DEPTH:
            problem = f"a member is nested more than {zip_format.MAX_DEPTH} folders deep."
            raise BadWheelError(path, problem, _LIMIT_HINT)
        if name in names:
            raise BadWheelError(path, f"it holds {name} twice (a duplicate name).")
        names.add(name)
        folder = name.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    clash = names & folders
    if clash:
        raise BadWheelError(path, f"it holds {min(clash)} as a file and as a folder.")
