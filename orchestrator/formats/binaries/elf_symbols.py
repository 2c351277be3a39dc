"""The dynamic symbols of an ELF file, and their versions.

Tables are unpacked a column at a time. An object for each symbol takes seconds on a library of torch's size.
"""

import struct
import sys
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import compress, count
from operator import mul, not_
from typing import NamedTuple

from orchestrator.formats.binaries.elf_file import ElfFile, Section, SectionKind, Tag
from orchestrator.formats.binaries.model import Import, VersionNeed
from orchestrator.formats.binaries.window import string_at

_LOCAL, _WEAK = 0, 2
_IS_NOT_LOCAL = bytes(info >> 4 != _LOCAL for info in range(256))
"""Translates a symbol's info byte, whose upper half is its binding, to 1 or 0."""
_FIRST_VERSION = 2
"""The indexes 0 and 1 mean that a symbol has no version."""
_HIDDEN_VERSION = 0x8000
_WEAK_VERSION = 2
_HOST_ORDER = "<" if sys.byteorder == "little" else ">"
# The libraries of a wheel mostly import the same symbols, so they share one object for each.
_shared_import = lru_cache(maxsize=1 << 15)(Import)


class _Row(NamedTuple):
    """Where the fields that we read lie in a symbol's entry, in bytes. Its name comes first."""

    size: int
    info: int
    section: int


_WIDE_ROW = _Row(size=24, info=4, section=6)
_NARROW_ROW = _Row(size=16, info=12, section=14)


