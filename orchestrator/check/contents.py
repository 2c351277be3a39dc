"""Findings about one wheel by itself: its archive, and each file apart from the others."""

from collections.abc import Iterator

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import is_library_name
from orchestrator.check.interpreters import interpreter_findings
from orchestrator.check.platform_tags import platform_tag_findings
from orchestrator.check.pypi import pypi_findings
from orchestrator.findings import Finding, Severity
from orchestrator.findings.contents import (
    ABSOLUTE_SEARCH_PATH,
    BAD_RECORD,
    DAMAGED_BINARY,
    MISALIGNED_SEGMENT,
    NOT_EXECUTABLE,
    STALE_SIGNATURE,
    WRONG_TAG,
)
from orchestrator.findings.sets import PATH_OWNED_TWICE
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.paths import is_machine_path, is_test_path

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
        hint = _FAULT_HINTS.get(fault.kind, fault.kind.remedy)
        yield fault.kind.finding(fault.message, hint, wheel=wheel.label, file=fault.file, severity=severity)


def damaged_binaries(wheel: Wheel) -> Iterator[Finding]:
    for path, file in wheel.files.items():
        if file.damage:
            message = f"{path} is damaged: {file.damage}."
            yield DAMAGED_BINARY.finding(message, "Build the wheel again.", wheel=wheel.label, file=path)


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
