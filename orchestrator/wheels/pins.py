"""The exact requirement by which a wheel names the others of its build, and the empty wheel that may satisfy it."""

from contextlib import suppress
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.wheels.manifest import Part
from orchestrator.wheels.markers import applies_to
from orchestrator.wheels.model import Wheel

STAND_IN_NOTE = "split-build-stand-in.txt"
"""The file of the .dist-info folder that marks a stand-in."""


class Pin(NamedTuple):
    """One version of one distribution."""

    name: NormalizedName
    version: Version

    @classmethod
    def on(cls, wheel: Wheel) -> "Pin":
        """Return the pin that `wheel` satisfies."""
        return cls(wheel.key, Version(wheel.version))

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def exact_requirement(name: str, version: str) -> str:
    """Return the requirement that admits this version alone."""
    parsed = Version(version)
    # `==1.0.dev20250304` also admits `1.0.dev20250304+2`, that date's second nightly, which installers then prefer.
    operator = "===" if parsed.is_devrelease and not parsed.local else "=="
    return f"{name}{operator}{parsed}"


def pin_lines(name: str, version: str) -> list[str]:
    """Return the Requires-Dist lines that pin this version alone."""
    # Poetry cannot read `===`, and drops such a line without a word. So the plain pin always stands beside it.
    return list(dict.fromkeys([f"{name}=={Version(version)}", exact_requirement(name, version)]))


def part_pin_lines(part: Part, version: str) -> list[str]:
    """Return the lines that pin a part: always, or with each of its extras."""
    lines = pin_lines(part.name, version)
    return [f'{line}; extra == "{extra}"' for extra in part.extras for line in lines] or lines


def pin_in(requirement: Requirement) -> Pin | None:
    """Return the one version that `requirement` admits, or None if it admits several."""
    for specifier in requirement.specifier:
        if specifier.operator in ("==", "==="):
            with suppress(InvalidVersion):  # such as 1.*
                return Pin(canonicalize_name(requirement.name), Version(specifier.version))
    return None


def pinned_version(wheel: Wheel, name: str) -> str:
    """Return the version of the distribution `name` that `wheel` pins, or else the wheel's own."""
    # A release's pins may differ by platform.
    for requirement in wheel.requirements_on(name):
        pin = pin_in(requirement)
        if pin and applies_to(requirement, wheel):
            return str(pin.version)
    return wheel.version


def own_pins(wheel: Wheel) -> list[Pin]:
    """Return its pins on the other wheels of its build. A whole wheel has none, nor has one that is pinned."""
    return [Pin(name, Version(pinned_version(wheel, name))) for name in wheel.pinned_names]


def is_stand_in(wheel: Wheel) -> bool:
    """Whether `wheel` is the empty wheel that satisfies a release's pin on the platforms that were not split."""
    return STAND_IN_NOTE in wheel.info and not wheel.files


def is_pinned(wheel: Wheel) -> bool:
    """Whether `wheel` has the name that a split made up, such as `<name>-native` or `<name>-bindings`."""
    return is_stand_in(wheel) or (wheel.manifest is not None and not wheel.pinned_names)
