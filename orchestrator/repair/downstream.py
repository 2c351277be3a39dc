"""Keeping other projects' builds working after libraries have moved or been renamed."""

import re
from collections.abc import Mapping

from orchestrator.binaries.names import base_name
from orchestrator.wheels.file import DATA, WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, is_vendored, join, relative

_IMPORTED_FILE = re.compile(rb'(?<=\$\{_IMPORT_PREFIX\}/)[^"\s;$>]+')
_CMAKE_PREFIX = re.compile(r"(.*?)(/(lib|lib64|share))?/cmake/")
_CMAKE_CONFIG = re.compile(r"/cmake/(.*(Config|-config)(Version|-version)?\.cmake)$")


def linker_scripts(wheel: Wheel, moved: Mapping[str, str]) -> dict[str, WheelFile]:
    """Where `libfoo.so` was, a script named `libfoo.a` keeps `-L folder -lfoo` linking the shared library.

    Under the name `.so` the dynamic loader would try to load the script, and a stub library does not link.
    """
    scripts = {}
    for old, new in moved.items():
        linkable = re.fullmatch(r"lib[^/]*\.so", base_name(old)) and folder_of(old) and not is_vendored(old)
        script = old.removesuffix(".so") + ".a"
        if script in wheel.files and base_name(old) != base_name(new):
            script = old  # a real static library has the name, and no loader asks for this one
        if linkable and old not in wheel.files and script not in wheel.files and not old.startswith(DATA):
            scripts[script] = WheelFile.of(script, f'INPUT("{relative(new, folder_of(old))}")\n')
    return scripts


def retarget_cmake(wheel: Wheel, places: Mapping[str, str]) -> Wheel:
    """Point exported CMake targets at their files. `places` maps a file's former name to its path now."""
    files = dict(wheel.files)
    for path, member in wheel.files.items():
        if path.endswith(".cmake") and (found := _CMAKE_PREFIX.match(path)):

            def retarget(reference: re.Match[bytes], prefix: str = found[1]) -> bytes:
                name = reference[0].decode(errors="replace")
                if join(prefix, name) in wheel.files or base_name(name) not in places:
                    return reference[0]
                return relative(places[base_name(name)], prefix).encode()

            data = member.read()
            if (changed := _IMPORTED_FILE.sub(retarget, data)) != data:
                files[path] = member.rewritten(changed)
    return wheel.with_files(files.values())


def cmake_forwarders(thin: Wheel, package: str) -> dict[str, WheelFile]:
    """Package configurations that lead CMake from the native package to those in the thin wheel."""
    forwarders = {}
    for path in thin.files:
        if path.endswith(".cmake") and (found := _CMAKE_CONFIG.search(path)) and not path.startswith(DATA):
            target = f"{package}/share/cmake/{found[1]}"
            way = re.sub(r'([\\"$;])', r"\\\1", relative(path, folder_of(target)))
            forwarders[target] = WheelFile.of(target, f'include("${{CMAKE_CURRENT_LIST_DIR}}/{way}")\n')
    return forwarders
