"""The exact requirement by which a wheel names the others of its build, and the empty wheel that may satisfy it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.manifest import Part
from orchestrator.formats.wheels.markers import applies_to
from orchestrator.formats.wheels.model import ANY_PYTHON, Wheel

STAND_IN_NOTE = "split-build-stand-in.txt"
"""The file of the .dist-info folder that marks a stand-in."""
IDLE_PINS_NOTE = "split-build-idle-pins.txt"
"""The file of the .dist-info folder that names what a wheel pins only because its release's others do."""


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


def idle_pins(wheel: Wheel) -> list[str]:
    return wheel.info[IDLE_PINS_NOTE].read().decode().split() if IDLE_PINS_NOTE in wheel.info else []


def with_idle_pins(wheel: Wheel, names: Iterable[str]) -> Wheel:
    note = WheelFile.of(IDLE_PINS_NOTE, "".join(f"{name}\n" for name in sorted(names)))
    return wheel.with_info([*wheel.info.values(), note]) if note.size else wheel


def is_stand_in(wheel: Wheel) -> bool:
    """Whether `wheel` is the empty wheel that satisfies a release's pin on the platforms that were not split."""
    return STAND_IN_NOTE in wheel.info and not wheel.files


def is_pinned(wheel: Wheel) -> bool:
    """Whether `wheel` has the name that a split made up, such as `<name>-native` or `<name>-bindings`."""
    return is_stand_in(wheel) or (wheel.manifest is not None and not wheel.pinned_names)


# The empty wheel that satisfies a pin on the machines that get no split wheel.

_NOTE = """\
This wheel is empty. On this platform the project's own wheel holds everything, but all the wheels of a version
must declare the same requirements, or lock files go wrong.
"""


def stand_in_for(real: Wheel) -> Wheel:
    """Make an empty wheel for every machine. It has the metadata of `real`, since an index may show or lock either's.

    Installers rank `py3-none-any` below every other tag, so a machine that has a real wheel never gets this one.
    """
    info = [*real.licence_files, WheelFile.of(STAND_IN_NOTE, _NOTE)]
    empty = real.with_files([]).with_info(info).with_manifest(None).with_build_tag("").with_variant("")
    if real.role == "thin":
        # That of a bindings wheel may admit only its own Python.
        empty = empty.with_field("Requires-Python", [])
    return empty.with_tags([ANY_PYTHON], ["any"])


def stands_in_everywhere(wheel: Wheel) -> bool:
    """Earlier releases of split-build also made stand-ins for one platform."""
    return is_stand_in(wheel) and wheel.platform_tags == ["any"]
