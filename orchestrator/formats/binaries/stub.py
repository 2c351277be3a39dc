"""Writing a tiny ELF library that has no code, and only needs other libraries.

A loader that opens it opens those too. Symbol lookup, dlsym and RTLD_GLOBAL all reach through to them.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.formats.binaries.elf_file import SectionFlag, SectionKind, SegmentKind, Tag
from orchestrator.formats.binaries.model import ElfTables

# The largest page of any Linux system, so that the file can be mapped on all.
_PAGE = 1 << 16
_SHARED_OBJECT = 3
_READ_WRITE = 6
_WRITABLE = SectionFlag.LOADED | SectionFlag.WRITABLE
_ABSOLUTE_SECTION = 0xFFF1
_LOCAL_BINDING = 0
# The numbers of our sections. The first three are empty: a linker only asks which kind a symbol lies in.
_CODE, _DATA, _THREAD_DATA, _STRINGS, _SYMBOLS = 1, 2, 3, 4, 5
_SECTION_OF_TYPE = {2: _CODE, 10: _CODE, 6: _THREAD_DATA}
_SEGMENTS = 3


@dataclass(frozen=True, kw_only=True)
class Stub:
    model: ElfTables
    """A library for the same processor, whose header is copied."""
    needs: Sequence[str]
    soname: str | None = None
    search: Sequence[str] = ()
    search_inherited: bool = False
    """Whether `search` is an RPATH, which also serves what its needs need, and not a RUNPATH."""
    versions: Mapping[int, str] = field(default_factory=dict)
    """The symbol versions that it defines. glibc looks for a version in the file that was asked for by name."""
    linkable: bool = False
    """Whether a linker sees the model's symbols in it. A loader never does."""
    musl: bool = False

    def to_bytes(self) -> bytes:
        return _Writer(self).write()


class _StubSection(NamedTuple):
    name: str
    kind: int
    data: bytes = b""
    flags: int = SectionFlag.LOADED
    link: int = 0
    info: int = 0
    entry_size: int = 0

    @property
    def alignment(self) -> int:
        """A program that copies a variable aligns it no more than the variable's (empty) section is aligned."""
        return 8 if self.data else 64


