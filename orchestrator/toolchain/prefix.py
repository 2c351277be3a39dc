"""Making a wheel of whatever a native phase installed into a prefix."""

import os
from pathlib import Path

from packaging.tags import Tag

from orchestrator.binaries import read_binary, sniff
from orchestrator.binaries.model import DamagedBinaryError
from orchestrator.errors import BuildError
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.metadata import Metadata
from orchestrator.wheels.model import Wheel, by_path

_OWN_FOLDER = {".pc": "${pcfiledir}", ".cmake": "${CMAKE_CURRENT_LIST_DIR}"}
_LICENCE_GLOBS = ("LICEN[CS]E*", "COPYING*", "NOTICE*")


def wheel_of_prefix(prefix: Path, package: str, name: str, version: str, licence_folder: Path) -> Wheel:
    files = {}
    for path in sorted(prefix.rglob("*")):
        # libtool's .la files hold absolute paths, and nothing needs them.
        if path.is_file() and path.suffix != ".la":
            place = f"{package}/{path.relative_to(prefix).as_posix()}"
            files[place] = _member(place, path, prefix)
    if not files:
        raise BuildError("The native phase installed nothing.", "Its commands must install into {prefix}.")
    licences = sorted(path for glob in _LICENCE_GLOBS for path in licence_folder.glob(glob) if path.is_file())
    headers = [("Metadata-Version", "2.4"), ("Name", name), ("Version", version)]
    return Wheel(
        metadata=Metadata((*headers, *(("License-File", path.name) for path in licences))),
        tags=frozenset({Tag("py3", "none", "any")}),
        files=files,
        info=by_path(WheelFile.of(f"licenses/{path.name}", path.read_bytes()) for path in licences),
    )


def _member(place: str, path: Path, prefix: Path) -> WheelFile:
    mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
    if path.suffix in _OWN_FOLDER:
        way = f"{_OWN_FOLDER[path.suffix]}/{Path(os.path.relpath(prefix, path.parent)).as_posix()}".encode()
        absolute = os.fsencode(prefix.as_posix())
        return WheelFile.of(
            place, path.read_bytes().replace(absolute.replace(b" ", b"\\ "), way).replace(absolute, way), mode
        )
    with path.open("rb") as file:
        kind = sniff(file.read(8))
    try:
        return WheelFile.from_disk(place, path, mode, read_binary(path, kind) if kind else None)
    except DamagedBinaryError:
        return WheelFile.from_disk(place, path, mode)  # data that starts like a binary
