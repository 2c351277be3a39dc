"""What one binary's own search path reaches."""

from collections.abc import Collection

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import base_name
from orchestrator.linkage.local import needed_names
from orchestrator.linkage.paths import expand_origin, folder_of, installed_path, search_folders
from orchestrator.linkage.system import is_system_library
from orchestrator.wheels.layout import top_of
from orchestrator.wheels.platforms import Platform


def finds(binary: Binary, file: str, name: str, target: str, trusting: bool) -> bool:
    """Whether the binary at `file` finds `target` when it asks for `name`.

    A finished wheel is known to load, so `trusting` it, a neighbour is found by an inherited path.
    """
    path, target = installed_path(file), installed_path(target)
    if binary.format == "pe":
        return True
    if base_name(name) != base_name(target):
        return False
    if "/" in name.removeprefix("@rpath/"):
        return expand_origin(name, path, binary.executable) == target
    if binary.format == "macho" and not name.startswith("@rpath/"):
        return False
    inherits = trusting and binary.search_inherited and not binary.executable
    return folder_of(target) in search_folders(binary, path) or (inherits and folder_of(target) == folder_of(path))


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
