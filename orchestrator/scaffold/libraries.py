"""Finding the libraries whose source a project carries, and how each is built."""

import configparser
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from orchestrator.scaffold.scripts import calls, code_of, plain_name
from orchestrator.source.snapshot import MARKS_OF_OUTPUT

NOT_SOURCES = {"tests", "test", "docs", "doc", "tools", "scripts", "examples", "benchmarks", "cmake", "build", "dist"}
# Projects carry these to make or to test their bindings.
_HELPERS = {"pybind11", "nanobind", "googletest", "gtest", "catch2", "doctest", "benchmark", "robinmap", "cython"}
_DEEPEST = 4
_USES_PYTHON = re.compile(r"find_package\s*\(\s*(python|pybind11|nanobind)|import\s*\(\s*'python'", re.I)


class BuildSystem(Enum):
    CMAKE = "CMake"
    MESON = "Meson"
    AUTOTOOLS = "Autotools"


@dataclass(frozen=True)
class Library:
    folder: str
    """Relative to the project's source."""
    systems: tuple[BuildSystem, ...]
    """Those that it can be built with. Empty when its files are not there to tell."""
    names: frozenset[str]
    """The plain names of its folder, its project and the libraries that it builds."""
    fetch_command: str | None = None
    """What fetches its files, if they are absent."""

    def answers_to(self, name: str) -> bool:
        return plain_name(name) in self.names


def carried_libraries(source: Path) -> list[Library]:
    """Return the vendored folders, submodules and Meson subprojects that build a library."""
    found = {library.folder: library for library in (*_absent_submodules(source), *_absent_wraps(source))}
    for folder in _project_folders(source):
        library = _library_in(source, folder)
        found[library.folder] = library
    libraries = [library for library in found.values() if not library.names & _HELPERS]
    if not libraries and _systems_of(source):
        # The top folder's own script may build the library, and leave the bindings to setup.py.
        return [_library_in(source, source)]
    return libraries


def library_scripts(folder: Path, name: str) -> str:
    """Return the code of the scripts with this name in a folder and just below it."""
    paths = [folder / name, *sorted(folder.glob(f"*/{name}"))]
    return "\n".join(code_of(path) for path in paths if path.parent == folder or path.parent.name not in NOT_SOURCES)


def _project_folders(source: Path) -> Iterator[Path]:
    for parent, children, files in os.walk(source, followlinks=True):
        folder = Path(parent)
        depth = len(folder.relative_to(source).parts)
        is_output = depth > 0 and not MARKS_OF_OUTPUT.isdisjoint([*children, *files])
        is_project = depth > 0 and not is_output and bool(_systems_of(folder))
        if is_project:
            yield folder
        if is_project or is_output or depth == _DEEPEST:
            children.clear()
        children[:] = sorted(name for name in children if name not in NOT_SOURCES and not name.startswith("."))


def _systems_of(folder: Path) -> tuple[BuildSystem, ...]:
    """A script that declares no project cannot be built alone, and one that looks for Python builds bindings."""
    systems = []
    for system, script in ((BuildSystem.CMAKE, "CMakeLists.txt"), (BuildSystem.MESON, "meson.build")):
        code = code_of(folder / script)
        builds_bindings = _USES_PYTHON.search(code) and re.search(
            r"add_module|python3?_add_lib|extension_module", code, re.I
        )
        if calls(code, "project") and not builds_bindings:
            systems.append(system)
    if (folder / "configure").is_file() or (folder / "configure.ac").is_file():
        systems.append(BuildSystem.AUTOTOOLS)
    return tuple(systems)


def _library_in(source: Path, folder: Path) -> Library:
    cmake, meson = library_scripts(folder, "CMakeLists.txt"), library_scripts(folder, "meson.build")
    declarations = calls(cmake, "project", "add_library")
    declarations += calls(meson, "project", "library", "shared_library", "both_libraries", "override_dependency")
    names = [folder.resolve().name, *(call.first for call in declarations)]
    names += [call.first.strip("[]") for call in calls(code_of(folder / "configure.ac"), "AC_INIT")]
    names += re.findall(r"\blib(\w+)\.la\b", library_scripts(folder, "Makefile.am"))
    relative = folder.relative_to(source).as_posix()
    names += [name for wrap in _wraps(source) if wrap.folder == relative for name in wrap.names]
    return Library(relative, _systems_of(folder), _plain_names(names))


def _plain_names(names: list[str]) -> frozenset[str]:
    return frozenset(plain_name(name) for name in names if "$" not in name) - {""}


def _absent_submodules(source: Path) -> Iterator[Library]:
    for line in re.findall(r"^\s*path\s*=(.+)$", code_of(source / ".gitmodules"), re.M):
        folder = line.strip().strip('"')
        if not any((source / folder).glob("*")) and NOT_SOURCES.isdisjoint(Path(folder).parts):
            yield Library(folder, (), _plain_names([Path(folder).name]), "git submodule update --init --recursive")


def _absent_wraps(source: Path) -> list[Library]:
    return [wrap for wrap in _wraps(source) if not (source / wrap.folder).is_dir()]


def _wraps(source: Path) -> Iterator[Library]:
    """A wrap file tells Meson from where to fetch a subproject, and which dependencies that provides."""
    for path in sorted(source.glob("subprojects/*.wrap")):
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(code_of(path))
        except configparser.Error:
            continue  # Meson says what is wrong with it
        settings = {key: value for section in parser.sections() for key, value in parser.items(section)}
        provided = parser.options("provide") if parser.has_section("provide") else []
        names = [path.stem, *provided, *settings.get("dependency_names", "").replace(",", " ").split()]
        system = BuildSystem.CMAKE if settings.get("method") == "cmake" else BuildSystem.MESON
        folder = f"subprojects/{settings.get('directory', path.stem)}"
        yield Library(folder, (system,), _plain_names(names), "meson subprojects download")
