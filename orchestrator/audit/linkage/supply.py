"""Which symbols the oldest system that a wheel's tag admits can supply, with its Python."""

import re
from collections.abc import Collection
from functools import cache, cached_property
from typing import NamedTuple

from orchestrator.audit.linkage.outside import outside_library
from orchestrator.audit.linkage.system import DATA_FOLDER, looks_like_cxx_runtime, promised_policy
from orchestrator.formats.binaries.model import Import
from orchestrator.formats.binaries.names import read_list
from orchestrator.formats.binaries.python_api import API_PREFIXES, is_python_symbol, listed_pythons, pythons_with
from orchestrator.formats.wheels.model import PythonTag, Wheel
from orchestrator.formats.wheels.platforms import Platform, oldest_system

_ALWAYS = "always"
_LIBC = "libc.so.6"
# glibc is several libraries. Version 2.34 moved most of what the others have into libc.
_PARTS_OF_GLIBC = {
    "libm": "libm.so.6",
    "libpthread": "libpthread.so.0",
    "libdl": "libdl.so.2",
    "libutil": "libutil.so.1",
    "librt": "librt.so.1",
    "libresolv": "libresolv.so.2",
    "libanl": "libanl.so.1",
}
_LINKED_BY_PYTHON = ("libm.so.6", "libpthread.so.0", "libdl.so.2", "libutil.so.1")
_BROUGHT_ALONG = {"libstdc++.so.6": "libm.so.6", "librt.so.1": "libpthread.so.0", "libanl.so.1": "libpthread.so.0"}
_FIRST_GLIBC = {"x86_64": "GLIBC_2.2.5", "aarch64": "GLIBC_2.17"}
_LISTS_BY_LIBRARY = {
    # libstdc++ needs libgcc_s, and so brings it along.
    "libstdc++.so.6": ("libstdc++", "libgcc_s"),
    "libgcc_s.so.1": ("libgcc_s",),
    "libz.so.1": ("libz",),
}
# Those lists were read on x86-64. Where size_t or long double is another type, C++ names are spelled otherwise.
_MANGLED_AS_ON_X86_64 = ("x86_64", "aarch64", "riscv64", "loongarch64")
# The compiler's helper routines differ by processor.
_COMPILER_HELPER = re.compile(r"__(aeabi_|gnu_|[a-z_]+[a-z]{2}[234]$|(fix|float)[a-z]+$)")
# On macOS, Python itself loads CoreFoundation, and with it the Objective-C runtime.
_LOADED_BY_MACOS_PYTHON = re.compile(r"k?CF[A-Z]|_*(objc_|OBJC_|CF)|(sel|class|object|method)_[a-z]+[A-Z]|dyld_stub")
_ANY_PYTHON_NAME = re.compile(r"_?Py[A-Z_]")


class Listed(NamedTuple):
    """A symbol that some version of a system library has."""

    library: str
    since: str
    """The first symbol version that has it, such as GLIBC_2.25."""


