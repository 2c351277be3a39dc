"""The part of a first recipe that builds and installs a carried library."""

import re
from pathlib import Path

from orchestrator.scaffold.bindings import Bindings
from orchestrator.scaffold.draft import Draft
from orchestrator.scaffold.libraries import BuildSystem, Library, library_scripts
from orchestrator.scaffold.scripts import calls, code_of, strings_in

# The copies in a mirror have new times, so make would try to run the very Automake that the release was made with.
_NO_REGENERATING = ["ACLOCAL=true", "AUTOCONF=true", "AUTOHEADER=true", "AUTOMAKE=true"]


def system_to_use(source: Path, library: Library, bindings: Bindings) -> BuildSystem:
    """Of several, prefer the one that the project itself builds the library with."""
    shell_scripts = [path for glob in ("*.sh", "*/*.sh", "*/*/*.sh") for path in source.glob(glob)]
    own = [code_of(path) for path in shell_scripts if not path.is_relative_to(source / library.folder)]
    is_used = {
        BuildSystem.CMAKE: bool(bindings.cmake),
        BuildSystem.MESON: bool(bindings.meson),
        BuildSystem.AUTOTOOLS: any("./configure" in code for code in (bindings.setup, *own)),
    }
    return next((system for system in library.systems if is_used[system]), library.systems[0])


def obstacle(source: Path, library: Library, system: BuildSystem) -> str | None:
    """Return why the library's own build would install no shared library, if its scripts show that."""
    if system is not BuildSystem.CMAKE or library.fetch_command:
        return None
    code = _cmake_code(source / library.folder)
    if not calls(code, "install"):
        return "its CMake scripts install nothing"
    targets = calls(code, "add_library")
    if targets and all({"STATIC", "OBJECT", "INTERFACE", "ALIAS"}.intersection(call.words) for call in targets):
        return "its CMake scripts make no shared library"
    return None


def describe_build(draft: Draft, source: Path, library: Library, system: BuildSystem, bindings: Bindings) -> None:
    if system is BuildSystem.CMAKE:
        _describe_cmake(draft, source, library, bindings)
    elif system is BuildSystem.MESON:
        _describe_meson(draft, library, bindings)
    else:
        _describe_autotools(draft, source, library)


def _cmake_code(folder: Path) -> str:
    paths = sorted([*folder.rglob("CMakeLists.txt"), *folder.rglob("*.cmake")])
    return "\n".join(map(code_of, paths))


def _describe_cmake(draft: Draft, source: Path, library: Library, bindings: Bindings) -> None:
    draft.set("native.cmake", "source", library.folder)
    code = _cmake_code(source / library.folder)
    options = {call.first for call in calls(code, "option", "cmake_dependent_option")}
    about_linking = {name for name in options if re.search(r"(^|_)(SHARED|STATIC)(_LIBS?|_LIBRARY)?$", name)}
    defines = {name: value for name, value in _values_set(bindings.cmake).items() if name in options - about_linking}
    defines |= {name: "ON" for name in sorted(about_linking - {"BUILD_SHARED_LIBS"}) if "SHARED" in name}
    if defines:
        draft.set("native.cmake", "defines", defines, "As the project itself configures it, but as a shared library.")


def _values_set(cmake: str) -> dict[str, str]:
    """Return the variables that a script switches on or off, unless it does both."""
    settings = [(call.first, call.words[-1]) for call in calls(cmake, "option") if len(call.words) == 3]
    settings += [(call.first, call.words[1]) for call in calls(cmake, "set") if len(call.words) > 1]
    values: dict[str, set[str]] = {}
    for name, value in settings:
        values.setdefault(name, set()).add(value.upper())
    switches = {"ON", "OFF", "TRUE", "FALSE", "0", "1"}
    return {name: min(seen) for name, seen in values.items() if len(seen) == 1 and seen <= switches}


def _describe_meson(draft: Draft, library: Library, bindings: Bindings) -> None:
    draft.set("native.meson", "source", library.folder)
    options: dict[str, str] = {}
    for call in calls(bindings.meson, "dependency", "subproject"):
        if library.answers_to(call.first):
            settings = [re.fullmatch(r"([\w-]+)=(.*)", text) for text in strings_in(call.text)]
            options |= {found[1]: found[2] for found in settings if found and found[1] != "default_library"}
    if options:
        draft.set("native.meson", "options", options, "As the project itself configures it.")


def _describe_autotools(draft: Draft, source: Path, library: Library) -> None:
    folder = library.folder
    # configure writes its Makefiles into the working folder.
    configure = ["sh", "-c", 'cd "$1" && sh ./configure --prefix="$2" --enable-shared --disable-static', "sh"]
    configure += [folder, "{prefix}"]
    make = ["make", "-C", folder, "-j{jobs}", "install"]
    if not (source / folder / "configure").is_file():
        commands = [["autoreconf", "--force", "--install", folder], configure, make]
    elif library_scripts(source / folder, "Makefile.am").strip():
        commands = [configure, [*make, *_NO_REGENERATING]]
    else:
        commands = [configure, make]
    draft.set("native", "install", commands, f"{folder} builds with Autotools.")
