"""Telling the files that a build made in the checkout from those that its user saved at the same time."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from orchestrator.binaries import sniff
from orchestrator.inputs.build_folders import build_folders, installed_files, object_folders, staging_folders
from orchestrator.inputs.ninja import Ninja
from orchestrator.source.snapshot import Snapshot
from orchestrator.wheels.file import WheelFile

_OBJECT_SUFFIXES = (".o", ".obj")
_WRITTEN_BY_HAND = re.compile(r"(?!CMake|install_manifest).*\.(md|rst|txt|patch|diff|ipynb)")


class Authorship:
    """The evidence that one build has left. Paths are relative to the checkout."""

    def __init__(
        self, root: Path, outer_build: Path, old_folders: Collection[str], snapshot: Snapshot, packed: Collection[str]
    ) -> None:
        """`packed` has the digests of the files in the wheel that the build made."""
        self._root, self._packed = root, packed
        tool_folders = build_folders(root)
        work_folders = [*tool_folders, *staging_folders(root), *object_folders(root)]
        names = {folder.relative_to(root).as_posix() for folder in work_folders}
        self._work_prefixes = tuple(f"{name}/" for name in names.difference(old_folders))
        self._tool_folders = set(tool_folders)
        self._recorded: set[Path] = set()
        for folder in (*tool_folders, *build_folders(outer_build)):
            self._recorded.update(installed_files(folder))
            self._recorded.update(Path(os.path.normpath(folder / name)) for name in Ninja(folder, {}).outputs())
        self._originals = {(os.path.basename(path), file.wheel_digest) for path, file in snapshot.items()}

    def is_work_folder(self, path: str) -> bool:
        return path == "dist" or f"{path}/".startswith(self._work_prefixes)

    def is_builds_own(self, path: str) -> bool:
        file = self._root / path
        if file in self._recorded or (file.suffix == ".pyc" and file.parent.name == "__pycache__"):
            return True
        if path.startswith(self._work_prefixes):
            return not (file.parent in self._tool_folders and _WRITTEN_BY_HAND.fullmatch(file.name))
        return file.is_file() and self._can_be_made_again(file)

    def _can_be_made_again(self, file: Path) -> bool:
        """Whether the file is an object, or went into the wheel as a binary or as the copy of a source file."""
        with file.open("rb") as opened:
            is_binary = sniff(opened.read(8)) is not None
        if is_binary and file.suffix in _OBJECT_SUFFIXES:
            return True
        content = WheelFile.from_disk(file.name, file, 0)
        # A new, empty __init__.py equals many a source file.
        is_copy = (file.name, content.digest) in self._originals and content.size > 0
        return content.digest in self._packed and (is_binary or is_copy)