class _Writer:
    def __init__(self, stub: Stub) -> None:
        self.stub = stub
        header = stub.model.header
        self.wide = header[4] == 2
        self.order = "<" if header[5] == 1 else ">"
        self.word = "Q" if self.wide else "I"
        self.symbol_size = 24 if self.wide else 16
        self.segment_size = 56 if self.wide else 32
        # The model's symbols keep their offsets into its names.
        self.strings = bytearray(stub.model.strings.encode("latin-1") if stub.linkable else b"\0")

    def write(self) -> bytes:
        symbols, symbol_versions = self._symbols()
        named_tags = self._named_tags()
        tables = [
            _StubSection(".dynsym", SectionKind.DYNSYM, symbols, link=_STRINGS, info=1, entry_size=self.symbol_size),
            _StubSection(".hash", SectionKind.HASH, self._empty_hash_table(), link=_SYMBOLS, entry_size=4),
        ]
        if self.stub.versions:
            count = len(self.stub.versions) + 1
            tables.append(
                _StubSection(".gnu.version", SectionKind.VERSYM, symbol_versions, link=_SYMBOLS, entry_size=2)
            )
            tables.append(
                _StubSection(".gnu.version_d", SectionKind.VERDEF, self._versions(), link=_STRINGS, info=count)
            )
        sections = [
            _StubSection(".text", SectionKind.PROGBITS, flags=SectionFlag.LOADED | SectionFlag.EXECUTABLE),
            _StubSection(".data", SectionKind.PROGBITS, flags=_WRITABLE),
            _StubSection(".tdata", SectionKind.PROGBITS, flags=_WRITABLE | SectionFlag.PER_THREAD),
            _StubSection(".dynstr", SectionKind.STRTAB, bytes(self.strings)),
            *tables,
        ]
        tags = self._pack_tags([*named_tags, *self._table_tags(sections)])
        tag_size = 2 * struct.calcsize(self.word)
        sections.append(_StubSection(".dynamic", SectionKind.DYNAMIC, tags, _WRITABLE, _STRINGS, 0, tag_size))
        return self._file(sections)

    def _pack(self, shape: str, *values: int) -> bytes:
        """`W` in the shape is a word: as wide as an address."""
        return struct.pack(self.order + shape.replace("W", self.word), *values)

    def _string(self, text: str) -> int:
        offset = len(self.strings)
        self.strings += text.encode() + b"\0"
        return offset

    def _symbols(self) -> tuple[bytes, bytes]:
        """Return the symbol table and the version of each symbol. Both start with an entry for no symbol."""
        model, size = self.stub.model, self.symbol_size
        info_at, section_at = (4, 6) if self.wide else (12, 14)
        # Only a symbol's section number changes, so the fields before and after it are copied as they are.
        shape = struct.Struct(f"{self.order}{section_at}sH{size - section_at - 2}s")
        table, versions = [bytes(size)], [0]
        symbols = shape.iter_unpack(model.symbols if self.stub.linkable else b"")
        for (before, section, after), version in zip(symbols, model.symbol_versions, strict=False):
            binding, kind = divmod(before[info_at], 16)
            if section and binding != _LOCAL_BINDING:
                if section != _ABSOLUTE_SECTION:
                    section = _SECTION_OF_TYPE.get(kind, _DATA)
                table.append(shape.pack(before, section, after))
                versions.append(version)
        return b"".join(table), self._pack(f"{len(versions)}H", *versions)

    def _empty_hash_table(self) -> bytes:
        """A loader finds symbols only through this table, so it passes on to the real library. Linkers ignore it."""
        # With no bucket, glibc skips the file. Before 2.30 it would otherwise give up on a versioned symbol that
        # is not in the file that defines its version. musl divides by the number of buckets.
        buckets = 1 if self.stub.musl else 0
        return self._pack("2I", buckets, 1) + bytes(24)

    def _versions(self) -> bytes:
        """Return the version definitions. The first names the file itself."""
        names = {1: self.stub.soname or "", **self.stub.versions}
        records = b""
        for position, (index, name) in enumerate(names.items(), 1):
            is_base = index == 1
            to_next = 0 if position == len(names) else 28
            records += self._pack("4H5I", 1, is_base, index, 1, _elf_hash(name), 20, to_next, self._string(name), 0)
        return records

    def _named_tags(self) -> list[tuple[int, int]]:
        stub = self.stub
        tags: list[tuple[int, int]] = [(Tag.NEEDED, self._string(name)) for name in stub.needs]
        if stub.soname:
            tags.append((Tag.SONAME, self._string(stub.soname)))
        if stub.search:
            kind = Tag.RPATH if stub.search_inherited else Tag.RUNPATH
            tags.append((kind, self._string(":".join(stub.search))))
        return tags

    def _table_tags(self, sections: list[_StubSection]) -> list[tuple[int, int]]:
        """The file is mapped from its first byte, so a table's address is its offset."""
        address = {section.kind: offset for section, offset in zip(sections, self._offsets(sections), strict=True)}
        tags: list[tuple[int, int]] = [
            (Tag.HASH, address[SectionKind.HASH]),
            (Tag.STRTAB, address[SectionKind.STRTAB]),
            (Tag.STRSZ, len(self.strings)),
            (Tag.SYMTAB, address[SectionKind.DYNSYM]),
            (Tag.SYMENT, self.symbol_size),
        ]
        if self.stub.versions:
            tags.append((Tag.VERSYM, address[SectionKind.VERSYM]))
            tags.append((Tag.VERDEF, address[SectionKind.VERDEF]))
            tags.append((Tag.VERDEFNUM, len(self.stub.versions) + 1))
        return tags

    def _pack_tags(self, tags: list[tuple[int, int]]) -> bytes:
        return b"".join(self._pack("WW", tag, value) for tag, value in [*tags, (0, 0)])

    def _offsets(self, sections: list[_StubSection]) -> list[int]:
        offsets = []
        end = len(self.stub.model.header) + _SEGMENTS * self.segment_size
        for section in sections:
            offsets.append(end + -end % section.alignment)
            end = offsets[-1] + len(section.data)
        return offsets

    def _file(self, loaded: list[_StubSection]) -> bytes:
        names = "".join(f"\0{section.name}" for section in loaded) + "\0.shstrtab\0"
        sections = [*loaded, _StubSection(".shstrtab", SectionKind.STRTAB, names.encode(), flags=0)]
        offsets = self._offsets(sections)
        body = bytearray()
        headers = [self._pack("2I4W2I2W", *[0] * 10)]
        for section, offset in zip(sections, offsets, strict=True):
            body += bytes(offset - len(body)) + section.data
            # strip and objcopy lay the file out again by these addresses, so even an empty section needs its own.
            address = offset if section.flags else 0
            size = len(section.data)
            place = (address, offset, size, section.link, section.info, section.alignment, section.entry_size)
            headers.append(
                self._pack("2I4W2I2W", names.index(f"{section.name}\0"), section.kind, section.flags, *place)
            )
        body += bytes(-len(body) % 8)
        dynamic_at, dynamic_size = offsets[-2], len(loaded[-1].data)
        start = self._header(sections_at=len(body), sections=len(headers))
        start += self._segment(SegmentKind.LOAD, 0, dynamic_at + dynamic_size, _PAGE)
        start += self._segment(SegmentKind.DYNAMIC, dynamic_at, dynamic_size, 8)
        # Without this segment a library asks for an executable stack.
        start += self._segment(SegmentKind.GNU_STACK, 0, 0, 16)
        return start + body[len(start) :] + b"".join(headers)

    def _header(self, sections_at: int, sections: int) -> bytes:
        model = self.stub.model.header
        identity, machine_and_version, abi_flags = model[:16], model[18:24], model[-16:-12]
        section_size = 64 if self.wide else 40
        start = identity + self._pack("H", _SHARED_OBJECT) + machine_and_version
        places = self._pack("3W", 0, len(model), sections_at)
        sizes = self._pack("6H", len(model), self.segment_size, _SEGMENTS, section_size, sections, sections - 1)
        return start + places + abi_flags + sizes

    def _segment(self, kind: int, offset: int, size: int, alignment: int) -> bytes:
        if self.wide:
            return self._pack("2I6Q", kind, _READ_WRITE, offset, offset, offset, size, size, alignment)
        return self._pack("8I", kind, offset, offset, offset, size, size, _READ_WRITE, alignment)


def _elf_hash(name: str) -> int:
    """The System V ABI's hash function. glibc compares a version's hash before its name."""
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        high = value & 0xF0000000
        value = (value ^ high >> 24) & 0x0FFFFFFF
    return value
