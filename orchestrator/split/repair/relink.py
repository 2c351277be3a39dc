"""Deciding each binary's search path and needed names, so that it finds the others where they are now."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from orchestrator.audit.linkage.reach import Placing, finds, outward_folders, still_finds
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.links import inherited_folders, needed_names, opens_libraries
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import top_of
from orchestrator.formats.wheels.paths import (
    expand_origin,
    folder_of,
    installed_path,
    is_machine_path,
    is_test_path,
    search_entry,
    search_folders,
)
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.split.repair.job import Edit, RepairJob

# A released library above this size is not rewritten just to tidy its search path.
_LARGEST_TIDIED = 64 << 20
_ABOVE_THE_PREFIX = "../../../.."


def rename_edits(wheel: Wheel, renames: Mapping[str, str]) -> dict[str, Edit]:
    """Return the edits that make each binary ask for libraries by their new file names."""
    is_windows = wheel.platform is not None and wheel.platform.system == "windows"
    fold = str.lower if is_windows else str
    new_names = {fold(old): new for old, new in renames.items() if old != new}
    edits = {}
    for path, binary in wheel.binaries.items():
        changes = {}
        for name in needed_names(binary):
            new_name = new_names.get(fold(base_name(name)))
            if new_name:
                # A Mach-O name has a folder before it, which stays.
                changes[name] = name.removesuffix(base_name(name)) + new_name
        edits[path] = Edit(renames=changes)
    return edits


def plain_name(binary: Binary, library: str) -> str:
    """Return the name for `library` that search paths serve, and that a preloaded library answers to."""
    return f"@rpath/{base_name(library)}" if binary.format == "macho" else base_name(library)


class Relinker(ABC):
    """Works out the edits for one wheel, given the wheels that are installed beside it."""

    def __init__(self, wheel: Wheel, beside: Sequence[Wheel], job: RepairJob) -> None:
        self.wheel = wheel
        self.job = job
        self.links = WheelSet([*beside, wheel]).links
        self.is_native = wheel.role == "native"
        self._has_thin = any(other.role is None for other in beside)
        moved = wheel.manifest.moved if wheel.manifest and self.is_native else {}
        self.former_paths = {new: old for old, new in moved.items()}
        self.own_folders = set(map(folder_of, (*moved, *self.links.binaries)))

    def edits(self) -> dict[str, Edit]:
        # A DLL has no search path: the loader module adds folders instead.
        return {path: self._edit(path, binary) for path, binary in self.wheel.binaries.items() if binary.format != "pe"}

    def _edit(self, path: str, binary: Binary) -> Edit:
        place = installed_path(path)
        unmet = {name: target for name, target in self.links.edges[path].items() if self._is_unmet(path, name, target)}
        plain_names = {name: plain_name(binary, target) for name, target in unmet.items()}
        renames = {name: plain for name, plain in plain_names.items() if name != plain}
        inward = self._new_entries(binary, place, [folder_of(installed_path(target)) for target in unmet.values()])
        outward = self._new_entries(binary, place, self._outward_folders(path, binary))
        soname = self._new_soname(path, binary)
        if not (inward or outward or soname or renames) and (
            binary.has_trailer or not self._is_worth_tidying(path, binary)
        ):
            return Edit()
        kept = [entry for entry in binary.search if not is_machine_path(entry) and self._keeps(entry, place)]
        # Ours come first, so that files left by an unsplit release cannot win.
        search = tuple(dict.fromkeys([*inward, *kept, *outward]))
        is_same_search = set(search) == set(binary.search)
        return Edit(None if is_same_search else search, soname, renames)

    def _new_entries(self, binary: Binary, place: str, folders: list[str]) -> list[str]:
        searched = search_folders(binary, place)
        return [search_entry(binary, place, folder) for folder in folders if folder not in searched]

    def _outward_folders(self, path: str, binary: Binary) -> list[str]:
        """Return the folders of other distributions that it searched before it moved, or that the recipe names."""
        served = self.links.edges[path]
        former_place = self.former_paths.get(path, installed_path(path))
        searched = outward_folders(binary, former_place, served, self.own_folders, self.wheel.platform)
        if self.job.recipe.repair.foreign_plugins:
            searched += self._lost_plugin_folders(path, binary)
        return searched + self.job.external_folders([name for name in needed_names(binary) if name not in served])

    def _lost_plugin_folders(self, path: str, binary: Binary) -> list[str]:
        """A library that opens others by name keeps its old folders, where another distribution may put one."""
        if path not in self.former_paths or binary.format != "elf" or not opens_libraries(binary) or not self._has_thin:
            return []
        inherited = inherited_folders(self.links, path)
        return [folder for folder in search_folders(binary, self.former_paths[path]) if folder not in inherited]

    def _new_soname(self, path: str, binary: Binary) -> str | None:
        """A preloaded library answers to its SONAME alone, so that must be the name that others ask for."""
        is_bundle = binary.format == "macho" and not binary.soname
        if binary.executable or binary.extension or is_bundle:
            return None
        name = plain_name(binary, path)
        return name if binary.soname != name and self._soname_matters(path, binary) else None

    def _crosses_by_path(self, path: str, name: str, target: str) -> bool:
        """Whether the need names a path in the other wheel. Across prefixes, no preloading can meet such a need."""
        return target not in self.wheel.binaries and name != plain_name(self.wheel.binaries[path], target)

    @abstractmethod
    def _is_unmet(self, path: str, name: str, target: str) -> bool:
        """Whether the binary at `path` needs an edit to get `target` when it asks for `name`."""

    @abstractmethod
    def _is_worth_tidying(self, path: str, binary: Binary) -> bool:
        """Whether to edit the binary just to take the build machine's folders out of its search path."""

    @abstractmethod
    def _keeps(self, entry: str, place: str) -> bool:
        """Whether a relative search-path entry stays."""

    @abstractmethod
    def _soname_matters(self, path: str, binary: Binary) -> bool: ...