class SymbolTable:
    """Holds no open file, so that exports can be listed later, and only if they are needed."""

    def __init__(self, file: ElfFile, sections: Iterable[Section]) -> None:
        self._order = file.encoding.order
        self._row = _WIDE_ROW if file.encoding.is_wide else _NARROW_ROW
        total = _symbol_count(file, sections)
        self.strings = file.read(file.tags[Tag.STRTAB], file.tags[Tag.STRSZ]).decode("latin-1")
        self.entries = file.read(file.tags[Tag.SYMTAB], total * self._row.size)
        self.versions = file.unpack(f"{total}H", file.tags[Tag.VERSYM]) if Tag.VERSYM in file.tags else (0,) * total
        self.defined_versions: dict[int, str] = {}
        self.required_versions: list[VersionNeed] = []
        self._needed_versions: dict[int, VersionNeed] = {}
        self._read_version_definitions(file)
        self._read_version_needs(file)

    def imports(self) -> Iterator[Import]:
        names, infos, sections = self._columns()
        # A symbol that lies in no section is defined elsewhere.
        for index in compress(count(), map(not_, sections)):
            if not names[index]:
                continue
            name = string_at(self.strings, names[index])
            is_weak = infos[index] >> 4 == _WEAK
            needed = self._needed_versions.get(self.versions[index] & ~_HIDDEN_VERSION)
            if needed:
                yield _shared_import(name, needed.library, needed.version, is_weak)
            else:
                yield _shared_import(name, None, None, is_weak)

    def exports_any(self, prefixes: tuple[str, ...]) -> bool:
        """Whether the name of an export starts with one of `prefixes`."""
        # Searching the string table first spares going through the symbols of nearly every library.
        if not any(prefix in self.strings for prefix in prefixes):
            return False
        return any(self.strings.startswith(prefixes, offset) for offset in self._exported()[0])

    def exports(self) -> Iterable[str]:
        """Return the names as `Binary.exports` spells them."""
        offsets, versions = self._exported()
        # This runs after the file has been accepted, so a name outside the table must come out empty, not raise.
        strings = self.strings[: self.strings.rfind("\0") + 1]
        names = [strings[offset : strings.find("\0", offset)] for offset in offsets]
        if not strings.isascii():
            names = [name.encode("latin-1").decode(errors="replace") for name in names]
        if not self.defined_versions:
            return filter(None, names)
        return self._with_versions(names, versions)

    def _exported(self) -> tuple[Iterator[int], Iterator[int]]:
        """Return the name offset and the version of each symbol that this file defines for others."""
        names, infos, sections = self._columns()
        is_exported = list(map(mul, sections, infos.translate(_IS_NOT_LOCAL)))
        return compress(names, is_exported), compress(self.versions, is_exported)

    def _with_versions(self, names: list[str], versions: Iterable[int]) -> Iterator[str]:
        for name, index in compress(zip(names, versions, strict=True), names):
            version = self.defined_versions.get(index & ~_HIDDEN_VERSION)
            if version is None:
                yield name
                continue
            yield f"{name}@{version}"
            # A user that asks for no version gets the default one, or the library's very first.
            if not index & _HIDDEN_VERSION or index == _HIDDEN_VERSION | _FIRST_VERSION:
                yield f"{name}@"

    def imported_name(self, index: int) -> str | None:
        """Return the name of the symbol at `index`, or None if this file defines it."""
        start = index * self._row.size
        (offset,) = struct.unpack_from(f"{self._order}I", self.entries, start)
        (section,) = struct.unpack_from(f"{self._order}H", self.entries, start + self._row.section)
        return string_at(self.strings, offset) if offset and not section else None

    def meanings(self) -> Iterator[bytes]:
        """Yield what the table says, without the offsets of names and the numbers of sections, which edits change."""
        row = self._row
        needed = {index: need.version for index, need in self._needed_versions.items()}
        yield repr(sorted((self.defined_versions | needed).items())).encode()
        names, _, sections = self._columns()
        for name, section, start in zip(names, sections, count(0, row.size)):
            yield f"{string_at(self.strings, name)}\0{bool(section)}".encode()
            yield (
                self.entries[start + 4 : start + row.section] + self.entries[start + row.section + 2 : start + row.size]
            )

    def _columns(self) -> tuple["array[int]", bytes, "array[int]"]:
        """Return each symbol's name offset, its info byte and its section."""
        row = self._row
        names = array("I", self.entries)[:: row.size // 4]
        sections = array("H", self.entries)[row.section // 2 :: row.size // 2]
        if self._order != _HOST_ORDER:
            names.byteswap()
            sections.byteswap()
        return names, self.entries[row.info :: row.size], sections

    def _read_version_definitions(self, file: ElfFile) -> None:
        for address, (index, name_at, _) in _linked_records(file, "4xH6x2I", file.tags.get(Tag.VERDEF)):
            if index >= _FIRST_VERSION:
                (name,) = file.unpack("I", address + name_at)
                self.defined_versions[index] = string_at(self.strings, name)

    def _read_version_needs(self, file: ElfFile) -> None:
        for address, (library, first, _) in _linked_records(file, "4x3I", file.tags.get(Tag.VERNEED)):
            for _, (flags, index, name, _) in _linked_records(file, "4x2H2I", address + first):
                needed = VersionNeed(string_at(self.strings, library), string_at(self.strings, name))
                self._needed_versions[index] = needed
                if not flags & _WEAK_VERSION:
                    self.required_versions.append(needed)


def _linked_records(file: ElfFile, fields: str, address: int | None) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Yield the address and fields of records whose last field is the distance to the next."""
    while address is not None:
        record = file.unpack(fields, address)
        yield address, record
        address = address + record[-1] if record[-1] else None


def _symbol_count(file: ElfFile, sections: Iterable[Section]) -> int:
    """No entry of the dynamic section says how long the symbol table is."""
    if Tag.HASH in file.tags and Tag.GNU_HASH not in file.tags:
        # A loader finds symbols through a hash table. A forwarder's is empty: its symbols are for linkers alone.
        _, hashed = file.unpack("2I", file.tags[Tag.HASH])
        if hashed == 1:
            return 1
    for section in sections:
        if section.kind == SectionKind.DYNSYM and section.entry_size:
            return section.size // section.entry_size
    # Section headers are optional. Without them only the hash tables tell.
    if Tag.HASH in file.tags:
        _, hashed = file.unpack("2I", file.tags[Tag.HASH])
        return hashed
    return _count_by_gnu_hash(file)


def _count_by_gnu_hash(file: ElfFile) -> int:
    """Follow the chain of the last bucket to its end, which an odd number marks."""
    table = file.tags[Tag.GNU_HASH]
    buckets, first_hashed, filter_words, _ = file.unpack("4I", table)
    buckets_at = table + 16 + filter_words * (8 if file.encoding.is_wide else 4)
    chains_at = buckets_at + 4 * buckets
    last = max(file.unpack(f"{buckets}I", buckets_at), default=0)
    if last < first_hashed:
        return first_hashed
    while not file.unpack("I", chains_at + 4 * (last - first_hashed))[0] & 1:
        last += 1
    return last + 1
