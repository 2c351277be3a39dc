"""One compile_commands.json for both phases that names the checkout's files, for clangd and editors."""

import os
import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from orchestrator.base import records
from orchestrator.base.files import write_whole
from orchestrator.build.backend.compilers import recorded_calls
from orchestrator.build.freshness.build_folders import build_folders
from orchestrator.build.freshness.observation import is_compile_unit
from orchestrator.build.planning.task import Task
from orchestrator.formats.wheels.packages import is_header
from orchestrator.formats.wheels.paths import folders_of

_FOLDER_FLAGS = ("-isystem", "-iquote", "-idirafter", "-I")
# With these, a tool that runs a command would write into the checkout.
_OUTPUT_FLAGS = ("-o", "-MF", "-MT", "-MQ")
_DEPFILE_FLAGS = ("-MD", "-MMD")


class _DatabaseEntry(msgspec.Struct):
    directory: str
    command: str
    file: str


def database_path(task: Task) -> Path:
    return task.paths.tree.parent / "compile_commands.json"


def update_database(task: Task) -> None:
    """Put the commands of the task's last build in place of earlier ones for the same files."""
    path = database_path(task)
    mirror = task.project.tree(task.paths).path
    translator = _Translator(task, mirror)
    entries = {
        entry.file: entry for entry in records.load(path, list[_DatabaseEntry]) or () if os.path.exists(entry.file)
    }
    for found in _recorded(task, mirror):
        if entry := translator.translated(found):
            entries[entry.file] = entry
    document = msgspec.json.encode([entries[file] for file in sorted(entries)])
    write_whole(path, msgspec.json.format(document, indent=1))


def _recorded(task: Task, mirror: Path) -> Iterator[_DatabaseEntry]:
    """Our own record comes last, and wins. CMake's and Meson's have the compilers that we do not stand in front of."""
    for folder in (*build_folders(mirror), *build_folders(task.paths.build)):
        yield from records.load(folder / "compile_commands.json", list[_DatabaseEntry]) or ()
    for call in recorded_calls(task):
        if call.source:
            yield _DatabaseEntry(call.folder, shlex.join(call.words), call.source)


def _words_of(command: str) -> list[str]:
    try:
        return shlex.split(command, posix=os.name != "nt")
    except ValueError:
        return []


class _Translator:
    def __init__(self, task: Task, mirror: Path) -> None:
        self._mirror = mirror
        self._checkout = task.project.source
        self._files = task.project.snapshot
        self._folders = {*folders_of(self._files), "."}
        self._places: dict[tuple[str, str], list[str]] = {}

    def translated(self, entry: _DatabaseEntry) -> _DatabaseEntry | None:
        """Return the entry as it would be for the checkout. None if it compiles no file of that."""
        source = self._in_mirror(os.path.join(entry.directory, entry.file))
        if source not in self._files or not is_compile_unit(source) or " -c " not in entry.command:
            return None
        file = str(self._checkout / source)
        words = iter(_words_of(entry.command))
        arguments = []
        for word in words:
            flag = next(filter(word.startswith, _FOLDER_FLAGS), None)
            if flag:
                folder = word.removeprefix(flag) or next(words, "")
                arguments += [flag + place for place in self._places_of(entry.directory, folder)]
            elif word == "-include":
                arguments += [word, self._places_of(entry.directory, next(words, ""))[0]]
            elif word in _OUTPUT_FLAGS:
                next(words, None)
            elif word not in _DEPFILE_FLAGS:
                arguments.append(file if word == entry.file else word)
        return _DatabaseEntry(str(self._checkout), shlex.join(arguments), file)

    def _places_of(self, directory: str, name: str) -> list[str]:
        """Return where to find what a command finds at `name`. Headers that a build made are only in the mirror."""
        if (directory, name) not in self._places:
            absolute = os.path.normpath(os.path.join(directory, name))
            path = self._in_mirror(absolute)
            places = [str(self._checkout / path)] if path in self._folders or path in self._files else []
            if not places or path in self._folders_with_generated_headers:
                places.append(absolute)
            self._places[directory, name] = places
        return self._places[directory, name]

    def _in_mirror(self, absolute: str) -> str:
        """Return a path relative to the mirror. That of a file outside it starts with `..`."""
        return Path(os.path.relpath(absolute, self._mirror)).as_posix()

    @cached_property
    def _folders_with_generated_headers(self) -> set[str]:
        generated = []
        for parent, _, names in os.walk(self._mirror):
            folder = self._in_mirror(parent)
            paths = (f"{folder}/{name}".removeprefix("./") for name in names)
            generated += [path for path in paths if is_header(path) and path not in self._files]
        return {*folders_of(generated), "."} if generated else set()
