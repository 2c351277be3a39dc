"""Which wheels of a set can count on which others being installed."""

from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.binaries.names import base_name
from orchestrator.pycode.reader import code_of
from orchestrator.wheels.build import BuildWheels
from orchestrator.wheels.links import breadth_first, needed_names
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.native import NativeRef
from orchestrator.wheels.packages import top_names
from orchestrator.wheels.pins import is_stand_in
from orchestrator.wheels.platforms import MARKER_VALUES, Platform, System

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
    """Return the requirements that apply on the wheel's platform, without extras."""
    arch = platform.archs[0]
    machine = _MACHINE_NAMES[platform.system].get(arch, arch)
    environment = {**MARKER_VALUES[platform.system], "platform_machine": machine, "extra": ""}
    for tag in sorted(wheel.interpreters):
        if tag.minor:
            environment["python_version"] = environment["python_full_version"] = f"3.{tag.minor}"
    requirements = wheel.metadata.requirements()
    return [item for item in requirements if item.marker is None or item.marker.evaluate(environment)]
