"""How relocated bindings reach the libraries that stayed: by search path in one prefix, and by preloading in two."""

import hashlib

from orchestrator.binaries.model import ALIAS_SUFFIX, PYTHON_LIBRARY, Binary, ElfTables
from orchestrator.binaries.names import base_name
from orchestrator.binaries.stub import Stub
from orchestrator.linkage.reach import outside_needs, outward_folders
from orchestrator.linkage.system import is_system_library
from orchestrator.repair.edits import Edit
from orchestrator.repair.forwarders import stub_file
from orchestrator.repair.generated.preloading import Preloading, named_needs
from orchestrator.repair.job import RepairJob
from orchestrator.repair.relink import plain_name
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.links import LinkGraph, needed_names
from orchestrator.wheels.manifest import Manifest
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import identifier
from orchestrator.wheels.paths import expand_origin, folder_of, is_machine_path, search_entry, search_folders
from orchestrator.wheels.plugins import opens_libraries


class ReachingBack:
    """All paths here are those of the unsplit wheel, unless a name says `new`."""

    def __init__(self, thin: Wheel, manifest: Manifest, native: Wheel, job: RepairJob) -> None:
        self._job = job
        self._platform = thin.platform
        self._new_paths = manifest.moved
        self._moved = {old: thin.binaries[new] for old, new in manifest.moved.items()}
        self._moved_folders = set(map(folder_of, self._moved))
        stayed = {path: binary for path, binary in native.binaries.items() if not binary.is_forwarder}
        self._links = LinkGraph(stayed | self._moved)
        self._stub_folder = f"_{identifier(native.key)}_split_groups"
        self.group_stubs: dict[str, WheelFile] = {}
        """Filled in by `preloading`, for the native wheel."""

    def edits(self) -> dict[str, Edit]:
        """Return the edits of the moved binaries, by their new paths. A DLL has no search path to edit."""
        return {self._new_paths[old]: self._edit(old, b) for old, b in self._moved.items() if b.format != "pe"}

    def _edit(self, old: str, binary: Binary) -> Edit:
        needs = self._links.edges[old]
        if not (needs or outside_needs(binary, needs, self._platform) or opens_libraries(binary)):
            # Its search path serves nothing, wherever it leads.
            is_tidy = not any(map(is_machine_path, binary.search))
            return Edit() if is_tidy else Edit(search=())
        new = self._new_paths[old]
        search = []
        for entry in binary.search:
            search += self._entries_for(entry, old, binary)
        renames = {}
        for name, library in self._stayed_needs(old).items():
            # A need by path cannot be met by preloading, so it becomes a need by name.
            if name != plain_name(binary, library):
                renames[name] = plain_name(binary, library)
                search.append(search_entry(binary, new, folder_of(library)))
        unique = tuple(dict.fromkeys(search))
        return Edit(None if unique == binary.search else unique, renames=renames)

    def _entries_for(self, entry: str, old: str, binary: Binary) -> list[str]:
        """What an entry led to is now in two places: the files that moved along, and those that stayed."""
        folder = expand_origin(entry, old, binary.executable)
        if folder is None:
            return [] if is_machine_path(entry) else [entry]
        back = search_entry(binary, self._new_paths[old], folder)
        return [entry, back] if folder in self._moved_folders else [back]

    def _stayed_needs(self, old: str) -> dict[str, str]:
        """Return the libraries that stayed and that the binary finds as files, by the names that it asks for."""
        found = set(named_needs(self._links, old))
        needs = self._links.edges[old]
        return {name: library for name, library in needs.items() if library in found and library not in self._moved}

    def native_edits(self) -> dict[str, Edit]:
        """dyld knows a preloaded library by its install name, so that must be what the bindings ask for."""
        edits = {}
        for old, binary in self._moved.items():
            for library in self._stayed_needs(old).values() if binary.format == "macho" else ():
                name = plain_name(binary, library)
                if self._links.binaries[library].soname != name:
                    edits[library] = Edit(soname=name)
        return edits

    def preloading(self) -> Preloading:
        tables = Preloading()
        own_folders = set(map(folder_of, self._links.binaries))
        for old, binary in self._moved.items():
            new, needs = self._new_paths[old], self._links.edges[old]
            moved_needs = [self._new_paths[path] for path in named_needs(self._links, old) if path in self._moved]
            handles = self._handles(old, binary)
            tables.needs[new] = [*handles, *moved_needs]
            tables.opened.update(handles)
            folders = outward_folders(binary, old, needs, own_folders, self._platform)
            if folders:
                tables.outside_needs[new] = [base_name(name) for name in outside_needs(binary, needs, self._platform)]
                tables.outside_folders += folders
        return tables

    def _handles(self, old: str, binary: Binary) -> list[str]:
        """Return the files of the native wheel to open, so that all which the binary needs from there is loaded."""
        libraries = list(self._stayed_needs(old).values())
        if not libraries or binary.format == "pe":
            return []
        if binary.elf_tables:
            return [self._group_stub(old, binary, binary.elf_tables)]
        return self._links.reachable(libraries)

    def _group_stub(self, old: str, binary: Binary, tables: ElfTables) -> str:
        """Return a stub that needs what the binary does, and searches where it did.

        Opening it loads those libraries as one group, just as the binary would: they inherit its search path,
        find each other's symbols, and are known afterwards by the names that were asked for.
        """
        stayed = self._stayed_needs(old)
        names = [base_name(name) for name in needed_names(binary) if name in stayed or self._is_system(name)]
        # The binary may itself have inherited a search path, so the libraries' own folders are added.
        folders = [*search_folders(binary, old), *map(folder_of, self._links.reachable(stayed.values()))]
        anywhere_in_folder = f"{self._stub_folder}/stub"
        search = list(dict.fromkeys(search_entry(binary, anywhere_in_folder, folder) for folder in folders))
        digest = hashlib.sha256(repr((names, search, binary.search_inherited)).encode()).hexdigest()
        name = digest[:12] + ALIAS_SUFFIX
        path = f"{self._stub_folder}/{name}"
        if path not in self.group_stubs:
            stub = Stub(
                model=tables,
                soname=name,
                needs=names,
                search=search,
                search_inherited=binary.search_inherited,
                musl=self._platform is not None and self._platform.musl,
            )
            self.group_stubs[path] = stub_file(path, stub, self._job.scratch)
        return path

    def _is_system(self, name: str) -> bool:
        is_supplied = self._platform is not None and is_system_library(name, self._platform)
        return is_supplied and not PYTHON_LIBRARY.search(name)
