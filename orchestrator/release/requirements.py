"""Giving every wheel of a version the same requirements.

uv, Poetry and PDM read one wheel's requirements, whichever they choose, and lock them for all platforms.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.wheels.conditions import demands_on
from orchestrator.wheels.machines import Machine
from orchestrator.wheels.markers import marker_for
from orchestrator.wheels.metadata import parse_requirement
from orchestrator.wheels.model import Wheel


def list_that_serves_all(
    wheels: Sequence[Wheel], machines: Sequence[Machine], fixed: Collection[Wheel], free_names: Collection[str]
) -> list[str] | None:
    """Return a list that one of the wheels has, and that asks each wheel's machines for just what its own list does.

    A whole wheel may gain a pin on one of `free_names`. If some wheels are `fixed`, only their lists count.
    """

    def serves(lines: Sequence[str], wheel: Wheel) -> bool:
        if lines == wheel.requirement_lines:
            return True
        ignored = () if wheel.manifest else free_names
        differences = [
            demands_on(machine, lines) ^ demands_on(machine, wheel.requirement_lines)
            for machine in machines
            if machine.takes(wheel)
        ]
        return bool(differences) and all(need.name in ignored for needs in differences for need in needs)

    holders = [wheel for wheel in wheels if wheel in fixed] or wheels
    lists = Counter(wheel.requirement_lines for wheel in holders)
    # An earlier run's list is the longest, because merging only adds lines and markers.
    for lines in sorted(lists, key=lambda lines: (len("".join(lines)), lists[lines]), reverse=True):
        if all(serves(lines, wheel) for wheel in wheels):
            return list(lines)
    return None


def shared_requirements(lines_of: Mapping[Wheel, Sequence[str]]) -> list[str]:
    """Merge each wheel's Requires-Dist lines into one list. A line that only some have gets a marker for those.

    Raise InputError if no marker can tell those wheels from the others.
    """
    spellings: dict[str, str] = {}
    holders: dict[str, list[Wheel]] = {}
    for wheel, lines in lines_of.items():
        for line in lines:
            meaning = _meaning(line)
            spellings.setdefault(meaning, line)
            holders.setdefault(meaning, []).append(wheel)
    shared = []
    for meaning, line in spellings.items():
        others = [wheel for wheel in lines_of if wheel not in holders[meaning]]
        shared.append(_only_for(line, holders[meaning], others) if others else line)
    return shared


def _meaning(line: str) -> str:
    """Return a form in which two spellings of one requirement are equal."""
    requirement = parse_requirement(line)
    if requirement is None:
        return line
    requirement.name = canonicalize_name(requirement.name)
    return str(requirement)


def _only_for(line: str, wheels: Sequence[Wheel], others: Sequence[Wheel]) -> str:
    marker = marker_for(wheels, others)
    if marker and parse_requirement(line):
        return with_marker(line, marker)
    other = next((other for other in others if not marker_for(wheels, [other])), others[0])
    message = f"{wheels[0].label} requires `{line}` and {other.label} does not, and no marker can tell them apart."
    raise InputError(message, "Make the project declare the same requirements in both, and build them again.")


def with_marker(line: str, marker: str) -> str:
    """Return the requirement, limited to where `marker` holds."""
    requirement = Requirement(line)
    requirement.marker = Marker(f"({marker}) and ({requirement.marker})" if requirement.marker else marker)
    return str(requirement)


def declaring(wheel: Wheel, requirements: Sequence[str], extras: Sequence[str]) -> Wheel:
    """Return `wheel` with these requirements and extras. If it has them already, it is the same object."""
    if list(wheel.requirement_lines) != list(requirements):
        wheel = wheel.with_field("Requires-Dist", requirements)
    if set(wheel.metadata.get_all("Provides-Extra")) != set(extras):
        wheel = wheel.with_field("Provides-Extra", extras)
    # Requires-Dist came with version 1.2 of the format, and PyPI knows no 2.0.
    if requirements and wheel.metadata.get("Metadata-Version") in ("1.0", "1.1", "2.0"):
        wheel = wheel.with_field("Metadata-Version", ["2.1"])
    return wheel


def all_extras(wheels: Sequence[Wheel]) -> list[str]:
    extras = [extra for wheel in wheels for extra in wheel.metadata.get_all("Provides-Extra")]
    return list(dict.fromkeys(extras))
