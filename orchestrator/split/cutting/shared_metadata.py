"""The metadata of a wheel that serves several Pythons, made from that of each Python's own wheel."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from orchestrator.base.errors import InputError
from orchestrator.formats.wheels.machines import demands_on, machines_for
from orchestrator.formats.wheels.markers import python_marker, share_a_python
from orchestrator.formats.wheels.metadata import Metadata, parse_requirement
from orchestrator.formats.wheels.model import Wheel

# No Python 3 has had this many bug-fix releases, and none is near this minor version.
_BEYOND_ANY_RELEASE = 40
_TOGETHER = "Split all the release's wheels together."


def shared_metadata(wheels: Sequence[Wheel]) -> Metadata:
    """Return the first wheel's metadata, made true for all. Raise InputError if no marker can say who needs what."""
    metadata = wheels[0].metadata
    for field in ("Classifier", "Provides-Extra"):
        values = dict.fromkeys(value for wheel in wheels for value in wheel.metadata.get_all(field))
        if values.keys() != set(metadata.get_all(field)):
            metadata = metadata.with_field(field, values)
    if len({wheel.metadata.get("Requires-Python") for wheel in wheels}) > 1:
        metadata = metadata.with_field("Requires-Python", [_requires_python(wheels)])
    if requirements_differ(wheels):
        metadata = metadata.with_field("Requires-Dist", _requirement_lines(wheels))
    return metadata


def oldest_python(wheels: Sequence[Wheel]) -> str:
    """Return a specifier that admits the oldest Python of these wheels' tags, and all later ones."""
    return f">=3.{min(tag.minor for wheel in wheels for tag in wheel.interpreters)}"


def _requires_python(wheels: Sequence[Wheel]) -> str:
    """Keep each clause that locks out nobody who could install one of the wheels."""
    served = {version for wheel in wheels for version in _served_versions(wheel)}
    clauses = {clause for wheel in wheels for clause in _python_clauses(wheel)}
    kept = [clause for clause in clauses if all(map(clause.contains, served))]
    has_lower_bound = any(clause.operator in (">", ">=", "~=") for clause in kept)
    lower_bound = [] if has_lower_bound else [oldest_python(wheels)]
    return ",".join([*lower_bound, *sorted(map(str, kept))])


def _python_clauses(wheel: Wheel) -> SpecifierSet:
    # Installers pass over one that they cannot read.
    with suppress(InvalidSpecifier):
        return SpecifierSet(wheel.metadata.get("Requires-Python"))
    return SpecifierSet()


def _served_versions(wheel: Wheel) -> Iterator[str]:
    """Yield each version of Python that both its tags and its Requires-Python admit."""
    admitted = _python_clauses(wheel)
    for tag in wheel.interpreters:
        minors = [tag.minor] if tag.is_for_one_python else range(tag.minor, _BEYOND_ANY_RELEASE)
        yield from admitted.filter(f"3.{minor}.{micro}" for minor in minors for micro in range(_BEYOND_ANY_RELEASE))


def requirements_differ(wheels: Sequence[Wheel]) -> bool:
    return any(_own_requirements(wheel) != _own_requirements(wheels[0]) for wheel in wheels[1:])


def _own_requirements(wheel: Wheel) -> set[str]:
    pinned = wheel.manifest.pinned_names if wheel.manifest else []
    return {str(item) for item in wheel.metadata.requirements() if canonicalize_name(item.name) not in pinned}


def _requirement_lines(wheels: Sequence[Wheel]) -> list[str]:
    """What all require stays as it is. The rest is limited to the Pythons whose wheels required it."""
    required = {wheel: _own_requirements(wheel) for wheel in wheels}
    common = set.intersection(*required.values())
    lines = []
    for line in wheels[0].metadata.get_all("Requires-Dist"):
        requirement = parse_requirement(line)
        if requirement is None or str(requirement) in common:
            lines.append(line)
    for wheel in wheels:
        for line in sorted(required[wheel] - common):
            for other in wheels:
                if line not in required[other] and share_a_python(wheel, other):
                    message = f"{wheel.label} requires {line}, {other.label} does not, and no marker tells them apart."
                    raise InputError(message, "Give both the same requirements.")
            lines.append(_only_for(line, wheel))
    return list(dict.fromkeys(lines))


def _only_for(line: str, wheel: Wheel) -> str:
    requirement = Requirement(line)
    conditions = [str(requirement.marker or ""), python_marker(wheel)]
    grouped = [f"({condition})" if " or " in condition else condition for condition in conditions if condition]
    requirement.marker = Marker(" and ".join(grouped)) if grouped else None
    return str(requirement)


def check_metadata_fits(given: Wheel, other: Wheel) -> None:
    """Raise InputError unless the metadata of `given`, which is published and cannot change, is true of `other`."""
    served = list(_served_versions(other))
    if served and not any(_python_clauses(given).filter(served)):
        limit = given.metadata.get("Requires-Python")
        raise InputError(f"{given.label} requires Python {limit}, which locks out {other.label}.", _TOGETHER)
    pinned = given.manifest.pinned_names if given.manifest else []
    differing = set()
    # `release` may have given it the requirements of other platforms and Pythons, with markers.
    for machine in filter(lambda machine: machine.takes(other), machines_for([given, other])):
        differing |= demands_on(machine, given.requirement_lines) ^ demands_on(machine, other.requirement_lines)
    if lines := "".join(sorted({f"\n  {need.requirement}" for need in differing if need.name not in pinned})):
        raise InputError(f"{given.label} and {other.label} differ in their Requires-Dist:{lines}", _TOGETHER)
