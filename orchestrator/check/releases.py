"""Noticing a version of which some wheels are split and others are not."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import InvalidWheelFilename
from packaging.version import InvalidVersion

from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.findings.releases import partly_split
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.names import parse_wheel_name, proper_name
from orchestrator.wheels.pins import Pin, own_pins
from orchestrator.wheels.read import peek_wheel


def partly_split_findings(
    made: Sequence[Path], folders: Iterable[Path], replaced: Sequence[Path] = ()
) -> list[Finding]:
    """Warn if `folders` hold wheels of the versions just `made` that do not pin what those pin.

    `replaced` are the whole wheels that they were cut from.
    """
    # Opening a large wheel takes a while, and usually the names alone show that there is nothing to say.
    neighbours = _neighbours(made, folders, replaced)
    has_pure_wheel = any(path.name.endswith("-any.whl") for path in made)
    if not neighbours and not has_pure_wheel:
        return []
    wheels = [peek_wheel(path) for path in made]
    versions = {Pin.on(wheel) for wheel in wheels if own_pins(wheel)}
    for path in neighbours:
        # Nobody asked about these files, so a damaged one is not our business.
        with suppress(InputError, OSError):
            wheels.append(peek_wheel(path))
    findings = []
    for version in sorted(versions):
        if unlike := _unlike([wheel for wheel in wheels if Pin.on(wheel) == version]):
            findings.append(partly_split(str(version), unlike))
    return findings


def _neighbours(made: Sequence[Path], folders: Iterable[Path], replaced: Sequence[Path]) -> list[Path]:
    """Return the other wheels of the same names and versions."""
    versions = {_version_of(path) for path in made} - {None}
    known = {proper_name(path) for path in (*made, *replaced)}
    found = []
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        others = [path for path in sorted(folder.glob("*.whl")) if proper_name(path) not in known]
        found += [path for path in others if _version_of(path) in versions]
    return found


def _version_of(path: Path) -> Pin | None:
    try:
        named = parse_wheel_name(proper_name(path))
    except (InvalidWheelFilename, InvalidVersion):
        return None
    return Pin(named.name, named.version)


def _unlike(wheels: Sequence[Wheel]) -> list[str]:
    """Return the wheels of one version that do not pin what its first split wheel pins."""
    pinning = [wheel for wheel in wheels if own_pins(wheel)]
    unlike = [wheel.label for wheel in pinning if own_pins(wheel) != own_pins(pinning[0])]
    for whole in wheels:
        # The wheel that a pair was cut from may lie there still, and is not going to be published.
        if whole.manifest is None and not any(_replaces(split, whole) for split in pinning):
            unlike.append(whole.label)
    return unlike


def _replaces(split: Wheel, whole: Wheel) -> bool:
    same_python = split.role == "native" or split.interpreters == whole.interpreters
    return same_python and whole.platform is not None and split.installs_beside(whole)
