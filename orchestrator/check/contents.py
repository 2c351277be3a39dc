"""Findings about one wheel by itself: its archive, tags, modes and search paths."""

import re
from collections.abc import Iterator

from packaging.version import Version

from orchestrator.binaries.names import base_name
from orchestrator.findings import Finding, Severity
from orchestrator.linkage.system import beyond_policy, policies
from orchestrator.wheels.links import needed_names
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.paths import is_machine_path, is_test_path, is_vendored
from orchestrator.wheels.platforms import FORMATS, SYSTEMS, oldest_system

PYPI_SIZE_LIMIT = 100 << 20
_SMALLEST_PAGE = 4096
_LARGEST_PAGES = {"aarch64": 65536, "ppc64le": 65536}
_FIRST_ARM_MACOS = (11, 0)
_FAULT_HINTS = {
    "bad-record": "The wheel was changed after it was built. Build it again, or repack it with `wheel pack`.",
    "wrong-tag": "Retag it with `wheel tags` instead of renaming the file.",
    "pypi-archive": "Repack it with `wheel pack`.",
}


def content_findings(wheel: StoredWheel) -> Iterator[Finding]:
    for check in (_faults, _letter_case, _binaries, _tags, _system_tags, _python_tags, _pypi):
        for code, severity, file, message, hint in check(wheel):
            yield Finding(code=code, severity=severity, wheel=wheel.label, file=file, message=message, hint=hint)


_Row = tuple[str, Severity, str | None, str, str]


def _faults(wheel: StoredWheel) -> Iterator[_Row]:
    for kind, file, message in wheel.faults:
        code = kind.code
        yield code, "error" if code == "bad-record" else "warning", file, message, _FAULT_HINTS[code]
    for path, member in wheel.files.items():
        if member.damage:
            yield ("damaged-binary", "error", path, f"{path} is damaged: {member.damage}.", "Build the wheel again.")


def _letter_case(wheel: StoredWheel) -> Iterator[_Row]:
    seen: dict[str, str] = {}
    for path in wheel.files if wheel.platform and wheel.platform.system != "linux" else ():
        if (twin := seen.setdefault(path.lower(), path)) != path:
            message = f"{twin} and {path} are one file where letter case is ignored."
            yield "path-owned-twice", "warning", path, message, "Rename one."


def _binaries(wheel: StoredWheel) -> Iterator[_Row]:
    for path, binary in wheel.binaries.items():
        if absolute := [entry for entry in binary.search if is_machine_path(entry)]:
            message = f"{path} searches folders of the build machine: {', '.join(dict.fromkeys(absolute))}."
            yield "absolute-search-path", "warning", path, message, "Link without them, or take them out after linking."
        is_program = (
            binary.executable and binary.format != "pe" and not binary.extension and ".so" not in base_name(path)
        )
        if is_program and not wheel.files[path].mode & 0o100:
            severity: Severity = "warning" if is_test_path(path) else "error"
            yield (
                "not-executable",
                severity,
                path,
                f"{path} is a program without an execute bit.",
                "Pack it with mode 755.",
            )
        page = binary.page_size
        if page and page < (wanted := _LARGEST_PAGES.get(binary.arch, _SMALLEST_PAGE)):
            fatal = page < _SMALLEST_PAGE
            message = f"{path} has segments that cannot be mapped on {4 if fatal else wanted >> 10}K pages."
            hint = f"Link with -Wl,-z,max-page-size={wanted}, and strip before running patchelf, not after."
            yield "misaligned-segment", "error" if fatal else "warning", path, message, hint
        if any(part.stale_signature for part in binary.slices):
            message = f"{path} is not signed, or was changed after signing; macOS will kill a process that loads it."
            yield "stale-signature", "error", path, message, "Sign it, last: codesign --force --sign -"


