"""Findings about how the wheels of a set, or of a version, get along."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.audit.linkage.graph import Graph
from orchestrator.base.errors import InputError
from orchestrator.base.findings import Finding
from orchestrator.base.findings.contents import WRONG_TAG
from orchestrator.base.findings.linkage import NOT_CHECKED
from orchestrator.base.findings.releases import partly_split
from orchestrator.base.findings.sets import (
    LOOSE_PIN,
    ONE_PREFIX_ONLY,
    PATH_OWNED_TWICE,
    PIN_CONFLICT,
    WRONG_NATIVE_WHEEL,
)
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.names import parse_wheel_name, proper_name
from orchestrator.formats.wheels.native import NativeRef, NativeWheel, is_for_another_build
from orchestrator.formats.wheels.pins import Pin, is_stand_in, own_pins, pin_in
from orchestrator.formats.wheels.read import peek_wheel


def pair_findings(wheels: Sequence[Wheel]) -> Iterator[Finding]:
    """Judge each two of the wheels that are to share one environment."""
    yield from _absent_natives(wheels)
    for one, other in combinations(wheels, 2):
        if not one.installs_beside(other):
            message = f"{one.label} and {other.label} are for different platforms or Pythons."
            yield WRONG_TAG.finding(message, "Check each environment's wheels by themselves.", wheel=one.label)
        for path in sorted(one.files.keys() & other.files.keys()):
            message = f"{path} is in both {one.title} and {other.title}; uninstalling either deletes it."
            hint = "Give each path one owner; `split-build repair` does."
            yield PATH_OWNED_TWICE.finding(message, hint, wheel=one.label, file=path)
        yield from _wrong_native(one, other)
        yield from _wrong_native(other, one)


def _absent_natives(wheels: Sequence[Wheel]) -> Iterator[Finding]:
    """A thin wheel's forwarders meet its needs, so it would otherwise seem complete."""
    for thin in wheels:
        for needed in NativeRef.all_needed_by(thin):
            if not any(map(needed.names, wheels)):
                what = f"a part of {thin.title}" if needed.is_optional else thin.title
                message = f"{what} loads only with {needed.name} {needed.version}, which was not given."
                yield NOT_CHECKED.finding(message, "Give that wheel too.", wheel=thin.label)


def _wrong_native(thin: Wheel, native: Wheel) -> Iterator[Finding]:
    if is_for_another_build(thin, native) and not is_stand_in(native):
        message = f"{thin.title} was made for another build than {native.label}, and will refuse to import."
        yield WRONG_NATIVE_WHEEL.finding(message, "Use the native wheel that was made with it.", wheel=thin.label)


def rival_findings(natives: Sequence[Wheel]) -> Iterator[Finding]:
    """Yield the native wheels between which a pin cannot choose, so that an installer may take the wrong one."""
    for one, other in combinations(natives, 2):
        if not _are_rivals(NativeWheel.of(one), NativeWheel.of(other)):
            continue
        # Projects often publish a universal2 wheel for one Python and an arm64 wheel for another. Linux wheels for
        # two levels of glibc usually come for every Python, and then an installer takes both halves of one level.
        is_mac = one.platform is not None and one.platform.system == "macos"
        yield WRONG_NATIVE_WHEEL.finding(
            f"{one.label} and {other.label} are different builds of one version that one machine accepts. "
            "An installer takes one of them, and the thin wheels that were made for the other will refuse to import.",
            "Publish one of them, with thin wheels that were all made for it.",
            wheel=other.label,
            severity="error" if is_mac else "warning",
        )


def _are_rivals(one: NativeWheel[Wheel], other: NativeWheel[Wheel]) -> bool:
    first, second = one.wheel, other.wheel
    if first.key != second.key or Version(first.version) != Version(second.version):
        return False
    # Wheels with the same tags have one file name, so they are never offered side by side.
    if first.platform_tags == second.platform_tags or not first.installs_beside(second):
        return False
    return one.manifest.build_id != other.manifest.build_id


