"""A wheel set laid out as if it were installed, for one architecture."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import base_name
from orchestrator.linkage.sources import PythonSources
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import top_of
from orchestrator.wheels.paths import expand_origin, installed_path, search_folders
from orchestrator.wheels.platforms import Platform


@dataclass(frozen=True, eq=False)
class Node:
    """One binary of one wheel."""

    wheel: Wheel
    file: str
    binary: Binary

    @cached_property
    def path(self) -> str:
        return installed_path(self.file)

    @cached_property
    def name(self) -> str:
        return base_name(self.file)

    @cached_property
    def folders(self) -> list[str]:
        walkable = tuple(filter(self._can_be_walked, self.binary.search))
        return search_folders(replace(self.binary, search=walkable), self.path)

    def _can_be_walked(self, entry: str) -> bool:
        """`a/../b` leads nowhere unless `a` exists."""
        detour = re.match(r"(.*?/[^/.][^/]*)/\.\./", f"{entry}/")
        folder = detour and expand_origin(detour[1], self.path, self.binary.executable)
        if not folder or top_of(folder) != top_of(self.path):
            return True
        return any(path.startswith(f"{folder}/") for path in self.wheel.files)


class Site:
    def __init__(self, wheels: Sequence[Wheel], platform: Platform) -> None:
        self.wheels = wheels
        self.platform = platform
        self.sources = {wheel: PythonSources(wheel) for wheel in wheels}
        self.nodes = [
            Node(wheel, file, part)
            for wheel in wheels
            if wheel.platform and wheel.platform.overlaps(platform)
            for file, binary in wheel.binaries.items()
            for part in binary.slices
            if part.arch == platform.archs[0]
        ]
        self._by_path = {self.key(node.path): node for node in self.nodes}
        self._by_name: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in {node.name, base_name(node.binary.soname or node.name)}:
                self._by_name[self.key(name)].append(node)
        self.requirements = {wheel: active_requirements(wheel, platform) for wheel in wheels}
        self.required = {wheel: self._required(wheel) for wheel in wheels}

    def key(self, name: str) -> str:
        """Names compare as the platform's loader compares them."""
        return name.lower() if self.platform.system == "windows" else name

    def at(self, path: str) -> Node | None:
        return self._by_path.get(self.key(path))

    def named(self, name: str) -> list[Node]:
        """The binaries that have this file name or SONAME, wherever they are."""
        return self._by_name.get(self.key(base_name(name)), [])

    def absent_requirements(self, wheel: Wheel) -> list[str]:
        """What `wheel` requires, directly or through given wheels, that was not given."""
        names = {
            canonicalize_name(requirement.name)
            for owner in (wheel, *self.required[wheel], *self._partners(wheel))
            for requirement in self.requirements[owner]
        }
        return sorted(names - {given.key for given in self.wheels})

    def _partners(self, wheel: Wheel) -> list[Wheel]:
        """A native wheel relies on the requirements of the thin wheel that it was cut from."""
        return [other for other in self.wheels if wheel.role == "native" and wheel in self.required[other]]

    def _required(self, wheel: Wheel) -> list[Wheel]:
        found = [wheel]
        for owner in found:
            names = {canonicalize_name(requirement.name) for requirement in self.requirements[owner]}
            found += [other for other in self.wheels if other.key in names and other not in found]
        return found[1:]


def active_requirements(wheel: Wheel, platform: Platform) -> list[Requirement]:
    """The requirements that apply on the wheel's platform, without extras."""
    system, sys_platform, os_name, machines = {
        "linux": ("Linux", "linux", "posix", {}),
        "macos": ("Darwin", "darwin", "posix", {"aarch64": "arm64"}),
        "windows": ("Windows", "win32", "nt", {"x86_64": "AMD64", "aarch64": "ARM64", "i686": "x86"}),
    }[platform.system]
    arch = platform.archs[0]
    environment = {"platform_system": system, "sys_platform": sys_platform, "os_name": os_name, "extra": ""}
    environment["platform_machine"] = machines.get(arch, arch)
    for interpreter, _ in wheel.interpreters:
        if interpreter[3:].isdigit():
            environment["python_version"] = environment["python_full_version"] = f"3.{interpreter[3:]}"
    requirements = wheel.metadata.requirements()
    return [item for item in requirements if item.marker is None or item.marker.evaluate(environment)]


def sites_of(wheels: Sequence[Wheel]) -> list[Site]:
    """One site for each architecture that the wheels can be installed on together."""
    sites: dict[Platform, None] = {}
    for wheel in wheels:
        if platform := wheel.platform:
            peers = [other.platform for other in wheels if other.platform and other.platform.overlaps(platform)]
            for arch in platform.archs:
                if all(arch in peer.archs for peer in peers):
                    sites[platform._replace(archs=(arch,))] = None
    return [Site(wheels, platform) for platform in sites]
