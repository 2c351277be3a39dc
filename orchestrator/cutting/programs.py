"""Whether a program has to stay. One that moves leaves a launcher, which serves only those who run it."""

from collections.abc import Collection

from orchestrator.binaries.names import base_name
from orchestrator.cutting.relocation import Reason, Rule
from orchestrator.linkage.binary_strings import WheelStrings
from orchestrator.linkage.reach import outside_needs
from orchestrator.linkage.system import is_host_library
from orchestrator.pycode.answer import Answer, any_of
from orchestrator.pycode.module import SourceModule
from orchestrator.pycode.reader import code_of
from orchestrator.pycode.text import FOLDER_LISTERS
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, search_folders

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