def pin_findings(graph: Graph) -> Iterator[Finding]:
    requirements = graph.site.requirements
    for wheel in graph.site.wheels:
        linked = {target.wheel for node in graph.site.nodes_of[wheel] for target in graph.targets(node)}
        for requirement in requirements.declared[wheel]:
            other = requirements.given.get(canonicalize_name(requirement.name))
            if other is None or other is wheel:
                continue
            if not requirement.specifier.contains(other.version, prereleases=True):
                wanted = f"{requirement.name}{requirement.specifier}"
                message = f"{wheel.title} requires {wanted}, and {other.version} was given."
                hint = "Installers will refuse this set, or replace one of the two."
                yield PIN_CONFLICT.finding(message, hint, wheel=wheel.label)
            elif other in linked and not pins_one_build(requirement, other.version):
                message = f"{wheel.title} links against {other.name}, and `{requirement}` admits other builds of it."
                hint = "Pin the exact version that it was built against; `split-build match` shows which ones resolve."
                yield LOOSE_PIN.finding(message, hint, wheel=wheel.label)


def pins_one_build(requirement: Requirement, version: str) -> bool:
    """`==1.0` also admits `1.0+cpu` and `1.0+cu128`, so a pin on such a build has to spell its label."""
    pin = pin_in(requirement)
    return pin is not None and bool(pin.version.local) == bool(Version(version).local)


def program_findings(graph: Graph) -> Iterator[Finding]:
    for wheel in graph.site.wheels:
        if wheel.manifest is None or wheel.role != "thin":
            continue
        # A program that was moved has a launcher in its old place, which finds the native wheel.
        launched = set(wheel.manifest.moved.values())
        for node in graph.site.nodes_of[wheel]:
            if not node.binary.executable or node.file in launched:
                continue
            if any(graph.behind(target).wheel.role == "native" for target in graph.targets(node)):
                message = f"the program {node.file} runs only when both wheels are in one prefix."
                hint = "Build it in the native phase, so that it goes with its libraries."
                yield node.finding(ONE_PREFIX_ONLY, message, hint)


# Noticing a version of which some wheels are split and others are not.

_TWO_LAYOUTS = "An earlier run left wheels of the other layout. Remove those, or run again with an empty --out."


def partly_split_findings(
    made: Sequence[Path], folders: Iterable[Path], replaced: Sequence[Path] = (), is_mixed: bool = False
) -> list[Finding]:
    """Warn if `folders` hold wheels of the versions just `made` that do not pin what those pin.

    `replaced` are the whole wheels that they were cut from. `is_mixed` says that some of `made` are whole.
    """
    # Opening a large wheel takes a while, and usually the names alone show that there is nothing to say.
    neighbours = _neighbours(made, folders, replaced)
    if not neighbours and not is_mixed:
        return []
    wheels = [peek_wheel(path) for path in made]
    versions = {Pin.on(wheel) for wheel in wheels if own_pins(wheel)}
    for path in neighbours:
        # Nobody asked about these files, so a damaged one is not our business.
        with suppress(InputError, OSError):
            wheels.append(peek_wheel(path))
    findings = []
    for version in sorted(versions):
        of_version = [wheel for wheel in wheels if Pin.on(wheel) == version]
        if unlike := _unlike(of_version):
            finding = partly_split(str(version), unlike)
            findings.append(replace(finding, hint=_TWO_LAYOUTS) if _have_two_layouts(of_version) else finding)
    return findings


def _have_two_layouts(wheels: Sequence[Wheel]) -> bool:
    """Whether one machine would be offered a native wheel and a thin one under the same name."""
    return any(
        {one.role, other.role} == {"native", "thin"} and one.installs_beside(other)
        for one, other in combinations(wheels, 2)
    )


def _neighbours(made: Sequence[Path], folders: Iterable[Path], replaced: Sequence[Path]) -> list[Path]:
    """Return the other wheels of the same names and versions."""
    versions = {_version_of(path) for path in made} - {None}
    known = {proper_name(path) for path in made}
    # An earlier run's thin wheel has the name of the whole wheel, so that is known by its place.
    inputs = {path.resolve() for path in replaced}
    found = []
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        others = [path for path in sorted(folder.glob("*.whl")) if proper_name(path) not in known]
        found += [path for path in others if _version_of(path) in versions and path.resolve() not in inputs]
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
