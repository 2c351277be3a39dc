"""A wheel set laid out as if it were installed, for one architecture."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.findings import Finding, Kind
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.links import breadth_first, needed_names
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.native import NativeRef
from orchestrator.formats.wheels.packages import top_names
from orchestrator.formats.wheels.paths import folder_of, installed_path, relative
from orchestrator.formats.wheels.pins import idle_pins, is_stand_in
from orchestrator.formats.wheels.platforms import MARKER_VALUES, Platform, System
from orchestrator.formats.wheels.sets import BuildWheels

# Which wheels of a set can count on which others being installed.

_MACHINE_NAMES: dict[System, dict[str, str]] = {
    "linux": {},
    "macos": {"aarch64": "arm64"},
    "windows": {"x86_64": "AMD64", "aarch64": "ARM64", "i686": "x86"},
}


class Requirements:
    """The requirements among the wheels of one environment."""

    def __init__(self, wheels: Sequence[Wheel], platform: Platform) -> None:
        self.given = {wheel.key: wheel for wheel in wheels if not is_stand_in(wheel)}
        self.declared = {wheel: active_requirements(wheel, platform) for wheel in wheels}
        self.builds = {wheel: BuildWheels.around(wheel, wheels) for wheel in wheels}
        self._direct = {wheel: [*self._required_by(wheel), *self._hosts_of(wheel)] for wheel in wheels}
        self.required = {wheel: list(breadth_first([wheel], self._direct.__getitem__))[1:] for wheel in wheels}
        """The given wheels that each wheel requires or builds on, however indirectly."""
        self.relied_on = {wheel: self._relied_on_by(wheel) for wheel in wheels}
        """Each wheel and all that is installed with it. The wheels of a build are never without each other."""
        self.absent = {wheel: self._absent_for(wheel) for wheel in wheels}
        """The names of what would be installed with each wheel, and was not given."""

    def users_of(self, wheel: Wheel) -> list[Wheel]:
        """Return the given wheels that require this one."""
        return [other for other, required in self.required.items() if wheel in required]

    def _names_required_by(self, wheel: Wheel) -> list[str]:
        names = [requirement.name for requirement in self.declared[wheel]]
        # Relocated bindings declare no requirement, because it is the native wheel that pins them.
        names += [needed.name for needed in NativeRef.all_needed_by(wheel)]
        return [canonicalize_name(name) for name in names]

    def _required_by(self, wheel: Wheel) -> list[Wheel]:
        names = self._names_required_by(wheel)
        return [other for other in self.given.values() if other.key in names]

    def _hosts_of(self, wheel: Wheel) -> list[Wheel]:
        """Return the other projects that its code imports, though its metadata does not require them."""
        related = {*self.builds[wheel], *self._required_by(wheel)}
        others = [other for other in self.given.values() if other not in related and other.binaries and wheel.binaries]
        hosts = [other for other in others if self._imports(wheel, other)]
        return [member for host in hosts for member in self.builds[host]]

    def _imports(self, wheel: Wheel, other: Wheel) -> bool:
        modules = [module for member in self.builds[wheel] for module in code_of(member).modules]
        needed = {base_name(name).lower() for binary in wheel.binaries.values() for name in needed_names(binary)}
        # Reading all its code is worth the time only if it links one of the other's libraries.
        if not any(base_name(binary.soname or path).lower() in needed for path, binary in other.binaries.items()):
            modules = [module for module in modules if module.path.count("/") <= 1 and "__init__" in module.path]
        names = {name for member in self.builds[other] for name in top_names(member)}
        return any(module.imports(name).is_possible for name in names for module in modules)

    def is_declared(self, host: Wheel, wheel: Wheel) -> bool:
        """Whether installing `wheel`, with some extra or with none, installs `host`."""

        def following(one: Wheel) -> list[Wheel]:
            names = [canonicalize_name(requirement.name) for requirement in one.metadata.requirements()]
            return [*self.builds[one], *(self.given[name] for name in names if name in self.given)]

        return host in breadth_first([wheel], following)

    def _relied_on_by(self, wheel: Wheel) -> list[Wheel]:
        required = [other for member in self.builds[wheel] for other in self.required[member]]
        return list(dict.fromkeys([wheel, *self.builds[wheel], *required]))

    def _absent_for(self, wheel: Wheel) -> list[str]:
        names = {name for owner in self.relied_on[wheel] for name in self._names_required_by(owner)}
        return sorted(names - self.given.keys())


def active_requirements(wheel: Wheel, platform: Platform) -> list[Requirement]:
    """Return the requirements that apply on the wheel's platform, without extras, and that may serve it."""
    arch = platform.archs[0]
    machine = _MACHINE_NAMES[platform.system].get(arch, arch)
    environment = {**MARKER_VALUES[platform.system], "platform_machine": machine, "extra": ""}
    for tag in sorted(wheel.interpreters):
        if tag.minor:
            environment["python_version"] = environment["python_full_version"] = f"3.{tag.minor}"
    idle = idle_pins(wheel)
    requirements = [item for item in wheel.metadata.requirements() if canonicalize_name(item.name) not in idle]
    return [item for item in requirements if item.marker is None or item.marker.evaluate(environment)]


# A wheel set laid out as if it were installed, for one architecture.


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

    def finding(self, kind: Kind, message: str, hint: str | None = None, **details: Any) -> Finding:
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
