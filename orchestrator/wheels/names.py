"""Wheel files as people give them: by folder or pattern, and under the names that browsers choose."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from orchestrator.errors import InputError

# What browsers and file managers add to the name of a second copy.
_COPY_MARK = re.compile(r"( ?\(\d+\)|( -)? [Cc]opy( \d+)?)+(?=\.whl$)")


def proper_name(path: Path) -> str:
    """Return the name that the wheel was published under. curl leaves a local version's + as %2B."""
    return _COPY_MARK.sub("", unquote(path.name))


def wheel_paths(arguments: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Turn files, folders and patterns into wheel files. Raise InputError for a folder that has none.

    Shells on Windows expand neither patterns nor `~`, and no shell does inside quotes.
    """
    paths: list[Path] = []
    for argument in arguments:
        path = Path(os.path.expanduser(argument))
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))
        # With no match the path stays, and reading it says that there is no such file.
        for match in matches or [path]:
            paths += _wheels_in(match) if match.is_dir() else [match]
    return list(dict.fromkeys(paths))


def _wheels_in(folder: Path) -> list[Path]:
    # Names with a leading dot are what macOS adds beside each file on a foreign disk.
    wheels = sorted(path for path in folder.glob("*.whl") if not path.name.startswith("."))
    if not wheels:
        raise InputError(f"The folder {folder} holds no wheel.", "Give .whl files, or a folder that has some.")
    return wheels
