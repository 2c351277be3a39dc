"""Renaming a DLL's imports and bundling DLLs, both with delvewheel."""

import os
import sys
from pathlib import Path

from orchestrator.base import process
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import is_import_library
from orchestrator.split.repair.job import Bundling, Edit

_DELVEWHEEL = (sys.executable, "-m", "delvewheel")
_DRIVERS = ("nvcuda.dll", "nvml.dll")


def edit(path: Path, change: Edit) -> None:
    command = [*_DELVEWHEEL, "replace-needed"]
    for old, new in change.renames.items():
        command += ["-change", old, new]
    process.capture([*command, path])


def bundle(job: Bundling) -> None:
    command = [*_DELVEWHEEL, "repair", "--analyze-existing", "--analyze-existing-exes"]
    options = {"--exclude": [*job.exclude, *_DRIVERS], "--add-path": job.search, "--no-mangle": _linked_dlls(job.wheel)}
    for option, values in options.items():
        if values:
            command += [option, os.pathsep.join(values)]
    process.capture([*command, "-w", job.out, job.carrier])


def _linked_dlls(wheel: Wheel) -> list[str]:
    """An import library records its DLL's name, so a DLL that others link against must keep that name."""
    names = []
    for path in filter(is_import_library, wheel.files):
        stem = base_name(path).partition(".")[0]
        names += [f"{stem}.dll", f"{stem.removeprefix('lib')}.dll"]
    return list(dict.fromkeys(names))
