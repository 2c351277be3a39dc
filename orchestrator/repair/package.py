"""The native wheel's import package: its identity, and the folders that downstream builds ask for."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

from orchestrator.repair.generated import generate
from orchestrator.wheels.file import DATA, WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, is_test_path

_FUNCTIONS = ("get_cmake_dir", "get_include", "get_library_dir", "get_pkgconfig_dir")


def build_id(wheel: Wheel) -> str:
    lines = (f"{path} {wheel.files[path].digest}\n" for path in sorted(wheel.binaries))
    return hashlib.sha256("".join(lines).encode()).hexdigest()[:16]


def library_folders(wheel: Wheel) -> list[str]:
    """The fullest first."""
    sizes: Counter[str] = Counter()
    for path, binary in sorted(wheel.binaries.items()):
        if not binary.executable:
            sizes[folder_of(path)] += 0 if is_test_path(folder_of(path)) else wheel.files[path].size
    return [folder for folder, _ in sizes.most_common()]


def with_package(native: Wheel, thin_paths: Iterable[str]) -> Wheel:
    manifest = native.manifest
    assert manifest
    package = manifest.package
    paths = [*sorted(native.files), *sorted(path for path in thin_paths if not path.startswith(DATA))]

    def first(name: str, default: str) -> str:
        pattern = re.compile(rf"(\w+/(?:[^/]+/)?{name})/")
        return next((found[1] for path in paths if (found := pattern.match(path))), default)

    # A package that the native phase brought keeps its own __init__.py.
    module = "_folders" if f"{package}/__init__.py" in native.files else "__init__"
    generated = {
        f"{package}/{module}.py": generate(
            f"{package}/{module}.py",
            "native_init",
            _LIBRARY_FOLDER=next(iter(manifest.library_folders), package),
            _INCLUDE_FOLDER=first("include", f"{package}/include"),
            _CMAKE_FOLDER=first("cmake", package),
            _PKGCONFIG_FOLDER=first("pkgconfig", f"{package}/lib/pkgconfig"),
        ),
        f"{package}/__main__.py": generate(
            f"{package}/__main__.py", "native_main", MODULE=f"{package}.{module}".removesuffix(".__init__")
        ),
    }
    files = {**generated, **native.files}
    if init := native.files.get(f"{package}/__init__.py"):
        code = init.read()
        if names := [name for name in _FUNCTIONS if name.encode() not in code]:
            line = f"\nfrom ._folders import {', '.join(names)}  # added by split-build\n"
            files[f"{package}/__init__.py"] = init.rewritten(code + line.encode())
    declared = native.info.get("entry_points.txt", WheelFile.of("", "")).read()
    if b"[cmake.prefix]" not in declared:
        declared += f"\n[cmake.prefix]\n{package} = {package}\n".encode()
    info = {**native.info, "entry_points.txt": WheelFile.of("entry_points.txt", declared.lstrip())}
    return with_version(native.with_files(files.values()).with_info(info.values()), native.version)


def with_version(native: Wheel, version: str) -> Wheel:
    """Stamp a native wheel. Its libraries, and so its build id, stay as they are."""
    assert native.manifest
    identity = (
        f'"""What thin wheels check at import."""\n\nVERSION = {version!a}\nBUILD_ID = {native.manifest.build_id!a}\n'
    )
    file = WheelFile.of(f"{native.manifest.package}/_identity.py", identity)
    return native.adding([file]).with_field("Version", [version])
