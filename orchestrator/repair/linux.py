"""Editing ELF files with patchelf, and bundling with auditwheel."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator.binaries.model import Binary
from orchestrator.repair.edits import Edit
from orchestrator.system import process
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import top_of

_LARGE_PAGES = ("aarch64", "ppc64le", "loongarch64")
DRIVERS = ("libcuda.so*", "libnvidia-*")


def edit(path: Path, binary: Binary, change: Edit) -> None:
    command: list[str | Path] = [process.own_program("patchelf")]
    if binary.arch in _LARGE_PAGES:
        command += ["--page-size", "65536"]
    for old, new in change.renames.items():
        command += ["--replace-needed", old, new]
    if change.soname:
        command += ["--set-soname", change.soname]
    if change.search:
        # patchelf turns an RPATH into a RUNPATH unless told not to, and the two search differently.
        command += ["--force-rpath"] * binary.search_inherited + ["--set-rpath", ":".join(change.search)]
    elif change.search is not None:
        command += ["--remove-rpath"]
    process.capture([*command, path])


def bundle(carrier: Path, out: Path, wheel: Wheel, folder: str, exclude: Sequence[str], search: Sequence[str]) -> None:
    assert wheel.platform
    suffix = folder[len(top_of(folder).removesuffix(".libs")) :]
    command = [sys.executable, "-m", "auditwheel", "repair", "-z", "0", "--no-update-tags", "--disable-isa-ext-check"]
    command += [f"--lib-sdir={suffix}", *(f"--exclude={glob}" for glob in (*exclude, *DRIVERS))]
    env = process.with_path(os.environ, process.own_program("patchelf").parent)
    env.pop("AUDITWHEEL_PLAT", None)  # manylinux images set it; tags are decided later, for the pair
    if sys.platform == "linux" and os.uname().machine in wheel.platform.archs:
        env["AUDITWHEEL_LD_LIBRARY_PATH"] = os.pathsep.join(
            filter(None, [*search, env.get("AUDITWHEEL_LD_LIBRARY_PATH")])
        )
    else:
        command.append(f"--ldpaths={':'.join(search)}")
    process.capture([*command, "-w", out, carrier], env=env)