class SystemSupply:
    def __init__(self, wheel: Wheel, platform: Platform) -> None:
        self._platform = platform
        self._wheel = wheel
        self._oldest = oldest_system(wheel.platform_tags)
        self._policy = promised_policy(wheel.platform_tags, platform)

    @property
    def loaded_by_python(self) -> tuple[str, ...]:
        """The parts of glibc that every build of Python links. Some builds have librt too, and others do not."""
        return _LINKED_BY_PYTHON if self._platform.system == "linux" and not self._platform.musl else ()

    def in_every_process(self, symbol: str) -> bool:
        """Whether Python or the C library has the symbol, so that a binary need link nothing to get it."""
        if symbol.startswith(API_PREFIXES):
            return self._python_has(symbol)
        if self._platform.system == "macos":
            is_runtime = looks_like_cxx_runtime(symbol) or _LOADED_BY_MACOS_PYTHON.match(symbol)
            return bool(is_runtime) or symbol in _first_versions("libSystem")
        listed = self._in_c_library(symbol)
        return listed is not None and self._is_old_enough(listed.since)

    def through(self, libraries: Collection[str], symbol: str) -> bool:
        """Whether one of these libraries, none of which a wheel supplies, has the symbol or could have it."""
        brought = [_BROUGHT_ALONG[library] for library in libraries if library in _BROUGHT_ALONG]
        # Any larger library of the system links what Python does.
        brought += self.loaded_by_python if any(map(outside_library, libraries)) else ()
        for library in (*libraries, *brought):
            listed = _listed_in(library, symbol) or self._in_part_of_glibc(library, symbol)
            if listed and self._is_old_enough(listed.since):
                return True
            known = outside_library(library)
            if known and known.could_define(symbol):
                return True
        return self._is_unlisted_runtime_symbol(libraries, symbol)

    def lookup(self, symbol: str) -> Listed | None:
        """Return where any version of the system has the symbol, linked or not."""
        if self._platform.system != "linux":
            return None
        others = (_listed_in(library, symbol) for library in reversed(_LISTS_BY_LIBRARY))
        parts = (self._in_part_of_glibc(library, symbol) for library in _PARTS_OF_GLIBC.values())
        # Linking a part serves older systems than waiting for libc to have the symbol.
        return next(filter(None, parts), None) or self._in_c_library(symbol) or next(filter(None, others), None)

    def has_no_such(self, symbol: Import) -> bool:
        """Whether a versioned import asks the C library for a name that it has in no version.

        That a version is too new is a matter for the wheel's tag.
        """
        if symbol.library not in (_LIBC, *_PARTS_OF_GLIBC.values()) or self._platform.musl:
            return False
        if self._in_c_library(symbol.name):
            return False
        return not self.lookup(symbol.name) and symbol.version in _fully_listed_versions(self._platform.archs[0])

    def is_too_new(self, listed: Listed) -> bool:
        return not self._is_old_enough(listed.since)

    def _python_has(self, symbol: str) -> bool:
        """Whether some Python has it. `check.interpreters` asks whether the wheel's own Python does."""
        if not self._is_python_listed:
            return _ANY_PYTHON_NAME.match(symbol) is not None
        # The lists are those of Linux, and other systems add a few functions.
        return bool(pythons_with(symbol)) if self._platform.system == "linux" else is_python_symbol(symbol)

    @cached_property
    def _is_python_listed(self) -> bool:
        """A Python that we have no list for, such as PyPy or a later CPython, may have any name of the usual form."""
        return all(map(_is_listed, self._wheel.interpreters))

    def _in_c_library(self, symbol: str) -> Listed | None:
        if self._platform.musl:
            library, since = "musl", _first_versions("musl").get(symbol)
        else:
            library, since = "glibc", _first_versions("glibc", self._platform.archs[0]).get(symbol)
        return Listed(library, since) if since else None

    def _in_part_of_glibc(self, library: str, symbol: str) -> Listed | None:
        part = library.partition(".")[0]
        if self._platform.musl or _PARTS_OF_GLIBC.get(part) != library:
            return None
        since = _first_versions("glibc", self._platform.archs[0], part).get(symbol)
        return Listed(library, since) if since else None

    def _is_old_enough(self, since: str) -> bool:
        family, _, number = since.partition("_")
        if family in ("GLIBC", "MUSL"):
            return tuple(map(int, number.split("."))) <= self._oldest
        return since == _ALWAYS or self._policy is None or self._policy.allows(since)

    def _is_unlisted_runtime_symbol(self, libraries: Collection[str], symbol: str) -> bool:
        arch = self._platform.archs[0]
        has_cxx = "libstdc++.so.6" in libraries
        if has_cxx and arch not in _MANGLED_AS_ON_X86_64 and looks_like_cxx_runtime(symbol):
            return True
        has_helpers = has_cxx or "libgcc_s.so.1" in libraries
        return has_helpers and arch != "x86_64" and _COMPILER_HELPER.match(symbol) is not None


def _is_listed(tag: PythonTag) -> bool:
    if tag.abi not in ("none", "abi3"):
        return tag.abi in listed_pythons()
    # The stable ABI only grows, so the lists cover the Pythons before them too.
    return tag.python in listed_pythons() or re.fullmatch(r"cp3\d|py3", tag.python) is not None


def _listed_in(library: str, symbol: str) -> Listed | None:
    for name in _LISTS_BY_LIBRARY.get(library, ()):
        since = _first_versions(name).get(symbol)
        if since:
            return Listed(library, since)
    return None


@cache
def _fully_listed_versions(arch: str) -> set[str]:
    """Return the versions of glibc of which we know every symbol. A later glibc may add any name."""
    if arch not in _FIRST_GLIBC:
        return set()
    return {_FIRST_GLIBC[arch], *_first_versions("glibc", arch).values()}


@cache
def _first_versions(list_name: str, arch: str | None = None, part: str | None = None) -> dict[str, str]:
    """`part` is one of glibc's libraries other than libc."""
    first_versions: dict[str, str] = {}
    for (since, *labels), names in read_list(DATA_FOLDER / f"{list_name}.txt"):
        listed_part = next(filter(_PARTS_OF_GLIBC.__contains__, labels), None)
        if listed_part == part and (not labels or arch in labels):
            first_versions.update(dict.fromkeys(names, since))
    return first_versions
