"""Making a wheel of whatever a native phase installed into a prefix."""

import os
from pathlib import Path

from packaging.tags import Tag

from orchestrator.binaries import read_binary, sniff
from orchestrator.binaries.model import Binary, DamagedBinaryError
from orchestrator.errors import BuildError
from orchestrator.source.metadata import declared_by, licence_files_in
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.metadata import Metadata
from orchestrator.wheels.model import Wheel, by_path

# How pkg-config's and CMake's files name the folder that they lie in.
_OWN_FOLDER = {".pc": "${pcfiledir}", ".cmake": "${CMAKE_CURRENT_LIST_DIR}"}
# `man` and `info` never look inside site-packages.
_MANUALS = ("man", "share/man", "share/info")


def wheel_of_prefix(
    prefix: Path, package: str, name: str, version: str, library_source: Path, source: Path | None = None
) -> Wheel:
    """Put the prefix's files under `package`, with the licences and links that the project in `source` declares.

    The licence files in `library_source` come too. Raise BuildError if nothing was installed.
    """
    source = source or library_source
    installed = [path for path in sorted(prefix.rglob("*")) if path.is_file() and _is_of_use(path.relative_to(prefix))]
    if not installed:
        raise BuildError("The native phase installed nothing.", "Its commands must install into {prefix}.")
    declared = declared_by(source)
    licence_paths = {*declared.licence_files, *licence_files_in(library_source)}
    # By their paths in the source, so that the project's LICENSE and the library's are both kept.
    licences = {path.relative_to(source).as_posix(): path for path in sorted(licence_paths)}
    headers = [("Metadata-Version", "2.4"), ("Name", name), ("Version", version), *declared.headers]
    headers += [("License-File", place) for place in licences]
    return Wheel(
        metadata=Metadata(tuple(headers)),
        tags=frozenset({Tag("py3", "none", "any")}),
        files=by_path(_wheel_file(path, prefix, package) for path in installed),
        info=by_path(WheelFile.of(f"licenses/{place}", path.read_bytes()) for place, path in licences.items()),
    )


def _is_of_use(installed: Path) -> bool:
    # libtool's .la files hold absolute paths, and nothing needs them.
    return installed.suffix != ".la" and not any(map(installed.is_relative_to, _MANUALS))


def _wheel_file(path: Path, prefix: Path, package: str) -> WheelFile:
    place = f"{package}/{path.relative_to(prefix).as_posix()}"
    mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
    if path.suffix in _OWN_FOLDER:
        return WheelFile.of(place, _relocatable(path, prefix), mode)
    return WheelFile.from_disk(place, path, mode, binary_at(path))


def _relocatable(path: Path, prefix: Path) -> bytes:
    """Return a pkg-config or CMake file that finds the prefix from its own folder, wherever it is installed."""
    way_up = Path(os.path.relpath(prefix, path.parent)).as_posix()
    relative = f"{_OWN_FOLDER[path.suffix]}/{way_up}".encode()
    absolute = os.fsencode(prefix.as_posix())
    escaped = absolute.replace(b" ", b"\\ ")
    return path.read_bytes().replace(escaped, relative).replace(absolute, relative)


def binary_at(path: Path) -> Binary | None:
    with path.open("rb") as file:
        kind = sniff(file.read(8))
    try:
        return read_binary(path, kind) if kind else None
    except DamagedBinaryError:
        return None  # data that starts like a binary
