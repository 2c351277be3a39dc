"""One model for ELF, PE and Mach-O files."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

Format = Literal["elf", "pe", "macho"]

PYTHON_SYMBOL = re.compile(r"_?Py(?![a-z])")
"""Every name of Python's C API goes on with a capital or an underscore, which PyramidDown does not."""
PYTHON_LIBRARY = re.compile(r"(^|/)(libpython\d|libpypy|python\d+t?(_d)?\.dll$)|Python\d?\.framework/", re.I)
MODULE_ENTRY_POINTS = ("PyInit_", "PyInitU_", "PyModExport_")
ALIAS_SUFFIX = ".alias"
"""Ends the name of the stub through which a forwarder reaches the library that has moved."""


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


class ElfTables(NamedTuple):
    """An ELF library's header and dynamic symbols as they lie in the file. A forwarder is made from them."""

    header: bytes
    symbols: bytes
    strings: str
    """Decoded as Latin-1, so that offsets hold."""
    symbol_versions: tuple[int, ...]
    """For each symbol, an index into `version_names`, perhaps with the bit for a hidden version."""
    version_names: Mapping[int, str]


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
    forwards: Mapping[str, Import] = field(default_factory=dict)
    versions_defined: frozenset[str] = frozenset()
    versions_needed: tuple[tuple[str, str], ...] = ()
    """Pairs of library and version."""
    page_size: int | None = None
    """The largest page size on which its segments can be mapped."""
    stale_signature: bool = False
    """Its signature no longer holds, or it has none and is for Apple's processors, which demand one."""
    oldest_macos: tuple[int, ...] = ()
    other_slices: tuple["Binary", ...] = ()
    elf_tables: ElfTables | None = None

    @property
    def is_forwarder(self) -> bool:
        """Whether it is one of our stubs with no code: a forwarder in a library's old place, or its alias."""
        return any(name.endswith(ALIAS_SUFFIX) for name in (self.soname or "", *(need.name for need in self.needs)))

    @property
    def slices(self) -> tuple["Binary", ...]:
        """One binary an architecture: several only in a universal Mach-O file."""
        return (self, *self.other_slices)

    @cached_property
    def exports(self) -> frozenset[str]:
        """A versioned ELF symbol is `name@VERSION`, and also `name@` if unversioned users may bind to it."""
        return frozenset(self.read_exports())

    def provides(self, wanted: Import) -> bool:
        return wanted.name in self.exports or f"{wanted.name}@{wanted.version or ''}" in self.exports

    def lacks_version(self, version: str) -> bool:
        """glibc only warns about a library that defines no versions, unless that has no version table at all."""
        return version not in self.versions_defined if self.versions_defined else not self.versions_needed

    def imports_any(self, names: frozenset[str]) -> bool:
        return any(symbol.name in names for symbol in self.imports)

    @cached_property
    def uses_python(self) -> bool:
        return (
            self.extension
            or any(PYTHON_LIBRARY.search(need.name) for need in self.needs)
            or any(PYTHON_SYMBOL.match(symbol.name) for symbol in self.imports)
        )
