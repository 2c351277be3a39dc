"""Reading ELF libraries and programs."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.formats.binaries.debug_info import debug_size
from orchestrator.formats.binaries.elf_file import (
    ElfFile,
    ProgramHeader,
    Section,
    SegmentKind,
    Tag,
    can_host_gpu_code,
    gpu_sections,
    read_header,
    read_sections,
    trailer_of,
)
from orchestrator.formats.binaries.elf_symbols import SymbolTable
from orchestrator.formats.binaries.model import (
    MODULE_ENTRY_POINTS,
    Binary,
    DamagedBinaryError,
    ElfTables,
    Need,
    ThreadStorage,
)
from orchestrator.formats.binaries.window import Window, string_at

# The note in which an x86-64 ELF file says which level of processor it needs. glibc 2.33 and later enforce it.

_PROPERTY_NOTE = (5, b"GNU\0")
"""NT_GNU_PROPERTY_TYPE_0, and its owner."""
_LEVELS_NEEDED = 0xC0008002
"""GNU_PROPERTY_X86_ISA_1_NEEDED. Its bits stand for the baseline, v2, v3 and v4."""
_ALIGNMENT = 8
_NOTE_HEADER = struct.Struct("<III4s")
_PROPERTY_HEADER = struct.Struct("<III")


def x86_level(file: ElfFile) -> int:
    """Return the highest level that the file is marked with, or 0."""
    for segment in file.segments:
        # The loader passes over notes of another alignment.
        if segment.kind == SegmentKind.NOTE and segment.alignment == _ALIGNMENT:
            for properties in _property_notes(file.window.read(segment.offset, segment.size)):
                return _levels_in(properties).bit_length()
    return 0


def _property_notes(notes: bytes) -> Iterator[bytes]:
    start = 0
    while start + _NOTE_HEADER.size <= len(notes):
        name_size, size, kind, owner = _NOTE_HEADER.unpack_from(notes, start)
        contents = _aligned(start + _NOTE_HEADER.size - len(owner) + name_size)
        if (kind, owner) == _PROPERTY_NOTE:
            yield notes[contents : contents + size]
        start = _aligned(contents + size)


def _levels_in(properties: bytes) -> int:
    start = 0
    while start + _PROPERTY_HEADER.size <= len(properties):
        kind, size, first_word = _PROPERTY_HEADER.unpack_from(properties, start)
        if kind == _LEVELS_NEEDED:
            return int(first_word)
        start = _aligned(start + 8 + size)
    return 0


def _aligned(offset: int) -> int:
    return offset + -offset % _ALIGNMENT


# Reading ELF libraries and programs.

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
_INITIAL_EXEC_RELOCATIONS = {
    "i686": 14,
    "ppc64le": 73,
    "s390x": 56,
    "armv7l": 19,
    "x86_64": 18,
    "aarch64": 1030,
    "riscv64": 11,
    "loongarch64": 11,
}
"""The relocation, such as R_X86_64_TPOFF64, that asks for a variable's distance from the thread pointer."""
_STACK_IS_EXECUTABLE_BY_DEFAULT = ("i686", "x86_64", "armv7l", "s390x")

_FIXED_ADDRESS, _SHARED = 2, 3
_MAY_EXECUTE = 1
_STATIC_TLS_FLAG = 0x10
_NO_DLOPEN_FLAG, _PIE_FLAG = 0x40, 0x08000000


def read(path: Path, holes: Sequence[range] = ()) -> Binary | None:
    with path.open("rb") as stream:
        window = Window(stream, holes=holes)
        header, encoding = read_header(window)
        if header.machine not in _ARCHS or header.kind not in (_FIXED_ADDRESS, _SHARED):
            return None
        file = ElfFile(window, header, encoding)
        sections = read_sections(window)
        if file.entries:
            return _dynamic_binary(file, sections)
        if header.kind == _FIXED_ADDRESS:
            return Binary(
                format="elf",
                arch=_ARCHS[header.machine],
                executable=True,
                debug_size=debug_size(sections),
                has_trailer=bool(trailer_of(file, sections)),
            )
        dynamic = file.segment(SegmentKind.DYNAMIC)
        if dynamic and dynamic.size:
            raise DamagedBinaryError("its dynamic section is empty")
        return None  # debug information, split from its library


