"""Where a build cannot be traced: what it used, by the record of its compiler calls."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from orchestrator.audit.linkage.system import is_system_library
from orchestrator.base.errors import SplitBuildError
from orchestrator.build.freshness.observation import OBJECT_SUFFIXES
from orchestrator.formats.binaries import read_binary
from orchestrator.formats.binaries.model import Binary, DamagedBinaryError
from orchestrator.formats.wheels.model import Wheel
from orchestrator.host.compilers import ask_compiler, compiler_command
from orchestrator.payload.compiler.settings import CallRecord

_SYSTEM_INCLUDE = "/usr/include"
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_SYSTEM_PROGRAMS = ("/usr/", "/bin/", "/sbin/", "/opt/homebrew/", "/System/", "/mnt/c/")
# The interpreter has its own place in a key, and these do not shape a wheel.
_HARMLESS_PROGRAM = re.compile(r"(python|pip)[\d.]*|uv|git|ninja|cmake|meson|s?ccache")


@dataclass(frozen=True)
class RecordedCalls:
    """Paths are absolute."""

    calls: Sequence[CallRecord]
    env: Mapping[str, str]

    @cached_property
    def files(self) -> set[str]:
        """What the compilers read, and each file that a command names, such as an archive or a version script."""
        names = {(call.folder, name) for call in self.calls for name in call.reads or ()}
        for call in self.calls:
            names.update((call.folder, part) for word in call.words[1:] for part in re.split("[=,]", word))
        return set(filter(os.path.isfile, (os.path.join(folder, name) for folder, name in names)))

    def explains(self, files: Iterable[Path]) -> bool:
        """Whether every object among the files that the build made comes from a call that listed what it read."""
        outputs = {os.path.normpath(os.path.join(call.folder, call.output)) for call in self.calls}
        objects = {str(file) for file in files if file.suffix in OBJECT_SUFFIXES}
        return bool(self.calls) and objects <= outputs and all(call.reads is not None for call in self.calls)

    def places_used(self) -> set[str]:
        """Return the files that were read, the paths tried in vain, and the folders that may hide a header."""
        return {*self.files, *self._linked_libraries(), *self._hiding_places(), *self._package_files()}

    @cached_property
    def link_folders(self) -> list[str]:
        return [*self._folders_after("-L"), *_folders_in(self.env, "LIBRARY_PATH")]

    def _hiding_places(self) -> list[str]:
        folders = {*_folders_in(self.env, *_INCLUDE_VARIABLES), *self._folders_after("-I", "-isystem", "-iquote")}
        # Every package that is installed adds headers here, and compilers search it last.
        folders.discard(_SYSTEM_INCLUDE)
        system_headers = [path for path in self.files if os.path.dirname(path) == _SYSTEM_INCLUDE]
        return [*folders, *(f"/usr/local/include/{os.path.basename(path)}" for path in system_headers)]

    def _package_files(self) -> Iterator[str]:
        """Nothing records which of these pkg-config read."""
        for folder in _folders_in(self.env, "PKG_CONFIG_PATH"):
            yield from map(str, Path(folder).glob("*.pc"))

    def _linked_libraries(self) -> Iterator[str]:
        """Yield each place where the linker may have found a library that was named with -l."""
        for name in {name for _, name in self._values_after("-l")}:
            files = [name[1:]] if name.startswith(":") else [f"lib{name}{end}" for end in (".so", ".dylib", ".a")]
            for file in files:
                yield from (os.path.join(folder, file) for folder in self.link_folders)
                yield from filter(os.path.isfile, (os.path.join(folder, file) for folder in _system_folders(self.env)))

    def _folders_after(self, *flags: str) -> list[str]:
        return list(dict.fromkeys(os.path.join(*value) for flag in flags for value in self._values_after(flag)))

    def _values_after(self, flag: str) -> Iterator[tuple[str, str]]:
        """Yield each value of the flag, with the folder of its call."""
        for call in self.calls:
            for word, following in zip(call.words, [*call.words[1:], ""], strict=True):
                if word.startswith(flag):
                    yield call.folder, word.removeprefix(flag) or following


def libraries_loaded_by(wheel: Wheel, env: Mapping[str, str], search: Sequence[str]) -> Iterator[str]:
    """Yield the outside libraries that the wheel's binaries load, and that repair may copy into it."""
    seen = {os.path.basename(path) for path in wheel.binaries}
    waiting = list(wheel.binaries.values())
    named = [*search, *_folders_in(env, "LD_LIBRARY_PATH", "LIBRARY_PATH"), *_system_folders(env)]
    while waiting:
        binary = waiting.pop()
        for need in binary.needs:
            if need.name in seen:
                continue
            seen.add(need.name)
            places = [os.path.join(folder, need.name) for folder in (*binary.search, *named)]
            found = list(filter(os.path.isfile, places))
            yield from found
            # Repair bundles neither a system library nor what that needs.
            if found and not (wheel.platform and is_system_library(need.name, wheel.platform)):
                waiting += _read_library(found[0], binary)


def outside(paths: Iterable[str], folders: Iterable[Path]) -> set[str]:
    inside = tuple(os.path.join(folder, "") for folder in folders)
    absolute = filter(os.path.isabs, paths)
    return {path for path in absolute if not os.path.join(os.path.normpath(path), "").startswith(inside)}


def users_own_programs(env: Mapping[str, str]) -> set[str]:
    """Return the names of the programs on PATH that are neither the system's nor a Python's. A build may run any."""
    if sys.platform == "win32":
        return set()
    folders = [Path(folder) for folder in os.get_exec_path(env) if not f"{folder}/".startswith(_SYSTEM_PROGRAMS)]
    own = [folder for folder in folders if folder.is_absolute() and not (folder / "python3").exists()]
    return {path.name for folder in own for path in folder.glob("*") if not _HARMLESS_PROGRAM.fullmatch(path.name)}


def _folders_in(env: Mapping[str, str], *variables: str) -> list[str]:
    return [folder for name in variables for folder in env.get(name, "").split(os.pathsep) if folder]


def _system_folders(env: Mapping[str, str]) -> list[str]:
    if sys.platform == "win32":
        return _folders_in(env, "LIB")
    try:
        return _compiler_library_folders(*compiler_command("c", env))
    except SplitBuildError:
        return []


@cache
def _compiler_library_folders(*compiler: str) -> list[str]:
    listed = re.search(r"^libraries: =(.*)$", ask_compiler(*compiler, "-print-search-dirs"), re.M)
    folders = [*(listed[1].split(os.pathsep) if listed else []), "/usr/local/lib", "/usr/local/lib64"]
    return list(dict.fromkeys(os.path.realpath(folder) for folder in folders if os.path.isdir(folder)))


def _read_library(path: str, user: Binary) -> list[Binary]:
    try:
        library = read_binary(Path(path), user.format)
    except DamagedBinaryError:
        return []
    return [library] if library else []
