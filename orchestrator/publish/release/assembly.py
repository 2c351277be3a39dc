"""`release`: all the files of one version in, the files to upload out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal

from orchestrator.audit.check.judging import judge
from orchestrator.audit.check.pypi import FILE_LIMIT, name_problems, sdist_findings
from orchestrator.base.files import scratch_folder, sha256_of
from orchestrator.base.findings import Finding, Severity
from orchestrator.base.findings.pypi import PYPI_ARCHIVE
from orchestrator.base.findings.releases import (
    LATE_STAND_IN,
    SHARED_WHEEL_COPIED,
    UNUSED_NATIVE_WHEEL,
    WORSE_OFF,
    partly_split,
    sources_differ,
)
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.machines import Machine, pins_on, share_a_machine
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.names import files_in
from orchestrator.formats.wheels.narrowing import is_shared_wheel, is_wide, narrowed
from orchestrator.formats.wheels.pins import Pin, is_pinned, is_stand_in, own_pins
from orchestrator.formats.wheels.sdist import SourcePackage
from orchestrator.formats.wheels.sets import WheelSet, superseded
from orchestrator.formats.wheels.write import stage
from orchestrator.publish.release.fitting import fitted_wheels
from orchestrator.publish.release.sorting import Distributions, Release, read_distributions, sort_release
from orchestrator.recipe.model import Recipe
from orchestrator.split.finish.delivery import bytes_saved, deliver
from orchestrator.split.finish.proof import prove_release
from orchestrator.split.finish.shipment import Built, Shipment
from orchestrator.split.finish.standard import Standard

# Proving that nobody is worse off: each machine gets from a split release what it would get from the whole one.
#
# That is a working wheel, or else the source package. Each thin wheel has the tags of the whole wheel that it replaces.

_MACHINES_NAMED = 3


def coverage_findings(wheels: Sequence[Wheel], has_sdist: bool, machines: Sequence[Machine]) -> Iterator[Finding]:
    """Judge all the wheels of one version, with the earlier ones that they pin."""
    named = [wheel for wheel in wheels if not is_pinned(wheel)]
    pins = {pin for wheel in named for pin in own_pins(wheel)}
    # A lock file takes the requirements of any one wheel for the whole version.
    lists = {wheel.requirement_lines for wheel in named}
    is_beyond_mending = any(map(is_wide, named))
    harmed: dict[tuple[str, Severity], list[str]] = defaultdict(list)
    for machine in machines:
        fitting = list(filter(machine.takes, wheels))
        locked = [pins_on(machine, lines) & pins for lines in lists]
        severity: Severity = "warning" if is_beyond_mending and _builds_source(fitting) else "error"
        for harm in set(_harms(fitting, locked, has_sdist)):
            harmed[harm, severity].append(str(machine))
    for (harm, severity), names in sorted(harmed.items()):
        yield WORSE_OFF.finding(f"{harm}: {_some_of(names)}.", severity=severity)


def _had_a_wheel(fitting: Sequence[Wheel]) -> bool:
    return any(wheel.role == "thin" or (wheel.role is None and not is_stand_in(wheel)) for wheel in fitting)


def _builds_source(fitting: Sequence[Wheel]) -> bool:
    """Whether the machine had no wheel, and would not install a broken pair now."""
    return not _had_a_wheel(fitting) and not (any(map(is_wide, fitting)) and any(map(is_stand_in, fitting)))


def _harms(fitting: Sequence[Wheel], locked: Sequence[set[Pin]], has_sdist: bool) -> Iterator[str]:
    """Say what goes wrong on a machine that takes the wheels `fitting`, and that a lock file asks for some `locked`."""
    offered = [wheel for wheel in fitting if not is_pinned(wheel)]
    had_something = has_sdist or _had_a_wheel(fitting)
    if _had_a_wheel(fitting) and not offered:
        yield "These machines had a wheel, and get none"
    for wheel in offered:
        for pin in own_pins(wheel):
            partners = [other for other in fitting if Pin.on(other) == pin]
            if partners and all(map(is_stand_in, partners)):
                yield f"These machines get {wheel.label} with only the empty stand-in for {pin}"
            elif not partners and had_something:
                yield f"These machines are offered {wheel.label} and no {pin}, so they go back to an older release"
            elif not all(pin in pins for pins in locked):
                yield f"A lock file may leave out {pin} on these machines"
    if had_something:
        needed_anyway = {pin for wheel in offered for pin in own_pins(wheel)}
        for pin in set().union(*locked) - needed_anyway - set(map(Pin.on, fitting)):
            yield f"A lock file demands {pin} on these machines, and there is none for them"


def _some_of(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f", and {len(distinct) - _MACHINES_NAMED} more" if len(distinct) > _MACHINES_NAMED else ""
    return ", ".join(distinct[-_MACHINES_NAMED:]) + more


# The order in which a release's files are to be uploaded.

# A wheel that is visible before the one that it pins cannot be installed.
_PINNED_STEP = 1
_NAMED_STEP = 2
# Earlier, installers would build it while the wheels are on their way. Also, PyPI's JSON API, which Poetry reads,
# gives the requirements of a version's first upload, and a source package has no pins.
_SOURCE_STEP = 3


@dataclass(frozen=True)
class ReleasedFile:
    path: Path
    role: Literal["native", "thin", "stand-in", "whole", "source"]
    name: str
    version: str
    size: int
    sha256: str
    step: int
    """Its place in the order of upload."""

    @property
    def is_over_limit(self) -> bool:
        return self.size > FILE_LIMIT


def in_upload_order(wheels: Sequence[Built], sdist: SourcePackage | None, out: Path) -> list[ReleasedFile]:
    files = [_released_wheel(built, out) for built in wheels] + ([_released_sdist(sdist, out)] if sdist else [])
    return sorted(files, key=lambda file: file.step)


def _released_wheel(built: Built, out: Path) -> ReleasedFile:
    wheel = built.wheel
    return ReleasedFile(
        path=out / wheel.label,
        role="stand-in" if is_stand_in(wheel) else (wheel.role or "whole"),
        name=wheel.key,
        version=wheel.version,
        size=wheel.size,
        sha256=built.sha256,
        step=_PINNED_STEP if is_pinned(wheel) else _NAMED_STEP,
    )


def _released_sdist(sdist: SourcePackage, out: Path) -> ReleasedFile:
    return ReleasedFile(
        path=out / sdist.path.name,
        role="source",
        name=sdist.key,
        version=str(sdist.version),
        size=sdist.path.stat().st_size,
        sha256=sha256_of(sdist.path),
        step=_SOURCE_STEP,
    )


# `release`: all the files of one version in, the files to upload out.


@dataclass(frozen=True)
class Assembled:
    project: str
    version: str
    files: list[ReleasedFile]
    """In the order of upload."""
    reused: list[str]
    """The published wheels that the release needs, and that are not uploaded again."""
    findings: list[Finding]
    bytes_saved: int
    machines: int
    """How many kinds of machine it was worked out for."""


def assemble(
    paths: Sequence[Path],
    out: Path,
    recipe_for: Callable[[str], Recipe],
    standard: Standard,
    progress: Progress,
    published_paths: Sequence[Path] = (),
) -> Assembled:
    """Write the files to upload into `out`. Raise InputError or FindingsError, with nothing written, if they clash."""
    with scratch_folder() as scratch:
        given, published = (read_distributions(files, scratch, progress) for files in (paths, published_paths))
        outdated = superseded([*given.wheels, *narrowed(given.wheels), *published.wheels])
        for wheel in (wheel for wheel in given.wheels if wheel in outdated):
            progress.warn(f"{wheel.label} is left out: installers take the one with a higher build tag.")
        given, published = given.without(outdated), published.without(outdated)
        release = sort_release(Distributions(given.wheels, [*published.sdists, *given.sdists]), published.wheels)
        with progress.step("write"):
            new = [wheel for wheel in fitted_wheels(release) if wheel not in published.wheels]
            wheels = [_stored(wheel, scratch) for wheel in new]
        sdist = None if published.sdists else release.sdist
        shipment = Shipment(
            recipe=recipe_for(release.named[0].name),
            folder=out,
            built=[Built(wheel, sha256_of(wheel.path), "given") for wheel in wheels],
            beside=list(dict.fromkeys([*release.earlier, *published.wheels])),
            other_files=[sdist.path] if sdist else [],
            inputs=[*paths, *published_paths],
        )
        with progress.step("check"):
            found = [*_release_findings(release, wheels, shipment.beside), *(sdist_findings(sdist) if sdist else ())]
            judged = [judge(finding, shipment.recipe.accepted, standard.for_pypi) for finding in found]
            passed = prove_release(shipment, standard, judged)
        findings = deliver([passed]).findings
        files = in_upload_order(shipment.built, sdist, out)
        saved = bytes_saved(wheels)
    unrelated = sorted(set(files_in(out)) - {file.path for file in files})
    if unrelated:
        progress.warn(f"{out} also holds files that are not to be uploaded with these, such as {unrelated[0].name}.")
    reused = [wheel.label for wheel in shipment.beside]
    first = release.named[0]
    return Assembled(first.name, first.version, files, reused, findings, saved, len(set(map(str, release.machines))))


def _stored(wheel: Wheel, scratch: Path) -> StoredWheel:
    """A wheel that needs no change keeps its bytes. Writing one anew also mends a name or archive that PyPI refuses."""
    if isinstance(wheel, StoredWheel):
        has_odd_archive = any(fault.kind is PYPI_ARCHIVE for fault in wheel.faults)
        if not has_odd_archive and not any(name_problems(wheel)):
            return wheel
    return stage(wheel, scratch)


def _release_findings(release: Release, new: Sequence[Wheel], published: Sequence[Wheel]) -> Iterator[Finding]:
    everything = WheelSet([*published, *new])
    yield from coverage_findings(everything.wheels, release.sdist is not None, release.machines)
    yield from sources_differ((one.filename, one.build, one.manifest.built_from) for one in everything if one.manifest)
    named = [wheel for wheel in everything if not is_pinned(wheel)]
    if unlike := [wheel.label for wheel in named if wheel.requirement_lines != named[-1].requirement_lines]:
        yield partly_split(str(release.version), unlike, "Those are published. A new version would make all agree.")
    for wheel in new:
        if is_stand_in(wheel) and Pin.on(wheel).version != release.version.version:
            message = f"it adds a file to the earlier version {wheel.version}, which PyPI allows for only 14 days."
            hint = "Give that version's stand-in too. If it had none, split again without --reuse-native."
            yield LATE_STAND_IN.finding(message, hint, wheel=wheel.label)
        elif wheel.role == "native" and not everything.thins_of(wheel):
            hint = "Give its thin wheels too, or leave it out."
            yield UNUSED_NATIVE_WHEEL.finding("no thin wheel needs it.", hint, wheel=wheel.label)
    for one, other in combinations([wheel for wheel in named if is_shared_wheel(wheel) and not wheel.variant], 2):
        if other in new and share_a_machine(one.platform_tags, other.platform_tags):
            message = f"it holds the same files as {one.label}, for other Pythons."
            yield SHARED_WHEEL_COPIED.finding(message, wheel=other.label)
