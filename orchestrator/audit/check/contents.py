"""Findings about one wheel by itself: its archive, its tags, and each file apart from the others."""

import re
from collections.abc import Iterator

from packaging.tags import Tag, compatible_tags, cpython_tags, mac_platforms

from orchestrator.audit.check.interpreters import interpreter_findings
from orchestrator.audit.check.pypi import pypi_findings
from orchestrator.audit.linkage.system import beyond_policy, promised_policy
from orchestrator.base.findings import Finding, Severity
from orchestrator.base.findings.contents import (
    ABSOLUTE_SEARCH_PATH,
    BAD_RECORD,
    DAMAGED_BINARY,
    MISALIGNED_SEGMENT,
    NOT_EXECUTABLE,
    STALE_SIGNATURE,
    WRONG_TAG,
)
from orchestrator.base.findings.linkage import NOT_CHECKED
from orchestrator.base.findings.sets import PATH_OWNED_TWICE
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import is_library_name
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.paths import is_machine_path, is_test_path, is_vendored
from orchestrator.formats.wheels.platforms import FORMATS, SYSTEMS, Platform, oldest_system

# Findings about tags that no installer takes.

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


# Findings about a wheel whose platform tag does not fit its binaries.

_NEWER_TAG = "Build for an older system, or use a newer tag."


def platform_tag_findings(wheel: StoredWheel) -> Iterator[Finding]:
    yield from uninstallable_findings(wheel)
    platform = wheel.platform
    if platform is None:
        if wheel.platform_tags != ["any"]:
            message = f"the loader of {wheel.platform_tags[0]} is not modelled, so linkage was not checked."
            yield NOT_CHECKED.finding(message, "Test it on that platform.", wheel=wheel.label)
        return
    yield from _claims_to_be_pure(wheel, platform)
    yield from _other_platforms(wheel, platform)
    if platform.system == "macos":
        yield from _newer_macos(wheel)
    if platform.system == "linux":
        yield from _other_c_library(wheel)
        yield from _newer_linux(wheel, platform)


def _wrong(wheel: StoredWheel, path: str | None, message: str, hint: str, severity: Severity = "error") -> Finding:
    return WRONG_TAG.finding(message, hint, wheel=wheel.label, file=path, severity=severity)


def _claims_to_be_pure(wheel: StoredWheel, platform: Platform) -> Iterator[Finding]:
    if wheel.platform_tags == ["any"]:
        message = f"it is tagged for any platform, and holds libraries for {platform}."
        yield _wrong(wheel, next(iter(wheel.binaries)), message, "Retag it with `wheel tags`.")
    elif wheel.purelib and wheel.binaries:
        hint = "Say false: purelib and platlib can be different folders."
        yield _wrong(wheel, None, "it holds binaries and says Root-Is-Purelib: true.", hint, "warning")


def _other_platforms(wheel: StoredWheel, platform: Platform) -> Iterator[Finding]:
    for path, file in wheel.files.items():
        binary = file.binary
        if binary is None or binary.executable or _runs_everywhere_on(platform, binary):
            continue
        # Some wheels carry helpers for several platforms. A module or a lone library must fit.
        if binary.extension or not wheel.binaries:
            message = f"{path} is for {SYSTEMS[binary.format]} {binary.arch}, and the wheel is tagged for {platform}."
            yield _wrong(wheel, path, message, "Tag the wheel for the platform that it was built for.")


def _runs_everywhere_on(platform: Platform, binary: Binary) -> bool:
    archs = {part.arch for part in binary.slices}
    return binary.format == FORMATS[platform.system] and archs.issuperset(platform.archs)


def _newer_macos(wheel: StoredWheel) -> Iterator[Finding]:
    for path, binary in wheel.binaries.items():
        for part in binary.slices:
            if part.oldest_macos > oldest_system(wheel.platform_tags, part.arch):
                major, minor = part.oldest_macos
                message = f"{path} is built for macOS {major}.{minor}, newer than its tag."
                yield _wrong(wheel, path, message, _NEWER_TAG, "warning")


def _other_c_library(wheel: StoredWheel) -> Iterator[Finding]:
    if not any(tag.startswith(("manylinux", "musllinux")) for tag in wheel.platform_tags):
        return
    promised = {"musl" if tag.startswith("musllinux") else "glibc" for tag in wheel.platform_tags}
    linked = {binary.c_library for binary in wheel.binaries.values()}
    for path, binary in wheel.binaries.items():
        if binary.c_library is None or promised == {binary.c_library}:
            continue
        (other,) = promised - {binary.c_library}
        # Some wheels carry a helper for each C library, and choose at run time.
        is_spare = other in linked and not binary.extension
        message = f"{path} is linked with {binary.c_library}, and the wheel is tagged for systems with {other}."
        hint = f"Tag it {'musllinux' if binary.c_library == 'musl' else 'manylinux'} alone, or build it with {other}."
        yield _wrong(wheel, path, message, hint, "warning" if is_spare else "error")


