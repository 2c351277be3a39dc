"""Editing ELF files with patchelf, and bundling with auditwheel."""

import os
import sys
from pathlib import Path

from orchestrator.base import process
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.wheels.packages import top_of
from orchestrator.split.repair.job import Bundling, Edit

_LARGE_PAGES = ("aarch64", "ppc64le", "loongarch64")
# They must match the user's kernel module, so no wheel may bring its own.
_DRIVERS = ("libcuda.so*", "libnvidia-*")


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
        if binary.search_inherited:
            command.append("--force-rpath")
        command += ["--set-rpath", ":".join(change.search)]
    elif change.search is not None:
        command.append("--remove-rpath")
    process.capture([*command, path])


def bundle(job: Bundling) -> None:
    # auditwheel's folder is the wheel's name followed by this suffix.
    suffix = job.folder.removeprefix(top_of(job.folder).removesuffix(".libs"))
    command = [sys.executable, "-m", "auditwheel", "repair", "-z", "0", "--no-update-tags", "--disable-isa-ext-check"]
    command.append(f"--lib-sdir={suffix}")
    command += [f"--exclude={glob}" for glob in (*job.exclude, *_DRIVERS)]
    env = process.with_path(os.environ, process.own_program("patchelf").parent)
    # manylinux images set this. Tags are decided later, for the pair.
    env.pop("AUDITWHEEL_PLAT", None)
    is_for_this_machine = sys.platform == "linux" and os.uname().machine in job.platform.archs
    if is_for_this_machine:
        folders = [*job.search, env.get("AUDITWHEEL_LD_LIBRARY_PATH", "")]
        env["AUDITWHEEL_LD_LIBRARY_PATH"] = os.pathsep.join(folder for folder in folders if folder)
    else:
        # This replaces the host's own folders, whose libraries are for another processor.
        command.append(f"--ldpaths={':'.join(job.search)}")
    process.capture([*command, "-w", job.out, job.carrier], env=env)
