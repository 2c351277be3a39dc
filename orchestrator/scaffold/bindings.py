"""How a project builds its bindings, and whether they can take an installed copy of a library."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from orchestrator.recipe.loading import pyproject_table
from orchestrator.scaffold.libraries import NOT_SOURCES, Library
from orchestrator.scaffold.scripts import calls, code_of, plain_name, strings_in

_MEANS_INSTALLED = {"SYSTEM", "EXTERNAL", "INSTALLED", "PKG", "PKGCONFIG"}
_MEANS_CARRIED = {"BUNDLE", "BUNDLED", "VENDOR", "VENDORED", "INTERNAL", "EMBEDDED", "BUILTIN"}
_MEANS_PREFIX = {"PREFIX", "ROOT", "HOME"}
_NEGATIONS = {"NO", "NOT", "DISABLE", "WITHOUT", "SKIP", "DONT"}
_FILLERS = {"USE", "WITH", "BUILD", "ENABLE", "FORCE", "LINK", "LIB", "LIBS", "LIBRARY", "DEPS", "CONFIG", "DIR", "PY"}
_READS_VARIABLE = re.compile(
    r"""(?:environ(?:\.get\(|\[)|getenv\()\s*["'](\w+)["']|["'](\w+)["']\s+(?:not\s+)?in\s+(?:os\.)?environ"""
)


class BackendKind(Enum):
    SCIKIT_BUILD_CORE = "scikit-build-core"
    MESON_PYTHON = "meson-python"
    SETUPTOOLS = "setuptools"
    OTHER = "its own backend"


@dataclass(frozen=True)
class Switch:
    """The settings under which the bindings take an installed library. None are needed if they always look for one."""

    why: str
    env: dict[str, str] = field(default_factory=dict)
    config_settings: dict[str, str | list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Bindings:
    project: str
    backend: BackendKind
    setup: str
    """The code of setup.py."""
    cmake: str
    """The code of the CMake scripts that are no library's."""
    meson: str
    meson_options: str

    @classmethod
    def read(cls, source: Path, project: str, libraries: list[Library]) -> "Bindings":
        theirs = [source / library.folder for library in libraries]

        def own_code(*globs: str) -> str:
            paths = [path for glob in globs for path in sorted(source.glob(glob))]
            own = [path for path in paths if not any(path.is_relative_to(folder) for folder in theirs)]
            return "\n".join(code_of(path) for path in own if path.parent.name not in NOT_SOURCES - {"cmake"})

        return cls(
            project=project,
            backend=_backend_of(source),
            setup=code_of(source / "setup.py"),
            cmake=own_code("CMakeLists.txt", "*/CMakeLists.txt", "src/*/CMakeLists.txt", "cmake/*.cmake"),
            meson=own_code("meson.build", "*/meson.build", "src/*/meson.build"),
            meson_options=own_code("meson.options", "meson_options.txt"),
        )

    @property
    def linked_names(self) -> list[str]:
        """The libraries that the scripts ask the system for."""
        lists = re.findall(r"""\blibraries["']?\s*[=:]\s*\[([^\]]*)\]""", self.setup)
        names = [name for text in lists for name in strings_in(text)]
        names += [call.first for call in calls(self.meson, "dependency", "find_library")]
        names += [call.first for call in calls(self.cmake, "find_package")]
        for call in calls(self.cmake, "find_library", "pkg_check_modules", "pkg_search_module"):
            # The first word names a variable, and a module may have a version after it.
            names += [re.split("[<>=]", word)[0] for word in call.words[1:] if not word.isupper()]
        return list(dict.fromkeys(names))

    def uses(self, library: Library) -> bool:
        return self._asks_for(library) or self._builds(library) or bool(self.switches_for(library))

    def links_statically(self, library: Library) -> bool:
        """Whether Meson is told to prefer the library's static archive."""
        asked = [call for call in calls(self.meson, "dependency") if library.answers_to(call.first)]
        return any(re.search(r"\bstatic\s*:\s*true", call.text) for call in asked)

    def switches_for(self, library: Library) -> list[Switch]:
        """Return every way in which these bindings seem to take an installed `library`."""
        switches = [*self._cmake_switches(library), *self._meson_switches(library), *self._variables(library)]
        # Some scripts first look for an installed copy, and build their own only if there is none.
        tries_installed_first = re.search(r"if\s*\(\s*(NOT\s+)?\w+_FOUND", self.cmake, re.I)
        if not switches and self._asks_for(library) and (tries_installed_first or not self._builds(library)):
            return [Switch("The bindings look for an installed library by themselves, so they need no switch.")]
        return switches

    def _asks_for(self, library: Library) -> bool:
        return any(map(library.answers_to, self.linked_names))

    def _builds(self, library: Library) -> bool:
        """Whether a script of the bindings compiles the library's sources, or starts its build."""
        name = Path(library.folder).name
        included = calls(self.cmake, "add_subdirectory") + calls(self.meson, "subproject", "subdir")
        if any(Path(call.first).name == name or library.answers_to(call.first) for call in included):
            return True
        starts_programs = re.search(r"\b(subprocess|os\.system|spawn)\b", self.setup)
        paths = [text for text in strings_in(self.setup) if name in text.split("/")]
        is_compiled_in = any(re.search(r"\.(c|cc|cpp|cxx|a)$", path) for path in paths)
        return is_compiled_in or bool(starts_programs and (paths or library.folder == "."))

    def _cmake_switches(self, library: Library) -> Iterator[Switch]:
        for name in dict.fromkeys(call.first for call in calls(self.cmake, "option", "cmake_dependent_option")):
            state = self._state_for_installed(name, library)
            if state is None:
                continue
            value = "ON" if state else "OFF"
            why = f"The CMake option {name} makes the bindings take the installed library."
            if self.backend is BackendKind.SCIKIT_BUILD_CORE:
                yield Switch(why, config_settings={f"cmake.define.{name}": value})
            elif re.search(r"\b(skbuild|CMAKE_ARGS)\b", self.setup):
                yield Switch(why, env={"CMAKE_ARGS": f"-D{name}={value}"})

    def _meson_switches(self, library: Library) -> Iterator[Switch]:
        for call in calls(self.meson_options, "option"):
            state = self._state_for_installed(call.first, library)
            kinds = {"boolean", "feature"}.intersection(strings_in(call.text))
            if state is None or not kinds:
                continue
            on, off = ("enabled", "disabled") if "feature" in kinds else ("true", "false")
            why = f"The Meson option {call.first} makes the bindings take the installed library."
            yield Switch(why, config_settings={"setup-args": [f"-D{call.first}={on if state else off}"]})

    def _variables(self, library: Library) -> Iterator[Switch]:
        for name in dict.fromkeys(found[1] or found[2] for found in _READS_VARIABLE.finditer(self.setup)):
            why = f"setup.py takes the installed library when {name} says so."
            state = self._state_for_installed(name, library)
            *subject, last = _words_of(name) or [""]
            if state:
                yield Switch(why, env={name: "1"})
            elif state is False and self._compares(name):
                yield Switch(why, env={name: "0"})
            elif last in {*_MEANS_PREFIX, "DIR"} and library.answers_to("".join(subject)):
                yield Switch(why, env={name: "{prefix}"})

    def _compares(self, variable: str) -> bool:
        """To a script that only tests whether a variable is set, "0" means on."""
        return re.search(rf"""{variable}["'].*(==|!=|\bin\s*[(\[{{])""", self.setup) is not None

    def _state_for_installed(self, option: str, library: Library) -> bool | None:
        """Return the state in which an option takes the installed `library`. None if it is about something else."""
        words = _words_of(option)
        says_installed = not _MEANS_INSTALLED.isdisjoint(words)
        if says_installed == (not _MEANS_CARRIED.isdisjoint(words)):
            return None
        subject = [word for word in words if word not in _MEANS_INSTALLED | _MEANS_CARRIED | _NEGATIONS | _FILLERS]
        # Options often start with the name of the project. The rest must name this library, unlike USE_SYSTEM_ZLIB.
        rest = "".join(subject).lower()
        about = {rest, rest.removeprefix(plain_name(self.project))}
        if "" not in about and not any(map(library.answers_to, about)):
            return None
        return says_installed == _NEGATIONS.isdisjoint(words)


def _words_of(name: str) -> list[str]:
    return re.findall(r"[A-Z0-9]+", name.upper())


def _backend_of(source: Path) -> BackendKind:
    module = str(pyproject_table(source, "build-system").get("build-backend", ""))
    if module == "scikit_build_core.build":
        return BackendKind.SCIKIT_BUILD_CORE
    if module == "mesonpy":
        return BackendKind.MESON_PYTHON
    return BackendKind.SETUPTOOLS if (source / "setup.py").is_file() or "setuptools" in module else BackendKind.OTHER
