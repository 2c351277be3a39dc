"""Keeping an ELF library findable where it was, for whatever knows that path.

A *forwarder* takes the library's old place and name. It cannot simply need the library by that name: the loader
would answer with the forwarder itself. So it needs an *alias*, which lies near the real library and needs that by
its path. Both are stubs with no code, and the process has one copy of the library's state.
"""

from collections.abc import Mapping
from pathlib import Path

from orchestrator.base.files import new_folder
from orchestrator.formats.binaries import read_binary
from orchestrator.formats.binaries.model import ALIAS_SUFFIX, Binary, ElfTables
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.binaries.stub import Stub
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import is_header, top_of
from orchestrator.formats.wheels.paths import folder_of, is_vendored, join, search_entry, search_folders
from orchestrator.payload.compiler.linking import EXTRACTED_MARK

# In a wheel with no headers, forwarders are made linkable only while their symbols take less than this in all.
_SMALL_SYMBOL_TABLES = 1 << 20
_ALIAS_FOLDER = "_aliases"
# GNU ld expands $ORIGIN in a needed name only after putting a folder of the search path before it. Only the root
# folder leaves the name whole, and without it ld warns that the library is missing. Loaders never search for a path.
_ROOT_FOLDER = "$ORIGIN" + "/.." * 32


def alias_of(library: str) -> str:
    """Aliases have a folder to themselves, which can be on a search path without bringing any library there."""
    # GNU ld warns of a conflict between two names that are the same up to ".so.".
    return join(folder_of(library), f"{_ALIAS_FOLDER}/to-{base_name(library)}{ALIAS_SUFFIX}")


def alias_in(wheel: Wheel, library: str) -> str | None:
    """Return the library's alias, if the wheel has one. split-build 0.2 put it beside the library."""
    return next((path for path in (alias_of(library), library + ALIAS_SUFFIX) if path in wheel.files), None)


def alias_folders(wheel: Wheel) -> list[str]:
    """Return the folders that hold aliases and nothing else."""
    return sorted({folder for folder in map(folder_of, wheel.binaries) if base_name(folder) == _ALIAS_FOLDER})


def stub_file(path: str, stub: Stub, scratch: Path) -> WheelFile:
    copy = new_folder(scratch) / base_name(path)
    copy.write_bytes(stub.to_bytes())
    return WheelFile.from_disk(path, copy, 0o755, read_binary(copy, "elf"))


def elf_libraries(wheel: Wheel) -> dict[str, ElfTables]:
    """Return the wheel's real ELF libraries and extension modules."""
    return {
        path: binary.elf_tables
        for path, binary in wheel.binaries.items()
        if binary.elf_tables and not binary.executable and not binary.is_forwarder
    }


def aliases(wheel: Wheel, libraries: Mapping[str, ElfTables], scratch: Path) -> list[WheelFile]:
    """Return an alias for each of `libraries`, which lie in `wheel`."""
    files = []
    for path, tables in libraries.items():
        soname = base_name(alias_of(path))
        if _is_musl(wheel):
            # musl does not expand $ORIGIN in a needed name. And it knows a loaded library by name only if it was
            # found by a search, so this is also how one is preloaded there.
            stub = Stub(model=tables, soname=soname, needs=[base_name(path)], search=["$ORIGIN/.."], musl=True)
        else:
            stub = Stub(model=tables, soname=soname, needs=[f"$ORIGIN/../{base_name(path)}"], search=[_ROOT_FOLDER])
        files.append(stub_file(alias_of(path), stub, scratch))
    return files


def forwarders(
    left: Wheel, home: Wheel, moved: Mapping[str, str], scratch: Path, for_linkers: bool = True
) -> list[WheelFile]:
    """Return a forwarder for each library that has moved from `left` to `home`, and has an alias there."""
    libraries = elf_libraries(home)
    vacated = {
        old: new
        for old, new in moved.items()
        if new in libraries
        and old not in left.files
        and old not in home.files
        and not old.startswith(DATA)
        # Nobody has ever known a library that was taken out of a module.
        and EXTRACTED_MARK not in old
    }
    linkable = _worth_linking(left, vacated, libraries) if for_linkers else set()
    files = []
    for old, new in vacated.items():
        library, alias = home.binaries[new], alias_in(home, new)
        if alias is None:
            continue
        stub = Stub(
            model=libraries[new],
            soname=library.soname,
            needs=[base_name(alias)],
            search=[search_entry(library, old, folder) for folder in (folder_of(alias), *_outward(library, new))],
            # An RPATH wins over LD_LIBRARY_PATH, where a parent process may have put the aliases of another build.
            search_inherited=True,
            versions=libraries[new].version_names,
            linkable=old in linkable,
            musl=_is_musl(home),
        )
        files.append(stub_file(old, stub, scratch))
    return files


def forwarders_beside(whole: Wheel, renamed: Mapping[str, str], scratch: Path) -> list[WheelFile]:
    """Return a forwarder for each library of `whole` that has a new name in its folder. That needs no alias."""
    libraries = elf_libraries(whole)
    linkable = _worth_linking(whole, {old: old for old in renamed}, libraries)
    files = []
    for old, new in renamed.items():
        stub = Stub(
            model=libraries[old],
            soname=whole.binaries[old].soname,
            needs=[base_name(new)],
            search=["$ORIGIN"],
            versions=libraries[old].version_names,
            linkable=old in linkable,
            musl=_is_musl(whole),
        )
        files.append(stub_file(old, stub, scratch))
    return files


def _outward(library: Binary, path: str) -> list[str]:
    """Return the other packages' folders that a library searches. Code reads them from its old path to find those."""
    return [folder for folder in search_folders(library, path) if top_of(folder) != top_of(path)]


def _worth_linking(wheel: Wheel, vacated: Mapping[str, str], libraries: Mapping[str, ElfTables]) -> set[str]:
    """Return the old paths that others may link against. Their forwarders list the symbols, which takes room."""
    own = [old for old in vacated if not is_vendored(old)]
    # Of a library's several names, linkers ask for the shortest.
    shortest = {(folder_of(old), vacated[old]): old for old in sorted(own, key=len, reverse=True)}.values()
    size = sum(len(libraries[vacated[old]].symbols) + len(libraries[vacated[old]].strings) for old in shortest)
    return set(shortest) if size < _SMALL_SYMBOL_TABLES or any(map(is_header, wheel.files)) else set()


def _is_musl(wheel: Wheel) -> bool:
    return wheel.platform is not None and wheel.platform.musl
