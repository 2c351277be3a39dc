"""What one binary's own search path reaches."""

from collections.abc import Collection
from typing import NamedTuple

from orchestrator.audit.linkage.system import is_system_library
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.links import needed_names
from orchestrator.formats.wheels.packages import top_of
from orchestrator.formats.wheels.paths import expand_origin, folder_of, installed_path, search_folders
from orchestrator.formats.wheels.platforms import Platform


class Placing(NamedTuple):
    """Where a binary lies, and where a library that it needs does."""

    user: str
    library: str

    @property
    def are_neighbours(self) -> bool:
        return folder_of(self.user) == folder_of(self.library)


def finds(binary: Binary, name: str, placing: Placing) -> bool:
    """Whether the binary, asking for `name`, finds the library with no help from whatever loaded it."""
    user, library = installed_path(placing.user), installed_path(placing.library)
    if binary.format == "pe":
        return True  # the loader module adds the folders
    if base_name(name) != base_name(library):
        return False
    if _is_searched_for(binary, name):
        return folder_of(library) in search_folders(binary, user)
    return expand_origin(name, user, binary.executable) == library


def still_finds(binary: Binary, name: str, before: Placing, after: Placing) -> bool:
    """Whether the binary finds the library after a move within a wheel that loaded."""
    if finds(binary, name, after):
        return True
    # It may have found its neighbour through a search path inherited from its user. That path follows the two.
    inherited = binary.search_inherited and not binary.executable and not finds(binary, name, before)
    by_file_name = _is_searched_for(binary, name) and base_name(name) == base_name(after.library)
    return inherited and by_file_name and before.are_neighbours and after.are_neighbours


def _is_searched_for(binary: Binary, name: str) -> bool:
    """Any other name is a path, which the loader opens as it is."""
    if binary.format == "macho":
        return name == f"@rpath/{base_name(name)}"
    return "/" not in name


def outside_needs(binary: Binary, served: Collection[str], platform: Platform | None) -> list[str]:
    """Return the needed names that neither the wheels nor the system serve."""
    unserved = [name for name in needed_names(binary) if name not in served]
    return [name for name in unserved if not (platform and is_system_library(name, platform))]


def outward_folders(
    binary: Binary, path: str, served: Collection[str], own_folders: Collection[str], platform: Platform | None
) -> list[str]:
    """Return the folders in which the binary may find its outside needs. `own_folders` hold the project's binaries."""
    if not outside_needs(binary, served, platform):
        return []
    searched = search_folders(binary, path)
    own_tops = set(map(top_of, own_folders))
    if all(top_of(folder) in own_tops for folder in searched):
        # Several distributions may install into one folder, as those of cmeel and PySide6 do.
        return searched
    return [folder for folder in searched if folder not in own_folders]
