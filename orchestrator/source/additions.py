"""Finding what has appeared in a tree."""

import os
from collections.abc import Container, Iterator
from pathlib import Path


def outermost_additions(root: Path, files: Container[str], folders: Container[str], prefix: str = "") -> Iterator[str]:
    """Yield the files and folders that are not among those given, without going into a new folder."""
    for entry in _entries(root / prefix):
        path = prefix + entry.name
        if not entry.is_dir(follow_symlinks=False):
            if path not in files:
                yield path
        elif path in folders:
            yield from outermost_additions(root, files, folders, f"{path}/")
        else:
            yield path


def files_at(place: Path) -> Iterator[Path]:
    """Yield the files and links under a folder. For anything else, yield the thing itself."""
    if place.is_symlink() or place.is_file():
        yield place
        return
    for entry in _entries(place):
        if entry.is_dir(follow_symlinks=False):
            yield from files_at(Path(entry.path))
        else:
            yield Path(entry.path)


def remove_empty_folders(place: Path) -> None:
    for folder, _, _ in os.walk(place, topdown=False):
        if not os.path.islink(folder) and not os.listdir(folder):
            os.rmdir(folder)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        return [entry for entry in entries if entry.name != ".git"]
