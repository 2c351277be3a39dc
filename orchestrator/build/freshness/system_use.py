"""Where a build cannot be traced: which of the system's files it used, by the records that its tools left."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from orchestrator.audit.linkage.system import is_system_library
from orchestrator.base.errors import SplitBuildError
from orchestrator.build.freshness.reads import Reads
from orchestrator.formats.binaries import read_binary
from orchestrator.formats.binaries.model import Binary, DamagedBinaryError
from orchestrator.formats.wheels.model import Wheel
from orchestrator.host.compilers import ask_compiler, compiler_command

_WORD = r"""(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"']+))"""
_LINKED_NAME = re.compile(r"""(?<![^\s"'=])-l(:?[\w.+-]+)""")
_LIBRARY_FOLDER = re.compile(rf"""(?<![^\s"'=])-L ?{_WORD}""")
_INCLUDE_FOLDER = re.compile(rf"(?<!\S)-(?:I|isystem|iquote) ?{_WORD}")
_LIBRARY_PATH = re.compile(r"""(?<![^\s"'=,])/[^\s"',:]+\.(?:a|o|so|dylib|tbd)(?:\.\d+)*(?![^\s"',])""")
_CMAKE_FOUND_FILE = re.compile(r"^(?!CMAKE_)\w+:FILEPATH=(.+)$", re.M)
_FLAGS_IN_NINJA = re.compile(r"^ *(?:LINK_\w+|INCLUDES|DEFINES|FLAGS|ARGS|command) = .*$", re.M)
# These do not count, because a copy of CMake in an environment comes and goes.
_CMAKES_OWN_FILE = re.compile(r"/share/cmake[\d.-]*/(Modules|Templates)/")
_SYSTEM_INCLUDE = "/usr/include"
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
_SYSTEM_PROGRAMS = ("/usr/", "/bin/", "/sbin/", "/opt/homebrew/", "/System/", "/mnt/c/")
# The interpreter has its own place in a key, and these do not shape a wheel.
_HARMLESS_PROGRAM = re.compile(r"(python|pip)[\d.]*|uv|git|ninja|cmake|meson|s?ccache")


@dataclass(frozen=True)
class FinishedBuild:
    """The traces that a build has left."""

    wheel: Wheel
    reads: Reads
    headers: set[str]
    build_folders: Sequence[Path]
    log: Path
    env: Mapping[str, str]
    search: Sequence[str]
    """Where the recipe says that libraries to bundle are."""

    @cached_property
    def commands(self) -> str:
        """Its compile and link flags, among much else. setuptools prints them; CMake and Meson write them down."""
        texts = [_text(self.log), *(self.env.get(name, "") for name in _FLAG_VARIABLES)]
        for folder in self.build_folders:
            texts += set(_FLAGS_IN_NINJA.findall(_text(folder / "build.ninja")))
            if not (folder / "build.ninja").exists():
                texts += [_text(path) for name in ("link.txt", "flags.make") for path in folder.rglob(name)]
        return "\n".join(texts)

    def compiled_files(self, tree: Path) -> set[str]:
        return self.reads.compiled | self.reads.nested | {os.path.join(tree, name) for name in self.headers}

    def files_outside(self, folders: Sequence[Path]) -> set[str]:
        """Return what it used outside `folders`. Some of these paths were tried in vain, and some are folders."""
        used = self.reads.compiled | self.reads.declared | self.reads.nested | self.headers
        used |= {path for path in self.reads.configuring if not _CMAKES_OWN_FILE.search(path)}
        used |= set(_LIBRARY_PATH.findall(self.commands))
        for folder in self.build_folders:
            used.update(_CMAKE_FOUND_FILE.findall(_text(folder / "CMakeCache.txt")))
        used = set(filter(os.path.isfile, outside(used, folders)))
        used = {path for path in used if not _HARMLESS_PROGRAM.fullmatch(os.path.basename(path).removesuffix(".exe"))}
        libraries = [*self._linked_libraries(), *self.loaded_libraries()]
        return used | outside([*libraries, *self._hiding_places(used), *self._package_files()], folders)

    def _hiding_places(self, used: Iterable[str]) -> list[str]:
        """Return where a new header would be found before one that the build read."""
        folders = {*self._folders_in(*_INCLUDE_VARIABLES), *_words(_INCLUDE_FOLDER, self.commands)}
        # Every package that is installed adds headers here, and compilers search it last.
        folders.discard(_SYSTEM_INCLUDE)
        system_headers = [path for path in used if os.path.dirname(path) == _SYSTEM_INCLUDE]
        return [*folders, *(f"/usr/local/include/{os.path.basename(path)}" for path in system_headers)]

    def _package_files(self) -> Iterator[str]:
        """Nothing records which of these pkg-config read."""
        for folder in self._folders_in("PKG_CONFIG_PATH"):
            yield from map(str, Path(folder).glob("*.pc"))

    @cached_property
    def _link_folders(self) -> list[str]:
        named = [*_words(_LIBRARY_FOLDER, self.commands), *self._folders_in("LIBRARY_PATH")]
        return [folder for folder in dict.fromkeys(named) if os.path.isabs(folder)]

    def _linked_libraries(self) -> Iterator[str]:
        """Yield each place where the linker may have found a library that was named with -l."""
        for name in set(_LINKED_NAME.findall(self.commands)):
            files = [name[1:]] if name.startswith(":") else [f"lib{name}{end}" for end in (".so", ".dylib", ".a")]
            for file in files:
                yield from (os.path.join(folder, file) for folder in self._link_folders)
                yield from filter(os.path.isfile, (os.path.join(folder, file) for folder in self._system_folders))

    def loaded_libraries(self) -> Iterator[str]:
        """Yield the outside libraries that the wheel's binaries load, and that repair may copy into it."""
        seen = {os.path.basename(path) for path in self.wheel.binaries}
        platform = self.wheel.platform
        waiting = list(self.wheel.binaries.values())
        named = [*self.search, *self._folders_in("LD_LIBRARY_PATH"), *self._link_folders]
        while waiting:
            binary = waiting.pop()
            for need in binary.needs:
                if need.name in seen:
                    continue
                seen.add(need.name)
                places = [os.path.join(folder, need.name) for folder in (*binary.search, *named, *self._system_folders)]
                found = list(filter(os.path.isfile, places))
                yield from found
                # Repair bundles neither a system library nor what that needs.
                if found and not (platform and is_system_library(need.name, platform)):
                    waiting += _read_library(found[0], binary)

    @cached_property
    def _system_folders(self) -> list[str]:
        if sys.platform == "win32":
            return self._folders_in("LIB")
        try:
            return _compiler_library_folders(*compiler_command("c", self.env))
        except SplitBuildError:
            return []

    def _folders_in(self, *variables: str) -> list[str]:
        return [folder for name in variables for folder in self.env.get(name, "").split(os.pathsep) if folder]


def outside(paths: Iterable[str], folders: Iterable[Path]) -> set[str]:
    inside = tuple(os.path.join(folder, "") for folder in folders)
    absolute = filter(os.path.isabs, paths)
    return {path for path in absolute if not os.path.join(os.path.normpath(path), "").startswith(inside)}


def libraries_to_bundle(wheel: Wheel, env: Mapping[str, str], search: Sequence[str]) -> set[str]:
    """Return the outside libraries that a repair may copy into a wheel that was built earlier."""
    return set(FinishedBuild(wheel, Reads(), set(), (), Path(os.devnull), env, search).loaded_libraries())


def users_own_programs(env: Mapping[str, str]) -> set[str]:
    """Return the names of the programs on PATH that are neither the system's nor a Python's. A build may run any."""
    if sys.platform == "win32":
        return set()
    folders = [Path(folder) for folder in os.get_exec_path(env) if not f"{folder}/".startswith(_SYSTEM_PROGRAMS)]
    own = [folder for folder in folders if folder.is_absolute() and not (folder / "python3").exists()]
    return {path.name for folder in own for path in folder.glob("*") if not _HARMLESS_PROGRAM.fullmatch(path.name)}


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


def _words(pattern: re.Pattern[str], text: str) -> list[str]:
    return ["".join(spellings) for spellings in pattern.findall(text)]


def _text(path: Path) -> str:
    return path.read_text("utf-8", "surrogateescape") if path.is_file() else ""
