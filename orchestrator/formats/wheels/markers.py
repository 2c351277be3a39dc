"""From wheels' tags to environment markers, such as `sys_platform == "linux"`.

Markers see less than tags do. They cannot tell musl from glibc, or a free-threaded Python from an ordinary one.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.tags import Tag

from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.platforms import parse_platform

_SYS_PLATFORMS = {
    "linux": "linux",
    "macos": "darwin",
    "windows": "win32",
    "android": "android",
    "ios": "ios",
    "pyodide": "emscripten",
    "pyemscripten": "emscripten",
}
_IMPLEMENTATIONS = {"cp": "cpython", "pp": "pypy", "graalpy": "graalpy"}
_PYTHON_TAG = re.compile(r"(?P<implementation>[a-z]+)3(?P<minor>\d+)")
# platform_machine is the kernel's word, so a 32-bit Python on a 64-bit kernel reports the 64-bit name.
_LINUX_FAMILIES = (("x86_64", "i686", "i586", "i386"), ("aarch64", "armv8l", "armv7l", "armv6l"))
_MACOS_MACHINES = {"aarch64": "arm64"}


class Environments(NamedTuple):
    """The environments that a tag admits, as far as markers can see. An empty field admits all."""

    system: str = ""
    """As `sys_platform` spells it."""
    machines: tuple[str, ...] = ()
    """What `platform_machine` may say."""
    implementation: str = ""
    minor: int = 0
    """Which Python 3."""
    and_later: bool = False

    def overlaps(self, other: "Environments") -> bool:
        facts = zip(
            (self.system, self.machines, self.implementation),
            (other.system, other.machines, other.implementation),
            strict=True,
        )
        if any(ours and theirs and ours != theirs for ours, theirs in facts):
            return False
        newest = max(self.minor, other.minor)
        return self._admits_python(newest) and other._admits_python(newest)

    def _admits_python(self, minor: int) -> bool:
        return self.minor in (0, minor) or (self.and_later and minor > self.minor)

    @property
    def marker(self) -> str:
        conditions = []
        if self.system:
            conditions.append(f'sys_platform == "{self.system}"')
        if self.machines:
            choices = " or ".join(f'platform_machine == "{machine}"' for machine in self.machines)
            conditions.append(f"({choices})")
        if self.implementation:
            conditions.append(f'implementation_name == "{self.implementation}"')
        if self.minor:
            operator = ">=" if self.and_later else "=="
            conditions.append(f'python_version {operator} "3.{self.minor}"')
        return " and ".join(conditions)

    @property
    def example(self) -> dict[str, str]:
        """The marker values of one such environment. They cover what `marker` asks about."""
        values = {
            "sys_platform": self.system,
            "platform_machine": next(iter(self.machines), ""),
            "implementation_name": self.implementation,
            "extra": "",
        }
        if self.minor:
            values["python_version"] = f"3.{self.minor}"
        return values


class _Detail(NamedTuple):
    """Which facts a marker asks about."""

    system: bool = False
    machine: bool = False
    python: bool = False

    def of(self, environments: Environments) -> Environments:
        if not self.system:
            environments = environments._replace(system="")
        if not self.machine:
            environments = environments._replace(machines=())
        if not self.python:
            environments = Environments(environments.system, environments.machines)
        return environments


# The plainest first: the fewer facts a marker asks about, the fewer an odd machine can get wrong.
_DETAILS = (
    _Detail(system=True),
    _Detail(system=True, machine=True),
    _Detail(python=True),
    _Detail(system=True, python=True),
    _Detail(system=True, machine=True, python=True),
)


def marker_for(wheels: Sequence[Wheel], others: Sequence[Wheel]) -> str | None:
    """Return a marker that holds wherever one of `wheels` installs, and nowhere that one of `others` does.

    Return None if markers cannot tell the two groups apart.
    """
    for detail in _DETAILS:
        ours = {detail.of(environments) for environments in _environments_of(wheels)}
        theirs = {detail.of(environments) for environments in _environments_of(others)}
        overlap = any(one.overlaps(other) for one in ours for other in theirs)
        if not overlap and all(environments.marker for environments in ours):
            return " or ".join(environments.marker for environments in sorted(ours))
    return None


def python_marker(wheel: Wheel) -> str:
    """Return a marker that holds for the Pythons that `wheel` installs on. It is empty if that is all of them."""
    markers = [environments.marker for environments in sorted(_pythons_of(wheel))]
    return " or ".join(markers) if all(markers) else ""


def share_a_python(one: Wheel, other: Wheel) -> bool:
    """Whether the two wheels' `python_marker`s both hold somewhere."""
    return any(ours.overlaps(theirs) for ours in _pythons_of(one) for theirs in _pythons_of(other))


def _pythons_of(wheel: Wheel) -> set[Environments]:
    return {_with_python(Environments(), tag) for tag in wheel.tags}


def marker_values(tag: Tag) -> dict[str, str]:
    """Return what the variables of our markers are on a machine with this tag."""
    return _with_python(_on_platform(tag.platform)[0], tag).example


def applies_to(requirement: Requirement, wheel: Wheel) -> bool:
    """Whether a marker that `marker_for` made holds somewhere that `wheel` installs. True if there is no marker."""
    marker = requirement.marker
    return marker is None or any(marker.evaluate(environments.example) for environments in _environments_of([wheel]))


def _environments_of(wheels: Iterable[Wheel]) -> set[Environments]:
    tags = {tag for wheel in wheels for tag in wheel.tags}
    return {_with_python(environments, tag) for tag in tags for environments in _on_platform(tag.platform)}


def _on_platform(tag: str) -> list[Environments]:
    platform = parse_platform(tag)
    if platform is None:
        return [Environments(_SYS_PLATFORMS.get(tag.partition("_")[0], ""))]
    system = _SYS_PLATFORMS[platform.system]
    if platform.system == "windows":
        # An x64 or 32-bit Python on Windows for Arm reports ARM64, so the processor says nothing about the wheel.
        return [Environments(system)]
    if platform.system == "macos":
        return [Environments(system, (_MACOS_MACHINES.get(arch, arch),)) for arch in platform.archs]
    arch = platform.archs[0]
    return [Environments(system, next((family for family in _LINUX_FAMILIES if arch in family), (arch,)))]


def _with_python(environments: Environments, tag: Tag) -> Environments:
    python = _PYTHON_TAG.fullmatch(tag.interpreter)
    if python is None or python["implementation"] not in _IMPLEMENTATIONS:
        return environments
    implementation = _IMPLEMENTATIONS[python["implementation"]]
    is_stable_abi = tag.abi.startswith("abi3")
    return environments._replace(implementation=implementation, minor=int(python["minor"]), and_later=is_stable_abi)