def _dynamic_binary(file: ElfFile, sections: Sequence[Section]) -> Binary:
    arch = _ARCHS[file.header.machine]
    symbols = SymbolTable(file, sections)

    def texts(tag: Tag) -> list[str]:
        return [string_at(symbols.strings, entry.value) for entry in file.entries if entry.tag == tag]

    sonames = texts(Tag.SONAME)
    # A RUNPATH hides the file's RPATH.
    search_paths = texts(Tag.RUNPATH) or texts(Tag.RPATH) or [""]
    header = file.window.read(0, 64 if file.encoding.is_wide else 52)
    return Binary(
        format="elf",
        arch=arch,
        executable=_is_program(file),
        extension=symbols.exports_any(MODULE_ENTRY_POINTS),
        soname=sonames[-1] if sonames else None,
        needs=tuple(map(Need, texts(Tag.NEEDED))),
        search=tuple(entry for entry in search_paths[-1].split(":") if entry),
        search_inherited=Tag.RUNPATH not in file.tags,
        imports=tuple(symbols.imports()),
        read_exports=symbols.exports,
        versions_defined=frozenset(symbols.defined_versions.values()),
        versions_needed=tuple(symbols.required_versions),
        page_size=min(map(_largest_page, file.loads)),
        executable_stack=_wants_executable_stack(file, arch),
        forbids_dlopen=bool(file.tags.get(Tag.FLAGS_1, 0) & _NO_DLOPEN_FLAG),
        x86_level=x86_level(file) if arch == "x86_64" else 0,
        thread_storage=_thread_storage(file, symbols, arch),
        debug_size=debug_size(sections),
        has_trailer=bool(trailer_of(file, sections)),
        gpu_sections=gpu_sections(sections) if can_host_gpu_code(file.window) else (),
        elf_tables=ElfTables(header, symbols.entries, symbols.strings, symbols.versions, symbols.defined_versions),
    )


def _is_program(file: ElfFile) -> bool:
    if file.header.kind == _FIXED_ADDRESS or file.tags.get(Tag.FLAGS_1, 0) & _PIE_FLAG:
        return True
    # Older linkers set no flag. A library may name an interpreter too, as libc does, but it has a SONAME.
    return file.segment(SegmentKind.INTERP) is not None and Tag.SONAME not in file.tags


def _largest_page(segment: ProgramHeader) -> int:
    """A segment maps only where its address and its file offset agree modulo the page size."""
    alignment = max(segment.alignment, 1)
    distance = abs(segment.address - segment.offset)
    if not distance:
        return alignment
    lowest_bit = distance & -distance
    return min(alignment, lowest_bit)


def _wants_executable_stack(file: ElfFile, arch: str) -> bool:
    stack = file.segment(SegmentKind.GNU_STACK)
    if stack is None:
        return arch in _STACK_IS_EXECUTABLE_BY_DEFAULT
    return bool(stack.flags & _MAY_EXECUTE)


def _thread_storage(file: ElfFile, symbols: SymbolTable, arch: str) -> ThreadStorage:
    block = file.segment(SegmentKind.TLS)
    is_flagged = file.tags.get(Tag.FLAGS, 0) & _STATIC_TLS_FLAG
    # Linkers for x86 always flag initial-exec code, so most files' relocations need not be read. Others do not.
    may_be_unflagged = block is not None and arch not in ("x86_64", "i686")
    names: list[str | None] = []
    if (is_flagged or may_be_unflagged) and not _is_program(file):
        indexes = _relocated_symbols(file, _INITIAL_EXEC_RELOCATIONS[arch])
        names = [symbols.imported_name(index) for index in indexes]
    imported = tuple(name for name in names if name)
    if block is None:
        return ThreadStorage(static_imports=imported)
    return ThreadStorage(block.memory_size, max(block.alignment, 1), is_static=None in names, static_imports=imported)


def _relocated_symbols(file: ElfFile, wanted_kind: int) -> Iterator[int]:
    """Yield the index of the symbol of each relocation of one kind. Index 0 stands for the file itself."""
    if Tag.RELA in file.tags:
        table, size, relative = Tag.RELA, Tag.RELASZ, Tag.RELACOUNT
        shape = file.encoding.shape("8xQ8x", "4xI4x")
    else:
        table, size, relative = Tag.REL, Tag.RELSZ, Tag.RELCOUNT
        shape = file.encoding.shape("8xQ", "4xI")
    # Relative relocations come first, are nearly all that there are, and name no symbol.
    skipped = file.tags.get(relative, 0) * shape.size
    remaining = file.tags.get(size, 0) - skipped
    if remaining <= 0:
        return
    kinds = 1 << (32 if file.encoding.is_wide else 8)
    for (info,) in shape.iter_unpack(file.read(file.tags[table] + skipped, remaining)):
        if info % kinds == wanted_kind:
            yield info // kinds
