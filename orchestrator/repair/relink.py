"""Deciding each binary's search path and needed names, so that it finds the others where they are now."""

from collections.abc import Mapping

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import base_name
from orchestrator.linkage.reach import finds, outward_folders, still_finds
from orchestrator.repair.edits import Edit
from orchestrator.repair.job import RepairJob
from orchestrator.wheels.links import LinkGraph, needed_names
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import top_of
from orchestrator.wheels.paths import (
    expand_origin,
    folder_of,
    installed_path,
    is_machine_path,
    is_test_path,
    search_entry,
    search_folders,
)

# A released library above this size is not rewritten just to tidy its search path.
_LARGEST_TIDIED = 64 << 20


def rename_edits(wheel: Wheel, renames: Mapping[str, str]) -> dict[str, Edit]:
    """Make each binary ask for libraries by their new names."""
    assert wheel.platform
    fold = str.lower if wheel.platform.system == "windows" else str
    new_names = {fold(old): new for old, new in renames.items() if old != new}
    return {
        path: Edit(
            renames={
                name: name.removesuffix(base_name(name)) + new
                for name in needed_names(binary)
                if (new := new_names.get(fold(base_name(name))))
            }
        )
        for path, binary in wheel.binaries.items()
    }


def link_edits(wheel: Wheel, beside: Mapping[str, Binary], job: RepairJob) -> dict[str, Edit]:
    """The edits for `wheel`, given the binaries of the wheels that are installed `beside` it."""
    linker = _Linker(wheel, beside, job)
    return {path: linker.edit(path, binary) for path, binary in wheel.binaries.items() if binary.format != "pe"}


class _Linker:
    def __init__(self, wheel: Wheel, beside: Mapping[str, Binary], job: RepairJob) -> None:
        self.wheel = wheel
        self.job = job
        self.edges = LinkGraph({**beside, **wheel.binaries}).edges
        self.is_native = wheel.role == "native"
        moved = wheel.manifest.moved if wheel.manifest and self.is_native else {}
        self.former = {new: old for old, new in moved.items()}
        self.tops = {top_of(path) for path in (*moved, *beside, *wheel.binaries)}
        self.wanted = {target for path in beside for target in self.edges[path].values()}

    def edit(self, path: str, binary: Binary) -> Edit:
        place = installed_path(path)
        renames, folders = self._needs(path, binary)
        outward = outward_folders(
            binary, self.former.get(path, place), self.edges[path], self.tops, self.wheel.platform
        )
        outside = (name for name in needed_names(binary) if name not in self.edges[path])
        outward += [rule.folder.strip("/") for rule in map(self.job.external, outside) if rule and rule.folder]
        searched = search_folders(binary, place)

        def entries(wanted: list[str]) -> list[str]:
            return [search_entry(binary, place, folder) for folder in wanted if folder not in searched]

        first, last, soname = entries(folders), entries(outward), self._soname(path, binary)
        spared = is_test_path(path) if binary.executable else self.wheel.files[path].size > _LARGEST_TIDIED
        if self.job.finished and spared and not (first or last or soname or renames):
            return Edit()
        kept = [entry for entry in binary.search if not is_machine_path(entry) and self._stays_in_site(entry, place)]
        # Ours come first, so that files left by an unsplit release cannot win.
        search = tuple(dict.fromkeys([*first, *kept, *last]))
        return Edit(None if {*search} == {*binary.search} else search, soname, renames)

    def _stays_in_site(self, entry: str, place: str) -> bool:
        """A build tool may write a relative path that climbs out to its own build folder."""
        return self.job.finished or not (expand_origin(entry, place) or "").startswith("../../../..")

    def _needs(self, path: str, binary: Binary) -> tuple[dict[str, str], list[str]]:
        renames, folders = {}, []
        for name, target in self.edges[path].items():
            crosses = target not in self.wheel.binaries
            untouched = self.job.finished and not self.is_native and not crosses
            # Only a need by plain name (ELF) or by @rpath (Mach-O) is met by a library that was preloaded.
            plain = "@rpath/" * (binary.format == "macho") + base_name(target)
            if untouched or (self._finds(binary, path, name, target) and (name == plain or not crosses)):
                continue
            if name != plain:
                renames[name] = plain
            folders.append(folder_of(installed_path(target)))
        return renames, folders

    def _finds(self, binary: Binary, path: str, name: str, target: str) -> bool:
        if not self.job.finished:
            return finds(binary, path, name, target)
        return still_finds(binary, name, (self.former.get(path, path), self.former.get(target, target)), (path, target))

    def _soname(self, path: str, binary: Binary) -> str | None:
        """A preloaded library answers to its SONAME alone, so that must be the name that others ask for."""
        if binary.executable or binary.extension or (binary.format == "macho" and not binary.soname):
            return None
        name = "@rpath/" * (binary.format == "macho") + base_name(path)
        if self.job.finished:
            matters = self.is_native and path in self.wanted
        else:
            matters = self.is_native or binary.soname is not None
        return name if matters and binary.soname != name else None
