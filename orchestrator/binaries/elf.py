"""Reading ELF files as the loader does: through the program headers.

Tables are unpacked in bulk. pyelftools' per-symbol objects take seconds on a library of torch's size.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.binaries.model import MODULE_ENTRY_POINTS, Binary, DamagedBinaryError, ElfTables, Import, Need
from orchestrator.binaries.window import Window, string_at

_ARCHS = {
    3: "i686",
    21: "ppc64le",
    22: "s390x",
    40: "armv7l",
    62: "x86_64",
    183: "aarch64",
    243: "riscv64",
    258: "loongarch64",
}
_EXECUTABLE, _SHARED = 2, 3
_LOAD, _DYNAMIC, _INTERPRETER = 1, 2, 3
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _SONAME, _RPATH, _RUNPATH = 1, 4, 5, 6, 10, 14, 15, 29
_GNU_HASH, _VERSYM, _FLAGS_1, _VERDEF, _VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFB, 0x6FFFFFFC, 0x6FFFFFFE
_PIE_FLAG = 0x08000000
_DYNSYM_SECTION = 11
_LOCAL, _WEAK = 0, 2
_HIDDEN_VERSION, _WEAK_VERSION, _FIRST_VERSION = 0x8000, 2, 2


class _Header(NamedTuple):
    kind: int
    machine: int
    segments_at: int
    sections_at: int
    segment_size: int
    segments: int
    section_size: int
    sections: int


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int
    alignment: int


def read(path: Path, holes: Sequence[range] = ()) -> Binary | None:
    with path.open("rb") as file:
        window = Window(file, holes=holes)
        width, byte_order = window.read(4, 2)
        if not {width, byte_order} <= {1, 2}:
            raise DamagedBinaryError("its header is invalid")
        order, wide = "<" if byte_order == 1 else ">", width == 2
        layout = struct.Struct(order + ("16x2H12x2Q6x4H" if wide else "16x2H8x2I6x4H"))
        header = _Header(*layout.unpack(window.read(0, layout.size)))
        if header.machine not in _ARCHS or header.kind not in (_EXECUTABLE, _SHARED):
            return None
        return _Reader(window, header, order, wide).binary(_ARCHS[header.machine], header.kind == _EXECUTABLE)


class _Reader:
    def __init__(self, window: Window, header: _Header, order: str, wide: bool) -> None:
        self.window, self.order, self.wide = window, order, wide
        table = window.read(header.segments_at, header.segment_size * header.segments)
        layout = order + ("I4x2Q8xQ8xQ" if wide else "3I4xI8xI")
        self.segments = list(map(_Segment._make, struct.iter_unpack(layout, table)))
        self.loads = [segment for segment in self.segments if segment.kind == _LOAD]
        if not self.loads:
            raise DamagedBinaryError("it has no loadable segment")
        for segment in self.loads:
            window.require(segment.offset, segment.size)
        self.sections = window.read(header.sections_at, header.section_size * header.sections)
        self.dynamic = list(self._dynamic_entries())
        self.tags = dict(self.dynamic)

    def binary(self, arch: str, fixed_address: bool) -> Binary | None:
        if not self.dynamic:
            if fixed_address:
                return Binary(format="elf", arch=arch, executable=True)
            if any(segment.kind == _DYNAMIC and segment.size for segment in self.segments):
                raise DamagedBinaryError("its dynamic section is empty")
            return None  # debug information, split from its library
        strings = self._at(self.tags[_STRTAB], self.tags[_STRSZ]).decode("latin-1")
        count = self._symbol_count()
        # Only the name, the binding and the section are unpacked.
        layout = struct.Struct(self.order + ("IBxH16x" if self.wide else "I8xBxH"))
        symbols = self._at(self.tags[_SYMTAB], count * layout.size)
        indexes = self._at(self.tags[_VERSYM], 2 * count) if _VERSYM in self.tags else bytes(2 * count)
        versions = struct.unpack(f"{self.order}{count}H", indexes)
        defined = dict(self._version_definitions(strings))
        needed = list(self._version_needs(strings))
        origins = {index: (library, version) for index, library, version, _ in needed}
        imports = tuple(
            Import(string_at(strings, name), library, version, info >> 4 == _WEAK)
            for (name, info, section), index in zip(layout.iter_unpack(symbols), versions, strict=True)
            if not section and name
            for library, version in [origins.get(index & ~_HIDDEN_VERSION, (None, None))]
        )
        exports = partial(_exports, layout, symbols, versions, defined, strings)
        search = self.tags.get(_RUNPATH, self.tags.get(_RPATH))
        has_interpreter = any(segment.kind == _INTERPRETER for segment in self.segments)
        extension = any(prefix in strings for prefix in MODULE_ENTRY_POINTS) and any(
            name.startswith(MODULE_ENTRY_POINTS) for name in exports()
        )
        is_pie = bool(self.tags.get(_FLAGS_1, 0) & _PIE_FLAG) or (has_interpreter and _SONAME not in self.tags)
        return Binary(
            format="elf",
            arch=arch,
            executable=fixed_address or is_pie,
            extension=extension,
            soname=string_at(strings, self.tags[_SONAME]) if _SONAME in self.tags else None,
            needs=tuple(Need(string_at(strings, value)) for tag, value in self.dynamic if tag == _NEEDED),
            search=() if search is None else tuple(filter(None, string_at(strings, search).split(":"))),
            search_inherited=_RUNPATH not in self.tags,
            imports=imports,
            read_exports=exports,
            versions_defined=frozenset(defined.values()),
            versions_needed=tuple((library, version) for _, library, version, weak in needed if not weak),
            elf_tables=ElfTables(self.window.read(0, 64 if self.wide else 52), symbols, strings, versions, defined),
            page_size=min(_largest_page(segment) for segment in self.loads),
        )

    def _dynamic_entries(self) -> Iterator[tuple[int, int]]:
        for segment in self.segments:
            if segment.kind == _DYNAMIC:
                table = self.window.read(segment.offset, segment.size)
                for tag, value in struct.iter_unpack(self.order + ("qQ" if self.wide else "iI"), table):
                    if not tag:
                        return
                    yield tag, value

    def _at(self, address: int, size: int) -> bytes:
        for segment in self.loads:
            if segment.address <= address < segment.address + segment.size:
                return self.window.read(address - segment.address + segment.offset, size)
        raise DamagedBinaryError("a table lies outside its segments")

    def _unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(self.order + layout, self._at(address, struct.calcsize(self.order + layout)))

    def _symbol_count(self) -> int:
        # A loader finds symbols through a hash table. A forwarder's is empty: its symbols are for linkers alone.
        if _HASH in self.tags and _GNU_HASH not in self.tags and self._unpack("2I", self.tags[_HASH])[1] == 1:
            return 1
        layout = self.order + ("4xI24xQ16xQ" if self.wide else "4xI12xI12xI")
        for kind, size, entry_size in struct.iter_unpack(layout, self.sections):
            if kind == _DYNSYM_SECTION and entry_size:
                return int(size // entry_size)
        # Section headers are optional; without them only the hash tables tell.
        if _HASH in self.tags:
            return self._unpack("2I", self.tags[_HASH])[1]
        buckets, first, blooms, _ = self._unpack("4I", self.tags[_GNU_HASH])
        start = self.tags[_GNU_HASH] + 16 + blooms * (8 if self.wide else 4)
        last = max(self._unpack(f"{buckets}I", start), default=0)
        if last < first:
            return first
        while not self._unpack("I", start + 4 * (buckets + last - first))[0] & 1:
            last += 1
        return last + 1

    def _chain(self, layout: str, address: int | None) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Records whose last field is the distance to the next."""
        while address is not None:
            fields = self._unpack(layout, address)
            yield address, fields
            address = address + fields[-1] if fields[-1] else None

    def _version_definitions(self, strings: str) -> Iterator[tuple[int, str]]:
        for address, (_, _, index, _, _, name_at, _) in self._chain("4H3I", self.tags.get(_VERDEF)):
            if index >= _FIRST_VERSION:
                yield index, string_at(strings, self._unpack("I", address + name_at)[0])

    def _version_needs(self, strings: str) -> Iterator[tuple[int, str, str, bool]]:
        for address, (_, _, file, first, _) in self._chain("2H3I", self.tags.get(_VERNEED)):
            for _, (_, flags, index, name, _) in self._chain("I2H2I", address + first):
                yield index, string_at(strings, file), string_at(strings, name), bool(flags & _WEAK_VERSION)


def _exports(
    layout: struct.Struct, symbols: bytes, versions: tuple[int, ...], defined: dict[int, str], strings: str
) -> Iterator[str]:
    for (offset, info, section), index in zip(layout.iter_unpack(symbols), versions, strict=True):
        # Read after the file has been accepted, so a name outside the table is skipped, not raised.
        if section and info >> 4 != _LOCAL and (end := strings.find("\0", offset)) > offset:
            name = strings[offset:end]
            if not name.isascii():
                name = string_at(strings, offset)
            version = defined.get(index & ~_HIDDEN_VERSION)
            if version is None:
                yield name
                continue
            yield f"{name}@{version}"
            if not index & _HIDDEN_VERSION or index == _HIDDEN_VERSION | _FIRST_VERSION:
                yield f"{name}@"


def _largest_page(segment: _Segment) -> int:
    """A segment maps only where its address and its file offset agree modulo the page size."""
    distance = abs(segment.address - segment.offset)
    alignment = max(segment.alignment, 1)
    return min(alignment, distance & -distance) if distance else alignment
