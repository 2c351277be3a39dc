"""A wheel set laid out as if it were installed, for one architecture."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import base_name
from orchestrator.findings import Finding, Kind
from orchestrator.linkage.requirements import Requirements
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, installed_path, relative
from orchestrator.wheels.platforms import Platform


@dataclass(frozen=True, eq=False)
class Node:
    """One binary of one wheel."""

    wheel: Wheel
    file: str
    """Its path in the wheel."""
    binary: Binary
    original_path: str
    """Its path before any cut, which gives a module its import name."""

    @cached_property
    def path(self) -> str:
        """Where it is installed, seen from site-packages."""
        return installed_path(self.file)

    @cached_property
    def name(self) -> str:
        return base_name(self.file)

    @property
    def is_library(self) -> bool:
        return not self.binary.executable and not self.binary.extension

    def finding(self, kind: Kind, message: str, hint: str, **details: Any) -> Finding:
        """Return a finding about this binary."""
        return kind.finding(message, hint, wheel=self.wheel.label, file=self.file, **details)


class Site:
    def __init__(self, wheels: Sequence[Wheel], platform: Platform) -> None:
        self.wheels = wheels
        self.requirements = Requirements(wheels, platform)
        self.nodes_of = {wheel: list(self._nodes_of(wheel, platform)) for wheel in wheels}
        self.nodes = [node for nodes in self.nodes_of.values() for node in nodes]
        self.platform = platform._replace(musl=True) if self._is_untagged_musl() else platform
        self._by_file_name: dict[str, dict[str, Node]] = defaultdict(dict)
        self._by_any_name: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            self._by_file_name[self.key(node.name)][self.folder_key(folder_of(node.path))] = node
            for name in {node.name, base_name(node.binary.soname or node.name)}:
                self._by_any_name[self.key(name)].append(node)

    def key(self, name: str) -> str:
        """Names compare as the platform's loader compares them."""
        return name.lower() if self.platform.system == "windows" else name

    def folder_key(self, folder: str) -> str:
        """Outside site-packages one folder has several spellings, such as `../..` and `../../../lib`."""
        return self.key(relative(folder, "") if folder.startswith("..") else folder)

    def places_of(self, file_name: str) -> dict[str, Node]:
        """Return the binaries that have this file name, by the key of their folder."""
        return self._by_file_name.get(self.key(file_name), {})

    def at(self, path: str) -> Node | None:
        return self.places_of(base_name(path)).get(self.folder_key(folder_of(path)))

    def named(self, name: str) -> list[Node]:
        """Return the binaries that have this file name or SONAME, wherever they are."""
        return self._by_any_name.get(self.key(base_name(name)), [])

    @cached_property
    def folders(self) -> set[str]:
        """Every folder that holds a file of these wheels, however deep."""
        folders: set[str] = set()
        for wheel in self.wheels:
            for path in wheel.files:
                folder = folder_of(path)
                while folder and folder not in folders:
                    folders.add(folder)
                    folder = folder_of(folder)
        return folders

    def _is_untagged_musl(self) -> bool:
        """A `linux_*` tag does not say which C library a wheel is for, so its binaries do."""
        tags = [tag for wheel in self.wheels for tag in wheel.platform_tags]
        if any(tag.startswith("manylinux") for tag in tags):
            return False
        return {node.binary.c_library for node in self.nodes} - {None} == {"musl"}

    def _nodes_of(self, wheel: Wheel, platform: Platform) -> Iterator[Node]:
        if not wheel.platform or not wheel.platform.overlaps(platform):
            return
        for file, binary in wheel.binaries.items():
            original = self.requirements.builds[wheel].original_path(file)
            yield from (Node(wheel, file, part, original) for part in binary.slices if part.arch == platform.archs[0])


def sites_of(wheels: Sequence[Wheel]) -> list[Site]:
    """Return one site for each architecture that the wheels can be installed on together."""
    platforms = list(dict.fromkeys(wheel.platform for wheel in wheels if wheel.platform))
    shared: dict[Platform, None] = {}
    for platform in platforms:
        peers = [other for other in platforms if other.overlaps(platform)]
        for arch in platform.archs:
            if all(arch in peer.archs for peer in peers):
                shared[platform._replace(archs=(arch,))] = None
    return [Site(wheels, platform) for platform in shared]
