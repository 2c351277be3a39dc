"""Files that others know by their paths, and that must stay: in CMake and pkg-config files, or as programs."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from orchestrator.audit.linkage.binary_strings import WheelStrings
from orchestrator.audit.linkage.reach import outside_needs
from orchestrator.audit.linkage.system import is_host_library
from orchestrator.audit.pycode.answer import Answer, any_of
from orchestrator.audit.pycode.module import SourceModule
from orchestrator.audit.pycode.reader import code_of
from orchestrator.audit.pycode.text import FOLDER_LISTERS
from orchestrator.formats.binaries.names import base_name, library_stem
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folder_of, search_folders
from orchestrator.split.cutting.relocation import Reason, Rule
from orchestrator.split.repair.downstream import without_retargeted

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


# Whether a program has to stay. One that moves leaves a launcher, which serves only those who run it.

_READERS_OF_FILES = (
    *("open(", "FileIO(", "read_bytes(", "read_binary(", "get_data(", "getsize(", "stat("),
    *("shutil.copy", "copy2(", "copyfile(", "copytree(", "copy_file(", "copy_tree(", "make_archive(", "link("),
)
_INSPECTING_PROGRAMS = ("ldd", "otool", "readelf", "objdump", "patchelf", "gdb", "lldb", "valgrind", "cp")


def reason_for_program_to_stay(
    wheel: Wheel, path: str, bindings: Collection[str], strings: WheelStrings
) -> Reason | None:
    """The first rule that applies decides."""
    code = code_of(wheel)
    named = code.names(base_name(path).removesuffix(".exe"))
    if named.is_possible:
        return Reason(Rule.MAY_BE_RUN, named.module)
    if not wheel.links.edges[path]:
        return Reason(Rule.STANDALONE_PROGRAM)
    if wheel.binaries[path].format == "pe":
        return Reason(Rule.HAS_NO_LAUNCHER)
    # Across prefixes, only our loader can lead to another distribution's folder, and it does not run before a program.
    if borrowed := _library_of_another_distribution(wheel, path):
        return Reason(Rule.NEEDS_OTHER_WHEEL, borrowed)
    read = any_of(_reads(module, path) for module in code.modules)
    if read.is_possible:
        return Reason(Rule.MAY_BE_READ, read.module)
    # Python files can be copied along with it, but bindings cannot.
    if strings.holds(path, "PYTHONPATH") or any(map(strings.of(path).names, bindings)):
        return Reason(Rule.MAY_NEED_BINDINGS)
    return None


def _library_of_another_distribution(wheel: Wheel, program: str) -> str | None:
    """Return a library that the program needs, and may find in site-packages though this wheel lacks it."""
    for path in wheel.links.reachable([program]):
        binary = wheel.binaries[path]
        if search_folders(binary, path):
            for name in outside_needs(binary, wheel.links.edges[path], wheel.platform):
                if not is_host_library(name):
                    return name
    return None


def _reads(module: SourceModule, program: str) -> Answer:
    """Whether the module may arrive at the program without spelling its name, and do more than run it."""
    folder = folder_of(program)
    ways = [module.spells(base_name(folder), any_case=False), module.computes(base_name(program))]
    if module.folder == folder:
        ways.append(module.uses("__file__", "__path__") & module.uses("glob", "argv", *FOLDER_LISTERS))
    arrives = any_of(ways)
    if not arrives.is_possible:
        return arrives
    reads = module.ask(lambda syntax: not syntax.identifiers.isdisjoint(_READERS_OF_FILES), "(")
    copies = module.ask(lambda syntax: {"shutil", "copy"} <= syntax.imported, "shutil")
    return any_of([reads, copies, *map(module.has_string, _INSPECTING_PROGRAMS)])
