"""One model for ELF, PE and Mach-O files."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from orchestrator.formats.binaries.names import symbol_family
from orchestrator.formats.binaries.python_api import is_python_symbol

Format = Literal["elf", "pe", "macho"]
CLibrary = Literal["glibc", "musl"]

PYTHON_LIBRARY = re.compile(r"(^|/)(libpython\d|libpypy|python\d+t?(_d)?\.dll$)|Python(\d?|T)\.framework/", re.I)
MODULE_ENTRY_POINTS = ("PyInit_", "PyInitU_", "PyModExport_")
ALIAS_SUFFIX = ".alias"
"""Ends the name of the stub through which a forwarder reaches the library that has moved."""
RENAMED_SUFFIX = ".bindings"
"""Ends the new name of a library that depends on Python. A forwarder beside it has its old one."""

# Alpine names musl after the processor. Elsewhere it is plain libc.so, which in glibc is only a linker script.
_MUSL_PREFIXES = ("libc.musl-", "ld-musl-")
_GLIBC_NAMES = ("libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2")


class DamagedBinaryError(Exception):
    """A file claims to be a binary and cannot be read as one."""


class Need(NamedTuple):
    """A library that a binary names."""

    name: str
    optional: bool = False
    """Delay-loaded (PE) or weak (Mach-O): the binary loads without it."""
    reexported: bool = False


class Import(NamedTuple):
    """A symbol that a binary takes from elsewhere. A PE import by ordinal is named `#12`."""

    name: str
    library: str | None = None
    """Who must supply it (PE, Mach-O), or who defines its version (ELF)."""
    version: str | None = None
    weak: bool = False

    @property
    def spellings(self) -> tuple[str, str]:
        """The entries of `Binary.exports` that satisfy it."""
        return self.name, f"{self.name}@{self.version or ''}"


class VersionNeed(NamedTuple):
    """A symbol version, such as GLIBC_2.28, that an ELF file asks of one of its libraries."""

    library: str
    version: str


class ElfTables(NamedTuple):
    """An ELF library's header and dynamic symbols as they lie in the file. A forwarder is made from them."""

    header: bytes
    symbols: bytes
    strings: str
    """Decoded as Latin-1, so that offsets hold."""
    symbol_versions: tuple[int, ...]
    """For each symbol, an index into `version_names`, perhaps with the bit for a hidden version."""
    version_names: Mapping[int, str]


class ThreadStorage(NamedTuple):
    """An ELF file's thread-local variables.

    Code of the initial-exec model reaches such a variable at a fixed distance from the thread pointer. The whole
    block that holds the variable must then fit in the static area that each thread got when it started.
    """

    size: int = 0
    alignment: int = 1
    is_static: bool = False
    """It reaches one of its own variables in that way."""
    static_imports: tuple[str, ...] = ()
    """The variables of other files that it reaches in that way."""


class GpuSection(NamedTuple):
    """A section of an ELF file that holds code for GPUs."""

    name: str
    offset: int
    size: int


class Segment(NamedTuple):
    """A segment of a Mach-O file."""

    name: str
    in_file: range
    in_memory: range
    protection: int
    flags: int


class LoadCommands(NamedTuple):
    """What dyld validates in a Mach-O file before it loads it."""

    is_dylib: bool
    kinds: tuple[int, ...]
    """The number of each command, in order."""
    segments: tuple[Segment, ...]
    platforms: tuple[int, ...]
    sdk: tuple[int, int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Binary:
    format: Format
    arch: str
    executable: bool = False
    extension: bool = False
    """It defines a Python module's entry point."""
    soname: str | None = None
    needs: tuple[Need, ...] = ()
    search: tuple[str, ...] = ()
    search_inherited: bool = False
    """It shares search paths with what loads it and what it loads: true unless it has a RUNPATH."""
    imports: tuple[Import, ...] = ()
    read_exports: Callable[[], Iterable[str]] = tuple
    has_trailer: bool = False
    """Bytes follow all that its ELF or Mach-O headers describe. An edit would move or drop them."""

    # ELF
    versions_defined: frozenset[str] = frozenset()
    versions_needed: tuple[VersionNeed, ...] = ()
    page_size: int | None = None
    """The largest page size on which its segments can be mapped."""
    executable_stack: bool = False
    forbids_dlopen: bool = False
    debug_size: int = 0
    """The bytes of its debug information."""
    x86_level: int = 0
    """3 if it is marked as needing x86-64-v3. Most files have no mark, whatever instructions they use."""
    thread_storage: ThreadStorage = field(default_factory=ThreadStorage)
    elf_tables: ElfTables | None = None
    gpu_sections: tuple[GpuSection, ...] = ()
    """Where it holds CUDA or ROCm code."""

    # PE
    forwards: Mapping[str, Import] = field(default_factory=dict)
    """Exports that stand for a symbol of another DLL."""

    # Mach-O
    stale_signature: bool = False
    """Its signature no longer holds, or it has none and is for Apple's processors, which demand one."""
    oldest_macos: tuple[int, ...] = ()
    load_commands: LoadCommands | None = None
    other_slices: tuple["Binary", ...] = ()

    @cached_property
    def is_forwarder(self) -> bool:
        """Whether it is one of our stubs with no code: a forwarder in a library's old place, or its alias."""
        if self.soname and self.soname.endswith(ALIAS_SUFFIX):
            return True
        return not self.imports and any(need.name.endswith((ALIAS_SUFFIX, RENAMED_SUFFIX)) for need in self.needs)

    @cached_property
    def c_library(self) -> CLibrary | None:
        """The C library that an ELF file was linked with. None if it names none, as a static program does."""
        for need in self.needs:
            if need.name == "libc.so" or need.name.startswith(_MUSL_PREFIXES):
                return "musl"
            if need.name in _GLIBC_NAMES:
                return "glibc"
        return None

    @property
    def slices(self) -> tuple["Binary", ...]:
        """One binary an architecture: several only in a universal Mach-O file."""
        return (self, *self.other_slices)

    @cached_property
    def exports(self) -> frozenset[str]:
        """A versioned ELF symbol is `name@VERSION`, and also `name@` if unversioned users may bind to it."""
        return frozenset(self.read_exports())

    @cached_property
    def export_families(self) -> frozenset[str]:
        return frozenset(map(symbol_family, self.exports))

    def provides(self, wanted: Import) -> bool:
        return not self.exports.isdisjoint(wanted.spellings)

    def lacks_version(self, version: str) -> bool:
        """Whether glibc refuses this library to a user that needs `version` of it."""
        if self.versions_defined:
            return version not in self.versions_defined
        # glibc only warns about a library that defines no versions, unless that has no version table at all.
        return not self.versions_needed

    def imports_any(self, names: frozenset[str]) -> bool:
        return any(symbol.name in names for symbol in self.imports)

    @cached_property
    def uses_python(self) -> bool:
        """Whether it is tied to Python's ABI by itself, and not merely through a library that it needs."""
        if self.extension or any(PYTHON_LIBRARY.search(need.name) for need in self.needs):
            return True
        return any(is_python_symbol(symbol.name) for symbol in self.imports)
