"""Taking from a Ninja build what may be stale, and keeping the objects, which cost the most to make."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from orchestrator.base.files import remove
from orchestrator.build.freshness.build_folders import CONFIGURATION_FILES
from orchestrator.build.freshness.ninja import Ninja
from orchestrator.build.source.refresh import SourceEdit
from orchestrator.build.source.trees import files_at, remove_empty_folders

_OBJECTS = (".o", ".obj")
_NAME_IN_INCLUDE = re.compile(rb"""["</]([^"<>/\s]+)[">]""")


def relink(ninjas: Sequence[Ninja]) -> None:
    """Ninja does not watch a library that a link names with -l."""
    for ninja in ninjas:
        ninja.forget_outputs_except({*ninja.objects(), "build.ninja"})


def reconfigure(ninjas: Sequence[Ninja], additions: Iterable[Path], edits: Sequence[SourceEdit]) -> None:
    """Make the next build configure afresh, and run every command but the compilers' again."""
    moved_headers = {os.path.basename(edit.path) for edit in edits if edit.may_change_an_include}
    deleted = {os.path.basename(edit.path) for edit in edits if edit.after is None}
    generated_sources: set[Path] = set()
    for ninja in ninjas:
        compiled = ninja.compiled_files()
        objects = ninja.objects()
        if doubtful := _may_resolve_otherwise(ninja.folder, compiled, moved_headers):
            objects.difference_update(ninja.objects_using(doubtful))

        outputs = _places(ninja, ninja.outputs())
        kept = outputs & _places(ninja, compiled | objects)
        generated_sources |= kept
        for output in outputs - kept - _places(ninja, ["build.ninja"]):
            if not output.is_dir():
                remove(output)
        ninja.forget_outputs_except(objects)
        for name in CONFIGURATION_FILES:
            remove(ninja.folder / name)
        # Nothing says what the objects of a nested build were made from.
        own_objects = _places(ninja, ninja.objects()) | outputs
        _remove_all(file for file in files_at(ninja.folder) if file.suffix in _OBJECTS and file not in own_objects)
        if deleted:
            # Configuring copies files into the build folder, and never takes one away.
            _remove_all(file for file in files_at(ninja.folder) if file.name in deleted)

    build_folders = tuple(os.path.join(ninja.folder, "") for ninja in ninjas)
    for added in additions:
        outside = (file for file in files_at(added) if not str(file).startswith(build_folders))
        _remove_all(file for file in outside if file not in generated_sources)
        if not any(folder.startswith(os.path.join(added, "")) for folder in build_folders):
            remove_empty_folders(added)


def _may_resolve_otherwise(folder: Path, compiled: Collection[str], names: Collection[str]) -> set[str]:
    """Return the compiled files that a new or deleted file of one of these names may hide, or that ask for one."""
    if not names:
        return set()
    wanted = {os.fsencode(name) for name in names}

    def asks_for_one(path: Path) -> bool:
        text = path.read_bytes() if path.is_file() else b""
        return b"__has_include" in text and not wanted.isdisjoint(_NAME_IN_INCLUDE.findall(text))

    return {path for path in compiled if os.path.basename(path) in names or asks_for_one(folder / path)}


def _places(ninja: Ninja, names: Iterable[str]) -> set[Path]:
    return {Path(os.path.normpath(ninja.folder / name)) for name in names}


def _remove_all(files: Iterable[Path]) -> None:
    for file in list(files):
        remove(file)
