"""The folders that CMake, Meson, Ninja and setuptools keep between builds."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_MARKS = {"build.ninja", "CMakeCache.txt", "CMakeFiles"}
_DEEPEST = 3
_OUTPUT_COLUMN = 3
_STAGING_GLOBS = ("build/lib", "build/lib.*", "build/bdist.*", "build/scripts-*", "*.egg-info", "*/*.egg-info")
# setuptools' `build_base` gives `build` another name. Then only these show, as in `lib.linux-x86_64-cpython-312`.
PLATFORM_FOLDER = re.compile(
    r"(^|/)((lib|temp)\.[^/]+-(cpython-\d|pypy\d|\d\.\d+(?=/))|bdist\.(linux-|macosx-|win|mingw|freebsd-))[^/]*/"
)


def build_folders(root: Path) -> list[Path]:
    """Return the CMake, Meson and Ninja build folders at or a little below `root`."""
    found = []
    for parent, folders, files in os.walk(root):
        depth = parent.count(os.sep) - str(root).count(os.sep)
        if not _MARKS.isdisjoint([*files, *folders]):
            found.append(Path(parent))
            folders.clear()
        elif depth >= _DEEPEST:
            folders.clear()
    return found


def ninja_folders(roots: list[Path]) -> list[Path]:
    """Return the build folders under `roots`, if Ninja runs them all; otherwise none."""
    folders = [folder for root in roots for folder in build_folders(root)]
    return folders if all((folder / "build.ninja").is_file() for folder in folders) else []


def ninja_outputs(build_folder: Path) -> set[Path]:
    """Return every file that Ninja has made there."""
    log = build_folder / ".ninja_log"
    lines = log.read_text("utf-8", "surrogateescape").splitlines() if log.exists() else []
    # A killed Ninja may leave half a line.
    rows = [line.split("\t") for line in lines if line.count("\t") > _OUTPUT_COLUMN]
    return {Path(os.path.normpath(build_folder / row[_OUTPUT_COLUMN])) for row in rows}


def installed_files(build_folder: Path) -> Iterator[Path]:
    """Yield what the folder's last install step wrote."""
    for name in ("install_manifest.txt", "meson-logs/install-log.txt"):
        record = build_folder / name
        lines = record.read_text("utf-8", "surrogateescape").splitlines() if record.is_file() else []
        yield from (Path(os.path.normpath(line)) for line in lines if os.path.isabs(line))


def staging_folders(tree: Path) -> list[Path]:
    """Return where setuptools gathers a wheel. It packs whatever these hold, and does not notice an edited header."""
    folders = [folder for pattern in _STAGING_GLOBS for folder in tree.glob(pattern)]
    folders += _platform_folders(tree, "lib") + _platform_folders(tree, "bdist")
    if (tree / "build/CMakeFiles").exists():
        # Then build/lib is where CMake puts its libraries.
        return [folder for folder in folders if folder != tree / "build/lib"]
    return folders


def object_folders(tree: Path) -> list[Path]:
    """Return where setuptools compiles."""
    return [*tree.glob("build/temp.*"), *_platform_folders(tree, "temp")]


def _platform_folders(tree: Path, kind: str) -> list[Path]:
    """Return setuptools' folders of one kind that are not under `build`."""
    folders = [folder for folder in tree.glob(f"*/{kind}.*") if folder.parent.name != "build"]
    return [folder for folder in folders if PLATFORM_FOLDER.match(f"{folder.name}/")]