def _newer_linux(wheel: StoredWheel, platform: Platform) -> Iterator[Finding]:
    policy = promised_policy(wheel.platform_tags, platform)
    if policy is None:
        return
    imported = set(wheel.links.reachable(path for path, binary in wheel.binaries.items() if binary.extension))
    for path, binary in wheel.binaries.items():
        excess = beyond_policy([binary], policy, platform)
        if excess:
            message = f"{path} needs {', '.join(excess)}, which {policy.tags[0]} does not have."
            is_optional = binary.executable or (is_vendored(path) and path not in imported)
            yield _wrong(wheel, path, message, _NEWER_TAG, "warning" if is_optional else "error")


# Findings about one wheel by itself: its archive, and each file apart from the others.

_SMALLEST_PAGE = 4096
_LARGEST_PAGES = {"aarch64": 65536, "ppc64le": 65536}
_FAULT_HINTS = {
    BAD_RECORD: "The wheel was changed after it was built. Build it again, or repack it with `wheel pack`.",
    WRONG_TAG: "Retag it with `wheel tags` instead of renaming the file.",
}


def content_findings(wheel: StoredWheel) -> Iterator[Finding]:
    yield from _archive_faults(wheel)
    yield from damaged_binaries(wheel)
    yield from _case_twins(wheel)
    if wheel.is_foreign:
        yield NOT_CHECKED.finding("its binaries are for a system whose loader is not modelled.", wheel=wheel.label)
    for path, binary in wheel.binaries.items():
        yield from _machine_paths(wheel, path, binary)
        yield from _execute_bit(wheel, path, binary)
        yield from _page_alignment(wheel, path, binary)
        yield from _signature(wheel, path, binary)
    yield from platform_tag_findings(wheel)
    yield from interpreter_findings(wheel)
    yield from pypi_findings(wheel)


def _archive_faults(wheel: StoredWheel) -> Iterator[Finding]:
    for fault in wheel.faults:
        # Installers go by the file's name, so tags that differ in the WHEEL file do no harm yet.
        severity: Severity = "warning" if fault.kind is WRONG_TAG else fault.kind.severity
        hint = _FAULT_HINTS.get(fault.kind)
        yield fault.kind.finding(fault.message, hint, wheel=wheel.label, file=fault.file, severity=severity)


def damaged_binaries(wheel: Wheel) -> Iterator[Finding]:
    for file in wheel.damaged_files:
        message = f"{file.path} is damaged: {file.damage}."
        yield DAMAGED_BINARY.finding(message, "Build the wheel again.", wheel=wheel.label, file=file.path)


def _case_twins(wheel: Wheel) -> Iterator[Finding]:
    if wheel.platform is None or wheel.platform.system == "linux":
        return
    first_spellings: dict[str, str] = {}
    for path in wheel.files:
        twin = first_spellings.setdefault(path.lower(), path)
        if twin != path:
            message = f"{twin} and {path} are one file where letter case is ignored."
            yield PATH_OWNED_TWICE.finding(message, "Rename one.", wheel=wheel.label, file=path, severity="warning")


def _machine_paths(wheel: Wheel, path: str, binary: Binary) -> Iterator[Finding]:
    entries = dict.fromkeys(filter(is_machine_path, binary.search))
    if entries:
        message = f"{path} searches folders of the build machine: {', '.join(entries)}."
        hint = "Link without them, or take them out after linking."
        yield ABSOLUTE_SEARCH_PATH.finding(message, hint, wheel=wheel.label, file=path)


def _execute_bit(wheel: Wheel, path: str, binary: Binary) -> Iterator[Finding]:
    # Windows has no such bit, and some libraries can be run as well as loaded.
    is_library = binary.extension or is_library_name(path)
    if not binary.executable or binary.format == "pe" or is_library or wheel.files[path].mode & 0o100:
        return
    yield NOT_EXECUTABLE.finding(
        f"{path} is a program without an execute bit.",
        "Pack it with mode 755.",
        wheel=wheel.label,
        file=path,
        severity="warning" if is_test_path(path) else "error",
    )


def _page_alignment(wheel: Wheel, path: str, binary: Binary) -> Iterator[Finding]:
    largest = _LARGEST_PAGES.get(binary.arch, _SMALLEST_PAGE)
    if binary.page_size is None or binary.page_size >= largest:
        return
    fails_everywhere = binary.page_size < _SMALLEST_PAGE
    failing_page = _SMALLEST_PAGE if fails_everywhere else largest
    yield MISALIGNED_SEGMENT.finding(
        f"{path} has segments that cannot be mapped on {failing_page // 1024}K pages.",
        f"Link with -Wl,-z,max-page-size={largest}, and strip before running patchelf, not after.",
        wheel=wheel.label,
        file=path,
        severity="error" if fails_everywhere else "warning",
    )


def _signature(wheel: Wheel, path: str, binary: Binary) -> Iterator[Finding]:
    if any(part.stale_signature for part in binary.slices):
        message = f"{path} is not signed, or was changed after signing; macOS will kill a process that loads it."
        yield STALE_SIGNATURE.finding(message, "Sign it, last: codesign --force --sign -", wheel=wheel.label, file=path)
