"""Reading 64-bit ELF files, and changing an object's symbols."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from . import LeftAloneError

MAGIC = b"\x7fELF"
OBJECT, SHARED = 1, 3
LOCAL, GLOBAL, WEAK, UNIQUE = 0, 1, 2, 10
FUNCTION = 2
DEFAULT, HIDDEN = 0, 2
UNDEFINED, ABSOLUTE, COMMON = 0, -0xFFF1, -0xFFF2
"""In place of a section's number. They are negative here, because an object may have that many sections."""
LOADED = 2
_SYMTAB, _RELA, _DYNAMIC, _DYNSYM, _GROUP, _SYMTAB_SHNDX, _VERDEF = 2, 4, 6, 11, 17, 18, 0x6FFFFFFD
_FIRST_RESERVED, _ELSEWHERE = 0xFF00, 0xFFFF
_NEEDED, _SONAME = 1, 14
_SECTION = struct.Struct("<2I4Q2I2Q")
_SYMBOL = struct.Struct("<I2BH2Q")
_RELOCATION = struct.Struct("<Q2Iq")


class Section(NamedTuple):
    name_at: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Symbol(NamedTuple):
    name: str
    binding: int
    kind: int
    visibility: int
    """Its upper bits are the processor's own."""
    section: int
    value: int
    size: int


class Relocation(NamedTuple):
    """A place that the linker or the loader fills in with a symbol's address."""

    section: int
    offset: int
    kind: int
    symbol: int
    addend: int


class Elf:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(MAGIC + b"\2\1"):
            raise LeftAloneError("it is not for a 64-bit little-endian processor")
        self._data = data
        self.kind, self.machine, self._table_at, count, names = struct.unpack_from("<16x2H20xQ12x2H", data)
        # Numbers that the header has no room for are in the first section's.
        first = Section._make(_SECTION.unpack_from(data, self._table_at))
        table = data[self._table_at : self._table_at + (count or first.size) * _SECTION.size]
        self.sections = list(map(Section._make, _SECTION.iter_unpack(table)))
        names = self._text(first.link if names == _ELSEWHERE else names)
        self.section_names = [_name_at(names, section.name_at) for section in self.sections]
        self._table = self._first(_SYMTAB if self.kind == OBJECT else _DYNSYM)
        self.emptied: set[int] = set()
        """The sections that `to_bytes` leaves empty."""

    def _first(self, kind: int) -> int:
        return next((number for number, section in enumerate(self.sections) if section.kind == kind), 0)

    def _contents(self, number: int) -> bytes:
        section = self.sections[number]
        return self._data[section.offset : section.offset + section.size] if number else b""

    def _text(self, number: int) -> str:
        return self._contents(number).decode("latin-1")

    @cached_property
    def symbols(self) -> list[Symbol]:
        """An object's symbols, or a library's dynamic ones. `to_bytes` writes this list as it then is."""
        names = self._text(self.sections[self._table].link)
        large_numbers = memoryview(self._contents(self._first(_SYMTAB_SHNDX))).cast("I")
        symbols = []
        for index, row in enumerate(_SYMBOL.iter_unpack(self._contents(self._table))):
            name_at, info, visibility, section, value, size = row
            if section >= _FIRST_RESERVED:
                section = large_numbers[index] if section == _ELSEWHERE else -section
            symbols.append(Symbol(_name_at(names, name_at), info >> 4, info & 15, visibility, section, value, size))
        return symbols

    def relocations(self) -> Iterator[Relocation]:
        """Yield those that act when it runs, and so none of its debug information."""
        for number, section in enumerate(self.sections):
            target = self.sections[section.info] if self.kind == OBJECT and section.kind == _RELA else section
            if section.kind == _RELA and target.flags & LOADED:
                for row in _RELOCATION.iter_unpack(self._contents(number)):
                    yield Relocation(section.info, *row)

    @cached_property
    def groups(self) -> dict[int, str]:
        """The name of the group of each section that is in one. A linker keeps one group of each name."""
        groups = {}
        for number, section in enumerate(self.sections):
            if section.kind == _GROUP:
                _, *members = memoryview(self._contents(number)).cast("I")
                groups.update(dict.fromkeys(members, self.symbols[section.info].name))
        return groups

    def _dynamic_texts(self, tag: int) -> list[str]:
        dynamic = self._first(_DYNAMIC)
        names = self._text(self.sections[dynamic].link)
        return [
            _name_at(names, value) for kind, value in struct.iter_unpack("<qQ", self._contents(dynamic)) if kind == tag
        ]

    @property
    def needs(self) -> list[str]:
        return self._dynamic_texts(_NEEDED)

    @property
    def soname(self) -> str:
        return "".join(self._dynamic_texts(_SONAME))

    @property
    def versions(self) -> list[str]:
        """The symbol versions that it defines. The first definition only names the file."""
        number = self._first(_VERDEF)
        table, names = self._contents(number), self._text(self.sections[number].link)
        versions, start = [], 0
        for _ in range(self.sections[number].info if number else 0):
            name_at, to_next = struct.unpack_from("<12x2I", table, start)
            versions.append(_name_at(names, struct.unpack_from("<I", table, start + name_at)[0]))
            start += to_next
        return versions[1:]

    def to_bytes(self) -> bytes:
        """Return the object with new tables of symbols and names appended, and the old ones unused."""
        names_number = self.sections[self._table].link
        names, rows, large_numbers = bytearray(self._contents(names_number)), bytearray(), bytearray()
        for name, binding, kind, visibility, home, value, size in self.symbols:
            is_large = home >= _FIRST_RESERVED
            short = _ELSEWHERE if is_large else abs(home)
            rows += _SYMBOL.pack(len(names) if name else 0, binding << 4 | kind, visibility, short, value, size)
            large_numbers += struct.pack("<I", home if is_large else 0)
            names += name.encode("latin-1") + b"\0"
        new = {self._table: rows, names_number: names, self._first(_SYMTAB_SHNDX): large_numbers}
        data = bytearray(self._data)
        for number, section in enumerate(self.sections):
            if number and number in new:
                data += bytes(-len(data) % 8)
                section = section._replace(offset=len(data), size=len(new[number]))
                data += new[number]
            elif (section.info if section.kind == _RELA else number) in self.emptied:
                section = section._replace(size=0)
            _SECTION.pack_into(data, self._table_at + number * _SECTION.size, *section)
        return bytes(data)


def _name_at(names: str, start: int) -> str:
    return names[start : names.find("\0", start)]
