"""Keeping other projects' builds and searches working after libraries have moved or been renamed."""

import re
from collections.abc import Iterable, Mapping

from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folder_of, folders_of, is_vendored, join, relative

_LINKABLE_NAME = re.compile(r"lib[^/]*\.so")
_IMPORTED_FILE = re.compile(rb'(?<=\$\{_IMPORT_PREFIX\}/)[^"\s;$>)]+')
_IMPORTED_LIBRARY = re.compile(rb'(\$\{_IMPORT_PREFIX\}|@rpath)/[^"\s;$>)*]+\.(dll|dll\.a|lib|dylib|so)(?=["\s;>)])')
_CMAKE_PREFIX = re.compile(r"(.*?)(/(lib|lib64|share))?/cmake/")
_CMAKE_CONFIG = re.compile(r"/cmake/(.*(Config|-config)(Version|-version)?\.cmake)$")


def linker_scripts(wheel: Wheel, moved: Mapping[str, str]) -> list[WheelFile]:
    """Where `libfoo.so` was, return a script named `libfoo.a` that keeps `-L folder -lfoo` linking the library.

    Under the name `.so`, the dynamic loader would try to load the script.
    """
    scripts = []
    for old, new in moved.items():
        was_linkable = _LINKABLE_NAME.fullmatch(base_name(old)) and folder_of(old) and not is_vendored(old)
        if not was_linkable or old in wheel.files or old.startswith(DATA):
            continue
        script = old.removesuffix(".so") + ".a"
        if script in wheel.files and base_name(old) != base_name(new):
            # A real static library has that name, and no loader asks for this one.
            script = old
        if script not in wheel.files:
            scripts.append(WheelFile.of(script, f'INPUT("{relative(new, folder_of(old))}")\n'))
    return scripts


def retarget_cmake(wheel: Wheel, moved: Mapping[str, str]) -> Wheel:
    """Point the wheel's exported CMake targets at the files that `moved` maps from old paths to new."""
    places = {}
    for old, new in moved.items():
        places[base_name(old)] = places[base_name(new)] = new
    changed = []
    for file in wheel.files.values():
        if file.path.endswith(".cmake"):
            before = file.read()
            prefix = _import_prefix(file.path, before, wheel, moved)
            after = before if prefix is None else _retargeted(before, prefix, wheel, places)
            if after != before:
                changed.append(file.rewritten(after))
    return wheel.adding(changed)


def imported_names(wheel: Wheel) -> set[str]:
    """Return the names of the files that the wheel's exported CMake targets lead to. CMake fails if one is absent."""
    scripts = (file.read() for path, file in wheel.files.items() if path.endswith(".cmake"))
    return {base_name(name.decode(errors="replace")) for script in scripts for name in _IMPORTED_FILE.findall(script)}


def without_retargeted(script: bytes) -> bytes:
    """Return a CMake script without the names of libraries that hold after `retarget_cmake`."""
    return _IMPORTED_LIBRARY.sub(b"", script)


def _import_prefix(path: str, script: bytes, wheel: Wheel, moved: Mapping[str, str]) -> str | None:
    """Return the folder that `_IMPORT_PREFIX` stands for: the nearest from which the script's paths lead to files."""
    names = [name.decode(errors="replace") for name in _IMPORTED_FILE.findall(script)]
    folder = path
    while folder:
        folder = folder_of(folder)
        if any(join(folder, name) in moved or join(folder, name) in wheel.files for name in names):
            return folder
    # The libraries of a built pair may never have been where the script says.
    usual = _CMAKE_PREFIX.match(path)
    return usual[1] if usual else None


def _retargeted(script: bytes, prefix: str, wheel: Wheel, places: Mapping[str, str]) -> bytes:
    def retarget(reference: re.Match[bytes]) -> bytes:
        name = reference[0].decode(errors="replace")
        is_still_there = join(prefix, name) in wheel.files
        if is_still_there or base_name(name) not in places:
            return reference[0]
        return relative(places[base_name(name)], prefix).encode()

    return _IMPORTED_FILE.sub(retarget, script)


def cmake_forwarders(thin: Wheel, package: str) -> list[WheelFile]:
    """Return package configurations that lead CMake from the native package to those in the thin wheel."""
    forwarders = []
    for path in thin.files:
        config = path.endswith(".cmake") and _CMAKE_CONFIG.search(path)
        if config and not path.startswith(DATA):
            target = f"{package}/share/cmake/{config[1]}"
            quoted_way = re.sub(r'([\\"$;])', r"\\\1", relative(path, folder_of(target)))
            forwarders.append(WheelFile.of(target, f'include("${{CMAKE_CURRENT_LIST_DIR}}/{quoted_way}")\n'))
    return forwarders


# Keeping the folders that moving would leave empty.


def placeholders(wheel: Wheel, vacated: Iterable[str], new_home: str) -> list[WheelFile]:
    """Return a file for each folder of the `vacated` paths that would be gone.

    `os.add_dll_directory` and `os.listdir` raise on such a folder, and installers make no empty ones.
    """
    folders = {folder_of(path) for path in vacated if not path.startswith(DATA)} - {""}
    kept = folders_of([*wheel.files, *folders])
    text = f"The files of this folder are now in {new_home}.\n"
    return [WheelFile.of(join(folder, "MOVED.txt"), text) for folder in sorted(folders - kept)]