class BuildRelinker(Relinker):
    """For what a build has just made: every need must be met by the binary's own search path."""

    def _is_unmet(self, path: str, name: str, target: str) -> bool:
        found = finds(self.wheel.binaries[path], name, Placing(path, target))
        return not found or self._crosses_by_path(path, name, target)

    def _is_worth_tidying(self, path: str, binary: Binary) -> bool:
        return True

    def _keeps(self, entry: str, place: str) -> bool:
        # A build tool may write a relative path that climbs out to its own build folder.
        return not (expand_origin(entry, place) or "").startswith(_ABOVE_THE_PREFIX)

    def _soname_matters(self, path: str, binary: Binary) -> bool:
        return self.is_native or binary.soname is not None


class ReleaseRelinker(Relinker):
    """For the halves of a released wheel. That loaded, so only what the cut breaks is changed."""

    def _is_unmet(self, path: str, name: str, target: str) -> bool:
        binary = self.wheel.binaries[path]
        both_stayed = not self.is_native and target in self.wheel.binaries
        # A loader searches for files. If only a SONAME fits, the need was met by whatever was loaded before.
        if both_stayed or base_name(name) != base_name(target):
            return False
        before = Placing(self.former_paths.get(path, path), self.former_paths.get(target, target))
        return not still_finds(binary, name, before, Placing(path, target)) or self._crosses_by_path(path, name, target)

    def _is_worth_tidying(self, path: str, binary: Binary) -> bool:
        if binary.executable:
            return not is_test_path(path)
        return self.wheel.files[path].size <= _LARGEST_TIDIED

    def _keeps(self, entry: str, place: str) -> bool:
        return True

    def _soname_matters(self, path: str, binary: Binary) -> bool:
        # An ELF library is reached through its forwarder whatever its SONAME, which other packages may rely on.
        has_thin_user = any(user not in self.wheel.binaries for user in self.links.users[path])
        return binary.format == "macho" and self.is_native and has_thin_user


class PartRelinker(ReleaseRelinker):
    """For the wheels of a finished pair whose native wheel is being divided."""

    def _soname_matters(self, path: str, binary: Binary) -> bool:
        # Another part has no forwarder through which to reach it.
        return self.is_native and any(self._is_in_another_part(user) for user in self.links.users[path])

    def _is_in_another_part(self, user: str) -> bool:
        parts = self.wheel.manifest.parts if self.wheel.manifest else []
        packages = {top_of(path) for path in self.former_paths.values()} | {part.package for part in parts}
        return user not in self.wheel.binaries and top_of(user) in packages
