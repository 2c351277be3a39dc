"""Reading ELF files as the loader does: through the program headers.

pyelftools reads the headers. The tables are unpacked in bulk, because its per-symbol objects
take seconds on a library of torch's size.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from orchestrator.binaries.model import MODULE_ENTRY_POINTS, Binary, DamagedBinaryError, Import, Need
from orchestrator.binaries.window import Window, string_at

_ARCHS = {
    "EM_X86_64": "x86_64",
    "EM_386": "i686",
    "EM_AARCH64": "aarch64",
    "EM_ARM": "armv7l",
    "EM_PPC64": "ppc64le",
    "EM_S390": "s390x",
    "EM_RISCV": "riscv64",
    "EM_LOONGARCH": "loongarch64",
}
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _SONAME, _RPATH, _RUNPATH = 1, 4, 5, 6, 10, 14, 15, 29
_GNU_HASH, _VERSYM, _FLAGS_1, _VERDEF, _VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFB, 0x6FFFFFFC, 0x6FFFFFFE
_PIE_FLAG = 0x08000000
_DYNSYM_SECTION = 11
_LOCAL, _WEAK = 0, 2
_HIDDEN_VERSION, _WEAK_VERSION, _FIRST_VERSION = 0x8000, 2, 2


def read(path: Path, holes: Sequence[range] = ()) -> Binary | None:
    with path.open("rb") as file:
        try:
            window = Window(file, holes=holes)
            elf = ELFFile(file)
            arch = _ARCHS.get(elf["e_machine"])
            if arch is None or elf["e_type"] not in ("ET_DYN", "ET_EXEC"):
                return None
            return _Reader(elf, window).binary(arch)
        except (ELFError, ConstructError, OSError) as error:
            raise DamagedBinaryError("its headers are cut short or invalid") from error


class _Reader:
    def __init__(self, elf: ELFFile, window: Window) -> None:
        self.elf: Any = elf
        self.window = window
        self.order = "<" if elf.little_endian else ">"
        self.wide = elf.elfclass == 64
        step = self.elf["e_phentsize"]
        table = window.read(self.elf["e_phoff"], step * self.elf["e_phnum"])
        self.segments = [self.elf.structs.Elf_Phdr.parse(table[at : at + step]) for at in range(0, len(table), step)]
        self.loads = [segment for segment in self.segments if segment.p_type == "PT_LOAD"]
        if not self.loads:
            raise DamagedBinaryError("it has no loadable segment")
        for segment in self.loads:
            window.require(segment.p_offset, segment.p_filesz)
        self.sections = window.read(self.elf["e_shoff"], self.elf["e_shentsize"] * self.elf["e_shnum"])
        self.dynamic = list(self._dynamic_entries())
        self.tags = dict(self.dynamic)

    def binary(self, arch: str) -> Binary | None:
        fixed_address = self.elf["e_type"] == "ET_EXEC"
        if not self.dynamic:
            if fixed_address:
                return Binary(format="elf", arch=arch, executable=True)
            if any(segment.p_type == "PT_DYNAMIC" and segment.p_filesz for segment in self.segments):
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
        has_interpreter = any(segment.p_type == "PT_INTERP" for segment in self.segments)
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
            page_size=min(_largest_page(segment) for segment in self.loads),
        )

    def _dynamic_entries(self) -> Iterator[tuple[int, int]]:
        for segment in self.segments:
            if segment.p_type == "PT_DYNAMIC":
                table = self.window.read(segment.p_offset, segment.p_filesz)
                for tag, value in struct.iter_unpack(self.order + ("qQ" if self.wide else "iI"), table):
                    if not tag:
                        return
                    yield tag, value

    def _at(self, address: int, size: int) -> bytes:
        for segment in self.loads:
            if segment.p_vaddr <= address < segment.p_vaddr + segment.p_filesz:
                return self.window.read(address - segment.p_vaddr + segment.p_offset, size)
        raise DamagedBinaryError("a table lies outside its segments")

    def _unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(self.order + layout, self._at(address, struct.calcsize(self.order + layout)))

    def _symbol_count(self) -> int:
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


def _largest_page(segment: Any) -> int:
    """A segment maps only where its address and its file offset agree modulo the page size."""
    distance: int = abs(segment.p_vaddr - segment.p_offset)
    alignment: int = max(segment.p_align, 1)
    return min(alignment, distance & -distance) if distance else alignment
