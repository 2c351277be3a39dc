"""Making Nuitka freeze the real libraries, and not their forwarders.

Nuitka asks `ldd` what each module needs, with the package's folders in LD_LIBRARY_PATH. That beats a RUNPATH, so it
finds forwarders. It then copies all into one folder, where the first file of each name wins, and it fails on an alias.
It takes modules in the order of their names. So a stub that comes first claims those names: each library's for the
library, and each alias's for an empty stub.
"""

from pathlib import Path
from typing import NamedTuple

from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.binaries.stub import Stub
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.links import LinkGraph
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import identifier
from orchestrator.formats.wheels.paths import folder_of, is_vendored, search_entry
from orchestrator.split.repair.forwarders import alias_in, elf_libraries, stub_file

FOLDER_ENDING = "_for_nuitka"


class Claims(NamedTuple):
    modules: list[str]
    """What Nuitka must see imported."""
    files: list[WheelFile]


def claims_for_nuitka(left: Wheel, home: Wheel, scratch: Path) -> Claims:
    """Return what `left` needs for the libraries that have moved from it to `home`. Most wheels need nothing."""
    libraries = _hidden_by_forwarders(left, home)
    if not libraries:
        return Claims([], [])
    folder = f"A0_{identifier(left.key)}{FOLDER_ENDING}"
    path = f"{folder}/libraries.so"
    model = elf_libraries(home)[libraries[0]]
    musl = home.platform is not None and home.platform.musl
    aliases = [base_name(alias) for library in libraries if (alias := alias_in(home, library))]
    files = [
        stub_file(f"{folder}/{name}", Stub(model=model, soname=name, needs=[], musl=musl), scratch) for name in aliases
    ]
    folders = dict.fromkeys([folder, *map(folder_of, libraries)])
    stub = Stub(
        model=model,
        needs=[*map(base_name, libraries), *aliases],
        search=[search_entry(home.binaries[libraries[0]], path, folder) for folder in folders],
        search_inherited=True,
        musl=musl,
    )
    return Claims([f"{folder}.libraries"], [*files, stub_file(path, stub, scratch)])


def _hidden_by_forwarders(left: Wheel, home: Wheel) -> list[str]:
    """Return the libraries of `home` whose forwarders, if in LD_LIBRARY_PATH, some binary would take."""
    # A bundling tool's folder lies outside every package.
    forwarded = {
        base_name(path) for path, binary in left.binaries.items() if binary.is_forwarder and not is_vendored(path)
    }
    real = {path: binary for path, binary in {**home.binaries, **left.binaries}.items() if not binary.is_forwarder}
    links = LinkGraph(real)
    has_rpath = {path for path, binary in real.items() if binary.search and binary.search_inherited}
    return [
        path
        for path in elf_libraries(home)
        if base_name(path) in forwarded and not has_rpath.issuperset(links.users[path])
    ]
