"""Carrying edits out, on all cores, and reading each one back."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from orchestrator.base.errors import BuildError
from orchestrator.base.files import cores, new_folder
from orchestrator.formats.binaries import read_binary
from orchestrator.formats.binaries.model import Binary, DamagedBinaryError
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.split.repair import linux, windows
from orchestrator.split.repair.job import Edit


def apply_edits(wheel: Wheel, edits: Mapping[str, Edit], scratch: Path) -> Wheel:
    """Return `wheel` with its binaries edited. Raise BuildError if one does not read back as it should."""

    def apply(path: str) -> WheelFile:
        return _edited(wheel.files[path], wheel.binaries[path], edits[path], scratch)

    paths = [path for path, edit in edits.items() if edit]
    if not paths:
        return wheel
    # The largest file is the longest job, so it starts first.
    paths.sort(key=lambda path: -wheel.files[path].size)
    with ThreadPoolExecutor(cores()) as pool:
        return wheel.adding(pool.map(apply, paths))


def _edited(file: WheelFile, before: Binary, edit: Edit, scratch: Path) -> WheelFile:
    copy = file.extract(new_folder(scratch) / base_name(file.path))
    _run_editor(copy, before, edit)
    try:
        after = read_binary(copy, before.format)
    except DamagedBinaryError:
        after = None
    if after is None or not edit.took_effect(before, after):
        hint = "Strip the file before this repair, not after an earlier one, or keep it out of the split."
        raise BuildError(f"{file.path} did not read back as it was edited.", hint)
    return with_trailer_kept(file, WheelFile.from_disk(file.path, copy, file.mode, after))


def with_trailer_kept(before: WheelFile, after: WheelFile) -> WheelFile:
    """Return `after`. Raise BuildError if editing has moved or dropped data that is appended to the binary."""
    is_kept = after.size == before.size and after.binary and after.binary.has_trailer
    if before.binary and before.binary.has_trailer and not is_kept:
        message = f"{before.path} has data appended to it, which the edit of its search path or names would displace."
        raise BuildError(message, "Link it with a search path that finds its libraries in the wheel, or ship it whole.")
    return after


def _run_editor(path: Path, binary: Binary, edit: Edit) -> None:
    """The file's format chooses the tool, whatever the host is."""
    if binary.format == "elf":
        linux.edit(path, binary, edit)
    elif binary.format == "pe":
        windows.edit(path, edit)
    else:
        # Imported late, because its library is slow to import.
        from orchestrator.split.repair import macos

        macos.edit(path, binary, edit)
