"""Findings about tags that no installer takes."""

import re
from collections.abc import Iterator

from packaging.tags import Tag, compatible_tags, cpython_tags, mac_platforms

from orchestrator.findings import Finding
from orchestrator.findings.contents import WRONG_TAG
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.platforms import oldest_system

_LATER = 99
"""A version of Python or macOS that is later than any in a tag."""
_MACS = (((_LATER, 0), "arm64"), ((_LATER, 0), "x86_64"), ((10, 14), "i386"), ((10, 5), "ppc"), ((10, 5), "ppc64"))
# `packaging.tags` gives the Linux tags only of the machine that it runs on. These are its rules.
_OLDEST_GLIBC = {"x86_64": (2, 5), "i686": (2, 5)}
_OLDEST_GLIBC_ELSEWHERE = (2, 17)
_MANYLINUX_ARCHS = ("x86_64", "i686", "aarch64", "armv7l", "ppc64", "ppc64le", "s390x", "loongarch64", "riscv64")
_MANYLINUX = re.compile(r"manylinux(?:1|2010|2014|_2_\d+)_(.+)")
# Other systems' names for processors. Linux says x86_64, i686 and aarch64.
_NOT_LINUX_ARCHS = ("_amd64", "_x64", "_arm64", "_universal2")
_WINDOWS = ("win32", "win_amd64", "win_arm64", "win_arm32", "win_ia64")


def uninstallable_findings(wheel: Wheel) -> Iterator[Finding]:
    """One tag that fits is enough: a name such as cp311.cp312-cp311.cp312 means impossible pairs too."""
    taken = [tag for tag in wheel.tags if _some_python_takes(tag) and _some_machine_takes(tag.platform)]
    if not taken:
        tag = min(wheel.tags, key=str)
        part = f"{tag.interpreter}-{tag.abi}" if _some_machine_takes(tag.platform) else tag.platform
        message = f"no installer takes the tag {tag}: no machine is {part}."
        yield WRONG_TAG.finding(message, _hint_for(tag), wheel=wheel.label)
        return
    for tag in {tag.platform: tag for tag in sorted(wheel.tags, key=str)}.values():
        if not _some_machine_takes(tag.platform):
            message = f"no installer takes its platform tag {tag.platform}."
            yield WRONG_TAG.finding(message, _hint_for(tag), wheel=wheel.label, severity="warning")


def _hint_for(tag: Tag) -> str:
    if tag.platform.startswith("macosx") and not _some_machine_takes(tag.platform):
        return "Retag it with `wheel tags`. macOS on Arm starts at 11_0, and from there each version ends in _0."
    if tag.abi == "abi3" and not _some_python_takes(tag):
        return "Retag it with `wheel tags`. The stable ABI needs the oldest CPython and a platform, as in cp310-abi3."
    return "Retag it with `wheel tags`. `pip debug --verbose` lists the tags that a machine takes."


def _some_python_takes(tag: Tag) -> bool:
    if not tag.interpreter.startswith(("cp", "py")):
        return tag.abi == "none" or (tag.platform != "any" and not tag.abi.startswith(("cp", "abi3")))
    named = re.fullmatch(r"(?:cp|py)([23])(\d*)", tag.interpreter)
    # An older `packaging` does not know the stable ABI for free threading, whose tags go as those of the other.
    abi = "abi3" if tag.abi == "abi3t" else tag.abi
    if named is None or (tag.platform == "any" and abi != "none"):
        return False
    version = (int(named[1]), int(named[2] or _LATER))
    own_abis = [f"cp{version[0]}{version[1]}{flags}" for flags in _abi_flags(version)]
    offered = [*cpython_tags(version, own_abis, ["any"]), *compatible_tags(version, None, ["any"])]
    return Tag(tag.interpreter, abi, "any") in offered


def _abi_flags(version: tuple[int, int]) -> tuple[str, ...]:
    """`d` is a debug build, `t` free threading, and `m` and `u` are options that are gone since Python 3.8."""
    if version < (3, 8):
        return ("m", "mu", "dm", "dmu")
    return ("", "d", "t", "td") if version >= (3, 13) else ("", "d")


def _some_machine_takes(platform: str) -> bool:
    if platform.startswith("macosx"):
        return any(platform in mac_platforms(version, arch) for version, arch in _MACS)
    if platform.startswith("manylinux"):
        named = _MANYLINUX.fullmatch(platform)
        if named is None or named[1] not in _MANYLINUX_ARCHS:
            return False
        return oldest_system([platform]) >= _OLDEST_GLIBC.get(named[1], _OLDEST_GLIBC_ELSEWHERE)
    if platform.startswith("musllinux") and not re.match(r"musllinux_1_\d+_", platform):
        return False
    if platform.startswith(("musllinux", "linux_")):
        return not platform.endswith(_NOT_LINUX_ARCHS)
    return platform in _WINDOWS or not platform.startswith("win")
