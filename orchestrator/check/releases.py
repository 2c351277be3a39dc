"""Noticing a version of which some wheels are split and others are not."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.findings.releases import partly_split
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.names import proper_name
from orchestrator.wheels.pins import Pin, other_half
from orchestrator.wheels.read import peek_wheel


def partly_split_findings(made: Sequence[Path], folders: Iterable[Path]) -> list[Finding]:
    """Warn if `folders` hold wheels of the versions just `made` that do not pin what those pin."""
    ours = [peek_wheel(path) for path in made]
    versions = {Pin.on(wheel) for wheel in ours if other_half(wheel)}
    nearby = list(_wheels_of(versions, folders, known=made))
    findings = []
    for version in sorted(versions):
        wheels = [wheel for wheel in (*ours, *nearby) if Pin.on(wheel) == version]
        pinning = [wheel for wheel in wheels if other_half(wheel)]
        pin = other_half(pinning[0])
        unlike = [wheel.label for wheel in pinning if other_half(wheel) != pin]
        # The wheel that a pair was cut from lies there still, and is not going to be published.
        whole = [wheel for wheel in wheels if wheel.manifest is None]
        unlike += [wheel.label for wheel in whole if not any(_replaces(half, wheel) for half in pinning)]
        if unlike:
            findings.append(partly_split(str(version), unlike))
    return findings


def _replaces(half: Wheel, whole: Wheel) -> bool:
    same_python = half.role == "native" or half.interpreters == whole.interpreters
    return same_python and whole.platform is not None and half.installs_beside(whole)


def _wheels_of(versions: set[Pin], folders: Iterable[Path], known: Iterable[Path]) -> Iterator[Wheel]:
    skipped = {path.resolve() for path in known}
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        for path in sorted(set(folder.glob("*.whl")) - skipped):
            # Nobody asked about these files, so a damaged one is not our business.
            with suppress(InvalidWheelFilename, InvalidVersion, InputError, OSError):
                name, version, _, _ = parse_wheel_filename(proper_name(path))
                if Pin(name, version) in versions:
                    yield peek_wheel(path)
