"""`init`: a first recipe, from a look at a source tree."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.recipe.loading import bundled_recipe_for, project_name
from orchestrator.recipe.model import Build, Project, Recipe
from orchestrator.recipe.version import version_file
from orchestrator.scaffold.bindings import Bindings, Switch
from orchestrator.scaffold.draft import Draft
from orchestrator.scaffold.libraries import NOT_SOURCES, Library, carried_libraries, library_scripts
from orchestrator.scaffold.native import describe_build, obstacle, system_to_use
from orchestrator.scaffold.scripts import code_of
from orchestrator.scaffold.verification import describe_tests
from orchestrator.wheels.packages import identifier

_BUILD_SCRIPTS = ("setup.py", "CMakeLists.txt", "pyproject.toml", "meson.build")
_C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
_ALWAYS_THERE = {"m", "dl", "rt", "pthread", "threads", "stdc++", "python", "python3", "pybind11", "nanobind", "numpy"}
_INCLUDES_PYTHON = re.compile(rb'#\s*include\s*[<"](Python\.h|pybind11/|nanobind/)')


@dataclass(frozen=True)
class FirstRecipe:
    text: str
    notes: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)


def recipe_for_tree(source: Path) -> FirstRecipe:
    """Write a recipe for the project in `source`. Raise InputError if that holds no Python project."""
    if not any((source / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise InputError(f"{source} has no pyproject.toml or setup.py.", "Give a Python project's folder, or a wheel.")
    declared_name = project_name(source)
    if declared_name and (bundled := bundled_recipe_for(declared_name)):
        return FirstRecipe(bundled.path.read_text(encoding="utf-8"))
    writer = _RecipeWriter(source, declared_name)
    writer.write()
    return FirstRecipe(writer.draft.text(), writer.draft.notes, writer.draft.questions)


class _RecipeWriter:
    def __init__(self, source: Path, declared_name: str | None) -> None:
        self.source = source
        self.draft = Draft()
        self.packages = _packages_in(source)
        self.name = declared_name or self._guess_name()
        self.libraries = carried_libraries(source)
        self.bindings = Bindings.read(source, self.name, self.libraries)

    def write(self) -> None:
        self.draft.set("project", "name", self.name)
        if any(Build().native_flag in code_of(self.source / name) for name in _BUILD_SCRIPTS):
            self._list_python_only([])
            self.draft.note("project", f"The project reads {Build().native_flag}, so the defaults serve.")
        elif library := self._choose_library():
            self._use_library(library)
        describe_tests(self.draft, self.source)

    def _guess_name(self) -> str:
        self.draft.ask("project", "is this the name that the project's wheel has? No script spells it out.")
        folder = self.packages[0] if self.packages else self.source.resolve()
        return identifier(Path(folder).name).strip("_") or "project"

    def _choose_library(self) -> Library | None:
        """Return the one library that the bindings use. Failing that, write a recipe that needs none."""
        used = [library for library in self.libraries if self.bindings.uses(library)] or self.libraries
        if len(used) == 1:
            return used[0]
        if used:
            folders = ", ".join(library.folder for library in used)
            question = (
                f"which of {folders} is the library to compile only once? Describe it under [native.cmake], "
                "[native.meson] or `native.install`, and remove `mode` and `relocate`."
            )
            self.draft.ask("build", question)
            self._build_whole(libraries_are_shared=all(map(self._is_shared, used)))
            return None
        linked = [name for name in self.bindings.linked_names if name.lower() not in _ALWAYS_THERE]
        if linked:
            note = (
                f"The bindings look for {', '.join(linked)}, whose source is not here. The system's copy is bundled "
                "into the native wheel. To build it from source, put that in a folder here and run `init` again."
            )
        else:
            note = "No library was found that builds by itself, so all is compiled once for each Python, then cut."
        self.draft.note("build", note)
        self._build_whole(libraries_are_shared=bool(linked))
        return None

    def _use_library(self, library: Library) -> None:
        if library.fetch_command:
            self.draft.note("project", f"{library.folder} has not been fetched. Run `{library.fetch_command}` first.")
        if not library.systems:
            self.draft.ask("build", f"how does {library.folder} build? Fetch it, and run `init` again.")
            self._build_whole(libraries_are_shared=False)
            return
        system = system_to_use(self.source, library, self.bindings)
        switches = self.bindings.switches_for(library)
        problem = obstacle(self.source, library, system)
        if problem or not switches:
            reason = problem or f"the bindings ({self.bindings.backend.value}) show no switch to take an installed copy"
            note = (
                f"{library.folder} ({system.value}) cannot be built apart: {reason}. So it is compiled once for each "
                "Python, in a wheel that is then cut. To compile it once, mend that and run `init` again."
            )
            self.draft.note("build", note)
            self._build_whole(self._is_shared(library))
            return
        self._find_version()
        self._list_python_only(self._binding_sources(library))
        if library.folder.startswith("subprojects/"):
            self.draft.set("project", "include", ["/subprojects/"], "git often ignores what Meson has fetched.")
        describe_build(self.draft, self.source, library, system, self.bindings)
        self._set_switch(switches)
        if self.bindings.links_statically(library):
            why = "The bindings prefer a static library. With none there, they link the shared one."
            self.draft.set("split", "drop", ["*.a"], why)

    def _build_whole(self, libraries_are_shared: bool) -> None:
        self.draft.set("build", "mode", "whole")
        if not libraries_are_shared:
            why = "A library that is linked into the bindings cannot move. The bindings can, and all else is shared."
            self.draft.set("split", "relocate", "bindings", why)

    def _is_shared(self, library: Library) -> bool:
        """Whether the project's own build is seen to make a shared library of it."""
        folder = self.source / library.folder
        code = library_scripts(folder, "CMakeLists.txt") + library_scripts(folder, "meson.build")
        return re.search(r"add_library\s*\(\s*\S+\s+SHARED\b|\bshared_library\s*\(", code) is not None

    def _set_switch(self, switches: list[Switch]) -> None:
        """Set the switch if there is only one. Of several, the user must choose."""
        write = self.draft.set if len(switches) == 1 else self.draft.suggest
        if len(switches) > 1:
            self.draft.ask("python", "which of these makes the bindings take the installed library?")
        for switch in switches:
            if switch.env:
                write("python", "env", switch.env, switch.why)
            elif switch.config_settings:
                write("python", "config-settings", switch.config_settings, switch.why)
            else:
                self.draft.note("python", switch.why)

    def _find_version(self) -> None:
        """A library that is installed into a prefix has no version, so the native wheel takes the project's."""
        modules = [
            f"{package}/{name}" for package in self.packages for name in ("_version.py", "version.py", "__init__.py")
        ]
        for name in (None, "VERSION", "VERSION.txt", "version.txt", "setup.cfg", "setup.py", *modules, "meson.build"):
            if version_file(Recipe(project=Project(name=self.name, version_file=name)), self.source):
                if name:
                    self.draft.set("project", "version-file", name)
                return
        self.draft.ask("project", "which file holds the version? If none does, build with --set-version.")
        self.draft.suggest("project", "version-file", "version.txt")

    def _list_python_only(self, binding_sources: list[str]) -> None:
        modules = [f"/{package}/**/*.py" for package in self.packages]
        why = "Edits to these cannot change the native wheel. Every other file is a native input."
        self.draft.set("project", "python-only", [*modules, *binding_sources], why)
        if modules:
            self.draft.suggest("project", "verbatim", modules, "If the build only copies them, an edit needs no build:")

    def _binding_sources(self, library: Library) -> list[str]:
        """Return globs of the tests, and of the sources that only the python phase can compile."""
        globs = [f"/{name}/**/*.py" for name in ("tests", "test") if (self.source / name).is_dir()]
        for path in sorted(path for glob in ("*", "*/*", "*/*/*") for path in self.source.glob(glob)):
            relative = path.relative_to(self.source)
            is_foreign = library.folder != "." and relative.is_relative_to(library.folder)
            if (
                is_foreign
                or relative.parts[0] in NOT_SOURCES
                or relative.parts[0].startswith(".")
                or not path.is_file()
            ):
                continue
            is_cython = not {".pyx", ".pxd"}.isdisjoint(path.suffixes)
            if is_cython or (path.suffix in _C_SUFFIXES and _INCLUDES_PYTHON.search(path.read_bytes())):
                globs.append("/" + re.sub(r"([*?\[\\])", r"\\\1", relative.as_posix()))
        return globs


def _packages_in(source: Path) -> list[str]:
    inits = [
        path for glob in ("*", "src/*", "lib/*", "python/*") for path in sorted(source.glob(f"{glob}/__init__.py"))
    ]
    return [path.parent.relative_to(source).as_posix() for path in inits if path.parent.name not in NOT_SOURCES]
