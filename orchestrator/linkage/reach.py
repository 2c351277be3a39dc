"""What one binary's own search path reaches."""

from collections.abc import Collection

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import base_name
from orchestrator.linkage.system import is_system_library
from orchestrator.wheels.links import needed_names
from orchestrator.wheels.packages import top_of
from orchestrator.wheels.paths import expand_origin, folder_of, installed_path, search_folders
from orchestrator.wheels.platforms import Platform


def finds(binary: Binary, file: str, name: str, target: str) -> bool:
    """Whether the binary at `file` finds `target` when it asks for `name`."""
    path, target = installed_path(file), installed_path(target)
    if binary.format == "pe":
        return True
    if base_name(name) != base_name(target):
        return False
    if "/" in name.removeprefix("@rpath/"):
        return expand_origin(name, path, binary.executable) == target
    if binary.format == "macho" and not name.startswith("@rpath/"):
        return False
    return folder_of(target) in search_folders(binary, path)


def still_finds(binary: Binary, name: str, before: tuple[str, str], after: tuple[str, str]) -> bool:
    """The same after a move within a wheel that loaded. Each pair is the binary's path and the target's."""
    if finds(binary, after[0], name, after[1]):
        return True
    # A neighbour that it found only by a path from its user is found so again, because that path follows it.
    neighbours = all(folder_of(file) == folder_of(target) for file, target in (before, after))
    by_search = name.removeprefix("@rpath/") == base_name(after[1]) and (binary.format == "elf" or name[0] == "@")
    inherits = binary.search_inherited and not binary.executable and not finds(binary, before[0], name, before[1])
    return neighbours and by_search and inherits


def outside_needs(binary: Binary, served: Collection[str], platform: Platform | None) -> list[str]:
    """The needed names that neither the wheels nor the system serve."""
    return [
        name
        for name in needed_names(binary)
        if name not in served and not (platform and is_system_library(name, platform))
    ]


def outward_folders(
    binary: Binary, path: str, served: Collection[str], own_tops: Collection[str], platform: Platform | None
) -> list[str]:
    """The folders of other distributions in which the binary may find its outside needs."""
    if not outside_needs(binary, served, platform):
        return []
    return [folder for folder in search_folders(binary, path) if top_of(folder) not in own_tops]
