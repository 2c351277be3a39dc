"""Which source files a build really read, from Ninja's own record."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from orchestrator.errors import SplitBuildError
from orchestrator.system import process
from orchestrator.toolchain.build_folders import ninja_folders


def files_read(tree: Path, outer_build: Path, env: Mapping[str, str]) -> set[str] | None:
    """Paths relative to `tree`. None if the build left no record that can be read."""
    folders = ninja_folders([tree, outer_build])
    if not folders:
        return None
    read: set[str] = set()
    for folder in folders:
        ninja = _ninja_of(folder, env)
        try:
            headers = process.capture([ninja, "-t", "deps"], folder, env)
            # Inputs of the default target cover generators; those of build.ninja cover configuring.
            targets = process.capture([ninja, "-t", "targets", "all"], folder, env)
            roots = [name for name in ("all", "install", "build.ninja") if re.search(rf"^{name}:", targets, re.M)]
            inputs = process.capture(
                [ninja, "-t", "inputs", *(roots or re.findall(r"^(.+): ", targets, re.M))], folder, env
            )
        except SplitBuildError:
            return None
        names = {line[4:] for line in headers.splitlines() if line.startswith("    ")}
        names |= {shlex.split(line)[0] if line[0] in "'\"" else line for line in inputs.splitlines() if line}
        paths = {Path(os.path.realpath(folder / name)) for name in names}
        read |= {path.relative_to(tree).as_posix() for path in paths if path.is_relative_to(tree)}
    return read


def _ninja_of(folder: Path, env: Mapping[str, str]) -> str:
    """The Ninja that made the record: another version may discard it as unreadable."""
    cache = folder / "CMakeCache.txt"
    text = cache.read_text("utf-8", "replace") if cache.is_file() else ""
    found = re.search(r"^CMAKE_MAKE_PROGRAM:\w+=(.+)$", text, re.M)
    return shutil.which(found[1] if found else "ninja", path=env.get("PATH")) or "ninja"
