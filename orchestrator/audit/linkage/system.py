"""Which libraries a target system supplies. This is data about the wheel's platform; the host is never asked."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from orchestrator.audit.linkage.outside import Presence, outside_library
from orchestrator.formats.binaries.model import PYTHON_LIBRARY, Binary
from orchestrator.formats.binaries.names import read_list
from orchestrator.formats.wheels.links import MACOS_FOLDERS
from orchestrator.formats.wheels.platforms import Platform, oldest_system

DATA_FOLDER = Path(__file__).parent / "data"

# The program interpreters, and musl, which is its own interpreter.
_LINUX_LOADER = re.compile(r"ld-linux|ld64\.so|ld-musl|libc\.musl|libc\.so$")
# musl holds all of these libraries in one file, and its loader answers to their names (ldso/dynlink.c).
_PART_OF_MUSL = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\.")
# What to expect on a processor that has no manylinux policy.
_LINUX_RUNTIME = re.compile(r"lib(c|m|dl|rt|pthread|util|resolv|gcc_s|stdc\+\+|atomic|z)\.so")
# API sets, which Windows maps to other DLLs, and the runtime that comes with CPython.
_WINDOWS_OR_PYTHON = re.compile(r"(api|ext)-ms-|vcruntime140(_1)?\.dll$|bthprops\.cpl$")
_LIBSTDCXX_NAME = re.compile(r"_Z(nw|na|dl|da)|_Z(T[VTISCh]\w*?|GV)?N?K?(S[tsabiod]|9__gnu_cxx|10__cxxabiv1)")
_FUNDAMENTAL_TYPE_INFO = re.compile(r"_ZT[IS](PK?)?(D?[a-z])$")


@dataclass(frozen=True)
class Policy:
    """One manylinux or musllinux level, for one architecture."""

    tags: tuple[str, ...]
    libraries: frozenset[str]
    versions: Mapping[str, list[str]]
    """The allowed numbers of each family of symbol versions, such as GLIBCXX."""

    def allows(self, version: str) -> bool:
        family, _, number = version.partition("_")
        return family not in self.versions or number in self.versions[family]


@cache
def policies(platform: Platform) -> list[Policy]:
    """Return the levels that auditwheel knows, from the oldest system to the newest."""
    file_name = "musllinux-policy.json" if platform.musl else "manylinux-policy.json"
    levels = json.loads(files("auditwheel").joinpath("policy", file_name).read_bytes())
    arch = platform.archs[0]
    found = []
    for level in sorted(levels, key=lambda level: -level["priority"]):
        if arch in level["symbol_versions"]:
            tags = tuple(f"{name}_{arch}" for name in (level["name"], *level["aliases"]))
            found.append(Policy(tags, frozenset(level["lib_whitelist"]), level["symbol_versions"][arch]))
    return found


def promised_policy(tags: Iterable[str], platform: Platform) -> Policy | None:
    """Return the level of the oldest system that these platform tags admit. A `linux_*` tag promises none."""
    if platform.system != "linux":
        return None
    promised = oldest_system(tags)
    # No system that is in use lies between two levels, so a tag such as manylinux_2_30 counts as the later one.
    return next((level for level in policies(platform) if oldest_system(level.tags) >= promised), None)


def beyond_policy(binaries: Iterable[Binary], policy: Policy, platform: Platform) -> list[str]:
    """Return the system libraries and symbol versions that `binaries` need and `policy` does not have."""
    added_later = policies(platform)[-1].libraries - policy.libraries
    excess: set[str] = set()
    for binary in binaries:
        excess.update(need.name for need in binary.needs if need.name in added_later)
        for library, version in binary.versions_needed:
            if not policy.allows(version) and is_system_library(library, platform):
                excess.add(version)
    return sorted(excess)


def is_system_library(name: str, platform: Platform) -> bool:
    """Whether every system of this platform, or its Python, has the library that a binary needs under this name."""
    if platform.system == "linux":
        return _comes_with_linux(name, platform)
    # Only on Linux do many builds of Python have no shared library.
    if PYTHON_LIBRARY.search(name):
        return True
    if platform.system == "macos":
        return name.startswith(MACOS_FOLDERS)
    return _WINDOWS_OR_PYTHON.match(name.lower()) is not None or name.lower() in _windows_dlls()


def is_host_library(name: str) -> bool:
    """Whether the user's machine is expected to supply the library, though no tag promises it."""
    known = outside_library(name)
    return known is not None and known.presence is not Presence.PROMISED


def _comes_with_linux(name: str, platform: Platform) -> bool:
    if _LINUX_LOADER.match(name) or (platform.musl and _PART_OF_MUSL.match(name)):
        return True
    levels = policies(platform)
    if not levels:
        return _LINUX_RUNTIME.match(name) is not None
    return name in levels[-1].libraries


@cache
def _windows_dlls() -> frozenset[str]:
    (section,) = read_list(DATA_FOLDER / "windows.txt")
    return frozenset(section.names)


def looks_like_cxx_runtime(symbol: str) -> bool:
    """Whether the name is of the kind that a C++ runtime defines: a guess for runtimes that we have no list of."""
    if symbol.startswith(("__cxa_", "__gxx_", "__dynamic_cast", "__once_proxy", "_Unwind_")):
        return True
    return bool(_LIBSTDCXX_NAME.match(symbol) or _FUNDAMENTAL_TYPE_INFO.match(symbol))


def is_c_runtime_symbol(name: str) -> bool:
    """Whether the C or C++ runtime of some Linux system may define the name."""
    return name in _linux_runtime_symbols() or looks_like_cxx_runtime(name)


@cache
def _linux_runtime_symbols() -> frozenset[str]:
    names: set[str] = set()
    for library in ("glibc", "musl", "libgcc_s", "libz"):
        for section in read_list(DATA_FOLDER / f"{library}.txt"):
            names.update(section.names)
    return frozenset(names)
