"""Carrying edits out, on all cores, and reading each one back."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from types import ModuleType

from orchestrator.binaries import read_binary
from orchestrator.binaries.model import DamagedBinaryError
from orchestrator.binaries.names import base_name
from orchestrator.errors import BuildError
from orchestrator.repair.edits import Edit
from orchestrator.system.files import cores, new_folder
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import Wheel


def tools_for(wheel: Wheel) -> ModuleType:
    """The module for the wheel's platform, whatever the host is."""
    assert wheel.platform
    return import_module(f"{__package__}.{wheel.platform.system}")


def apply_edits(wheel: Wheel, edits: Mapping[str, Edit], scratch: Path) -> Wheel:
    def apply(path: str) -> WheelFile:
        member, before = wheel.files[path], wheel.binaries[path]
        copy = member.extract(new_folder(scratch) / base_name(path))
        tools_for(wheel).edit(copy, before, edits[path])
        try:
            after = read_binary(copy, before.format)
        except DamagedBinaryError:
            after = None
        if after is None or not edits[path].took_effect(before, after):
            hint = "Strip the file before this repair, not after an earlier one, or keep it out of the split."
            raise BuildError(f"{path} did not read back as it was edited.", hint)
        return WheelFile.from_disk(path, copy, member.mode, after)

    paths = sorted((path for path, edit in edits.items() if edit), key=lambda path: -wheel.files[path].size)
    with ThreadPoolExecutor(cores()) as pool:
        return wheel.adding(pool.map(apply, paths))
