"""Which libraries a wheel's CMake and pkg-config files lead other builds to, in ways that we cannot redirect."""

import re
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from orchestrator.binaries.names import base_name, library_stem
from orchestrator.repair.downstream import without_retargeted
from orchestrator.wheels.model import Wheel

# CMake writes this into the files of `install(EXPORT)`, all of whose paths the repair redirects.
_EXPORTED = b"Generated CMake target import file"
_COMMENT = re.compile(r"(?m)^\s*#.*$")
_VARIABLE = re.compile(r"\$\{[^{}]*\}")
_LIBRARY_FILE = re.compile(r"[\w.+*-]*\.(?:dll\.a|dll|lib|dylib|so)(?![\w])")
# With one of these, a bare name such as `core` is enough to find a file.
_SEARCH = re.compile(
    r"find_(library|file|path)|link_directories|library_(suffix|dir)|lib_?dir|(?<![\w-])-l|libpath:|\}/(lib|lib64|bin)\b"
)
_LISTING = re.compile(r"glob(_recurse)?\s[^)]*\*[\s\")]")


class _BuildFile(NamedTuple):
    path: str
    text: str
    """In lower case, without comments and without the paths that get redirected."""


class BuildFiles:
    def __init__(self, wheel: Wheel) -> None:
        self._wheel = wheel

    def naming(self, library: str) -> str | None:
        """Return a file that may name the library or its import library."""
        name, stem = base_name(library).lower(), re.escape(library_stem(library))
        # `core::core` is a target, and core-config.cmake a script.
        bare_name = re.compile(rf"(?:(?<![\w:-])|(?<=-l))(lib)?{stem}(?![\w:]|[\w-]*\.cmake)")
        for file in self._files:
            patterns = _LIBRARY_FILE.findall(_VARIABLE.sub("*", file.text))
            if any(fnmatchcase(name, pattern) or _is_import_library_of(name, pattern) for pattern in patterns):
                return file.path
            if _LISTING.search(file.text) or (self._has_search and bare_name.search(file.text)):
                return file.path
        return None

    @cached_property
    def _has_search(self) -> bool:
        """One file may list the names, and another search for them."""
        return any(_SEARCH.search(file.text) for file in self._files)

    @cached_property
    def _files(self) -> list[_BuildFile]:
        scripts = {path: file.read() for path, file in self._wheel.files.items() if path.endswith((".cmake", ".pc"))}
        return [
            _BuildFile(path, _COMMENT.sub("", without_retargeted(script).decode(errors="replace").lower()))
            for path, script in scripts.items()
            if _EXPORTED not in script
        ]


def _is_import_library_of(dll: str, pattern: str) -> bool:
    stem = dll.removesuffix(".dll").removeprefix("lib")
    names = (f"{prefix}{stem}{suffix}" for prefix in ("", "lib") for suffix in (".lib", ".dll.a"))
    return dll.endswith(".dll") and any(fnmatchcase(name, pattern) for name in names)
