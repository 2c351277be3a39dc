"""Renaming a DLL's imports and bundling DLLs, both with delvewheel."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import base_name
from orchestrator.repair.edits import Edit
from orchestrator.system import process
from orchestrator.wheels.model import Wheel

_DELVEWHEEL = (sys.executable, "-m", "delvewheel")
DRIVERS = ("nvcuda.dll", "nvml.dll")


def edit(path: Path, binary: Binary, change: Edit) -> None:
    changes = [word for old, new in change.renames.items() for word in ("-change", old, new)]
    process.capture([*_DELVEWHEEL, "replace-needed", *changes, path])


def bundle(carrier: Path, out: Path, wheel: Wheel, folder: str, exclude: Sequence[str], search: Sequence[str]) -> None:
    command = [*_DELVEWHEEL, "repair", "--analyze-existing", "--analyze-existing-exes"]
    # An import library records its DLL's name, so a DLL that others link against must keep it.
    stems = [base_name(path).partition(".")[0] for path in wheel.files if path.endswith((".lib", ".dll.a"))]
    linked = [f"{name}.dll" for stem in stems for name in {stem, stem.removeprefix("lib")}]
    for option, values in (("--exclude", [*exclude, *DRIVERS]), ("--add-path", search), ("--no-mangle", linked)):
        command += [option, os.pathsep.join(values)] if values else []
    process.capture([*command, "-w", out, carrier])
