"""What a wheel's platform tag says about its binaries."""

import re
import sys
from collections.abc import Iterable
from typing import Literal, NamedTuple

from orchestrator.formats.binaries.model import Binary, Format

System = Literal["linux", "windows", "macos"]

FORMATS: dict[System, Format] = {"linux": "elf", "windows": "pe", "macos": "macho"}
SYSTEMS = {kind: system for system, kind in FORMATS.items()}
MARKER_VALUES: dict[System, dict[str, str]] = {
    "linux": {"platform_system": "Linux", "sys_platform": "linux", "os_name": "posix"},
    "macos": {"platform_system": "Darwin", "sys_platform": "darwin", "os_name": "posix"},
    "windows": {"platform_system": "Windows", "sys_platform": "win32", "os_name": "nt"},
}
_LINUX = re.compile(r"(?:linux|manylinux(?:\d+|_\d+_\d+)|musllinux_\d+_\d+)_(.+)")
_MACOS = re.compile(r"macosx_\d+_\d+_(.+)")
_LEGACY = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_FIRST_ARM_MACOS = (11, 0)
_ARCHS = {
    "arm64": ("aarch64",),
    "universal2": ("aarch64", "x86_64"),
    "intel": ("x86_64",),
    "win_amd64": ("x86_64",),
    "win_arm64": ("aarch64",),
    "win32": ("i686",),
}


class Platform(NamedTuple):
    system: System
    archs: tuple[str, ...]
    musl: bool = False

    def __str__(self) -> str:
        return f"{self.system} {'+'.join(self.archs)}{' (musl)' if self.musl else ''}"

    def runs(self, binary: Binary) -> bool:
        """Whether the binary has this system's format, and code for one of these processors."""
        return SYSTEMS[binary.format] == self.system and any(part.arch in self.archs for part in binary.slices)

    def overlaps(self, other: "Platform") -> bool:
        return (self.system, self.musl) == (other.system, other.musl) and bool({*self.archs} & {*other.archs})


def oldest_system(tags: Iterable[str], arch: str | None = None) -> tuple[int, ...]:
    """Return the oldest C library or macOS that the tags admit, on any processor or on one."""
    tags = list(tags)
    # No Mac with an Arm processor runs anything older, whatever a universal2 tag says.
    floor = _FIRST_ARM_MACOS if arch == "aarch64" and tags[0].startswith("macosx") else ()
    return max(min(map(_system_version, tags)), floor)


def _system_version(tag: str) -> tuple[int, ...]:
    versioned = re.match(r"[a-z]+_(\d+)_(\d+)_", tag)
    if versioned:
        return int(versioned[1]), int(versioned[2])
    # A tag that names no version promises nothing, so it counts as the newest.
    return _LEGACY.get(tag.partition("_")[0], (sys.maxsize,))


def parse_platform(tag: str) -> Platform | None:
    """Return None for `any`, and for platforms whose loader we do not model."""
    linux = _LINUX.fullmatch(tag)
    if linux:
        return Platform("linux", (linux[1],), musl=tag.startswith("musl"))
    macos = _MACOS.fullmatch(tag)
    if macos:
        return Platform("macos", _ARCHS.get(macos[1], (macos[1],)))
    if tag.startswith("win") and tag in _ARCHS:
        return Platform("windows", _ARCHS[tag])
    return None
