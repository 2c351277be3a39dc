"""Reading and validating a zip file's central directory."""

import struct
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from orchestrator.archive import format as zip_format
from orchestrator.archive.format import CENTRAL, END, END64, FULL32, LOCAL, LOCATOR64, Entry
from orchestrator.errors import BadWheelError

_LIMIT_HINT = "split-build does not read wheels past this limit; make the wheel smaller."


@dataclass(frozen=True)
class Directory:
    entries: list[Entry]
    """The files, in the order in which they lie. Folder entries are left out."""
    oddities: set[str]
    """Features that installers accept and PyPI refuses."""


def read_directory(path: Path) -> Directory:
    oddities: set[str] = set()
    with path.open("rb") as file:
        try:
            count, start, size = _find_directory(path, file, oddities)
            file.seek(start)
            entries = _parse_entries(path, file.read(size), count, oddities)
        except (struct.error, UnicodeDecodeError) as error:
            raise BadWheelError(path, "its zip directory is damaged.") from error
    entries.sort(key=lambda entry: entry.offset)
    for entry, limit in pairwise([*entries, Entry(path, "", 0, 0, 0, 0, 0, start)]):
        if entry.offset + LOCAL.size + entry.packed_size > limit.offset:
            raise BadWheelError(path, f"the data of {entry.name} overlaps what follows it.")
    files = [entry for entry in entries if not entry.name.endswith("/")]
    if sum(entry.size for entry in files) > zip_format.MAX_UNPACKED:
        raise BadWheelError(path, f"it unpacks to more than {zip_format.MAX_UNPACKED >> 30} GiB.", _LIMIT_HINT)
    _check_names(path, files)
    return Directory(files, oddities)


def _find_directory(path: Path, file: BinaryIO, oddities: set[str]) -> tuple[int, int, int]:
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
    return count, start, size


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
        fields = CENTRAL.unpack_from(table, at)
        magic, _, _, flags, method, _, _, crc, packed, size, name_size, extra_size, comment_size = fields[:13]
        attributes, offset = fields[15:]
        if magic != zip_format.CENTRAL_MAGIC:
            raise struct.error
        extra_at = at + CENTRAL.size + name_size
        name = table[at + CENTRAL.size : extra_at].decode("utf-8" if flags & zip_format.UTF8_FLAG else "cp437")
        if FULL32 in (size, packed, offset):
            size, packed, offset = _widen(table[extra_at : extra_at + extra_size], [size, packed, offset])
        if flags & zip_format.ENCRYPTED_FLAG or method not in (zip_format.STORED, zip_format.DEFLATED):
            problem = f"{name} is encrypted, or compressed by a method other than deflate."
            raise BadWheelError(path, problem, "Pack the wheel again with `wheel pack`.")
        if flags & zip_format.DESCRIPTOR_FLAG:
            oddities.add("data descriptors")
        if comment_size:
            oddities.add("member comments")
        entries.append(Entry(path, name, attributes >> 16, method, crc, packed, size, offset))
        at = extra_at + extra_size + comment_size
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
        if ".." in parts or not parts[0] or "\\" in name or name[1:2] == ":":
            raise BadWheelError(path, f"the member {name!r} leads outside the wheel.", "Do not install it.")
        if "" in parts or "." in parts or "\0" in name:
            raise BadWheelError(path, f"the member name {name!r} is not a plain path.")
        if len(parts) > zip_format.MAX_DEPTH:
            problem = f"a member is nested more than {zip_format.MAX_DEPTH} folders deep."
            raise BadWheelError(path, problem, _LIMIT_HINT)
        if name in names:
            raise BadWheelError(path, f"it holds {name} twice (a duplicate name).")
        names.add(name)
        while (name := name.rpartition("/")[0]) and name not in folders:
            folders.add(name)
    if clash := names & folders:
        raise BadWheelError(path, f"it holds {min(clash)} as a file and as a folder.")