def _tags(wheel: StoredWheel) -> Iterator[_Row]:
    platform = wheel.platform
    if platform is None:
        if wheel.platform_tags != ["any"]:
            message = f"the loader of {wheel.platform_tags[0]} is not modelled, so linkage was not checked."
            yield "not-checked", "note", None, message, "Test it on that platform."
        return
    if wheel.platform_tags == ["any"]:
        message = f"it is tagged for any platform, and holds libraries for {platform}."
        yield "wrong-tag", "error", next(iter(wheel.binaries)), message, "Retag it with `wheel tags`."
    elif wheel.purelib and wheel.binaries:
        message = "it holds binaries and says Root-Is-Purelib: true."
        yield ("wrong-tag", "warning", None, message, "Say false: purelib and platlib can be different folders.")
    for path, member in wheel.files.items():
        binary = member.binary
        if binary is None or binary.executable:
            continue
        archs = {part.arch for part in binary.slices} if binary.format == FORMATS[platform.system] else set()
        # Some wheels carry helpers for several platforms; a module or a lone library must fit.
        if not archs >= {*platform.archs} and (binary.extension or not wheel.binaries):
            message = f"{path} is for {SYSTEMS[binary.format]} {binary.arch}, and the wheel is tagged for {platform}."
            yield "wrong-tag", "error", path, message, "Tag the wheel for the platform that it was built for."


def _system_tags(wheel: StoredWheel) -> Iterator[_Row]:
    platform, hint = wheel.platform, "Build for an older system, or use a newer tag."
    if platform and platform.system == "macos":
        promised = oldest_system(wheel.platform_tags)
        for path, binary in wheel.binaries.items():
            for part in binary.slices:
                if part.oldest_macos > max(promised, _FIRST_ARM_MACOS if part.arch == "aarch64" else ()):
                    message = "{} is built for macOS {}.{}, newer than its tag.".format(path, *part.oldest_macos)
                    yield "wrong-tag", "warning", path, message, hint
    if not platform or platform.system != "linux":
        return
    for policy in policies(platform):
        if {*policy.tags} & {*wheel.platform_tags}:
            for path, binary in wheel.binaries.items():
                if excess := beyond_policy([binary], policy, platform):
                    message = f"{path} needs {', '.join(excess)}, which {policy.tags[0]} does not have."
                    optional = binary.executable or is_vendored(path)
                    yield "wrong-tag", "warning" if optional else "error", path, message, hint
            break


def _python_tags(wheel: StoredWheel) -> Iterator[_Row]:
    pythons = {python for python, _ in wheel.interpreters}
    if all(abi == "none" and python.startswith("py") for python, abi in wheel.interpreters):
        for path in sorted(wheel.links.python_dependent()):
            message = f"{path} depends on Python, and the wheel is tagged for every Python."
            yield "python-in-native", "error", path, message, "Move it to a wheel tagged for one interpreter."
        return
    built_for = {
        path: f"cp{found[2]}"
        for path, binary in wheel.binaries.items()
        for name in ((base_name(path), *needed_names(binary)) if binary.extension else ())
        if (found := re.search(r"(\.cpython-|\.cp|^python(?=\w+\.dll))(3\d+)", name, re.I))
    }
    if built_for and pythons.isdisjoint(built_for.values()):
        path, python = next(iter(built_for.items()))
        message = f"{path} is for {python}, and the wheel is tagged {', '.join(sorted(pythons))}."
        yield "wrong-tag", "error", path, message, "Tag the wheel for the interpreter that built it."


def _pypi(wheel: StoredWheel) -> Iterator[_Row]:
    size = wheel.size
    if size > PYPI_SIZE_LIMIT:
        message = f"it is {size >> 20} MiB; PyPI's default limit is {PYPI_SIZE_LIMIT >> 20} MiB."
        yield ("pypi-size", "warning", None, message, "Ask PyPI for a higher limit, or use an index of your own.")
    if Version(wheel.version).local:
        message = f"PyPI refuses the local version {wheel.version}."
        yield "pypi-local-version", "warning", None, message, "Publish it on an index of your own."
    for tag in wheel.platform_tags:
        if tag.startswith("linux_"):
            yield ("pypi-platform", "warning", None, f"PyPI refuses the tag {tag}.", "Run `auditwheel repair` on it.")
    if wheel.metadata.get("Metadata-Version") >= "2.4":
        for name in wheel.metadata.get_all("License-File"):
            if f"licenses/{name}" not in wheel.info:
                message = f"its License-File {name} is not in .dist-info/licenses."
                yield "pypi-license-file", "warning", name, message, "Add the file, or remove the line."
