"""Findings about a wheel whose platform tag does not fit its binaries."""

from collections.abc import Iterator

from orchestrator.binaries.model import Binary
from orchestrator.check.installable import uninstallable_findings
from orchestrator.findings import Finding, Severity
from orchestrator.findings.contents import WRONG_TAG
from orchestrator.findings.linkage import NOT_CHECKED
from orchestrator.linkage.system import beyond_policy, promised_policy
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.paths import is_vendored
from orchestrator.wheels.platforms import FORMATS, SYSTEMS, Platform, oldest_system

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
