"""The folders that CMake, Ninja and setuptools keep between builds."""

import os
from contextlib import suppress
from pathlib import Path

from orchestrator.system.files import remove
from orchestrator.toolchain.sources import Snapshot


def build_folders(root: Path) -> list[Path]:
    """The CMake, Meson and Ninja build folders at or a little below `root`."""
    found = []
    for parent, folders, files in os.walk(root):
        if {"build.ninja", "CMakeCache.txt", "CMakeFiles"} & {*files, *folders}:
            found.append(Path(parent))
            folders.clear()
        elif len(Path(parent).relative_to(root).parts) >= 3:
            folders.clear()
    return found


def ninja_folders(roots: list[Path]) -> list[Path]:
    """The build folders under `roots`, if Ninja runs them all; otherwise none."""
    folders = [folder for root in roots for folder in build_folders(root)]
    return folders if all((folder / "build.ninja").is_file() for folder in folders) else []


def discard_stale_output(roots: list[Path], sources: Snapshot, reconfigure: bool) -> None:
    """Remove what build tools would reuse without noticing that it is out of date. Objects stay."""
    tree = roots[0]
    for folder in (folder for root in roots for folder in build_folders(root)):
        with suppress(FileNotFoundError):
            for line in (folder / "install_manifest.txt").read_text("utf-8", "surrogateescape").splitlines():
                installed = Path(os.path.normpath(line))
                if installed.is_relative_to(tree) and installed.relative_to(tree).as_posix() not in sources:
                    remove(installed)
        if reconfigure:
            # Globs and option defaults are read only when configuring.
            remove(folder / "CMakeCache.txt")
    _remove_staging(tree, sources)


def _remove_staging(tree: Path, sources: Snapshot) -> None:
    """setuptools packs whatever these hold or list, and does not notice an edited header."""
    for pattern in ("build/lib", "build/lib.*", "build/bdist.*", "build/scripts-*", "*.egg-info", "*/*.egg-info"):
        for folder in tree.glob(pattern):
            name = folder.relative_to(tree).as_posix()
            is_cmake_output = name == "build/lib" and (tree / "build/CMakeFiles").exists()
            if not is_cmake_output and not any(path.startswith(f"{name}/") for path in sources):
                remove(folder)
