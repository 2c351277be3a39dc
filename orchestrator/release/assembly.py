"""`release`: all the files of one version in, the files to upload out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.check.judging import judge
from orchestrator.check.pypi import name_problems, sdist_findings
from orchestrator.findings import Finding
from orchestrator.findings.pypi import PYPI_ARCHIVE
from orchestrator.findings.releases import LATE_STAND_IN, UNUSED_NATIVE_WHEEL
from orchestrator.finish.delivery import deliver
from orchestrator.finish.proof import prove_release
from orchestrator.finish.shipment import Built, Shipment
from orchestrator.finish.standard import Standard
from orchestrator.recipe.model import Recipe
from orchestrator.release.files import read_distributions
from orchestrator.release.pinning import SharedPin, shared_pins
from orchestrator.release.requirements import all_extras, declaring, shared_requirements
from orchestrator.release.sorting import Release, sort_release
from orchestrator.release.stand_in import stand_in_for
from orchestrator.release.upload_order import ReleasedFile, in_upload_order
from orchestrator.system.files import scratch_folder, sha256_of
from orchestrator.system.progress import Progress
from orchestrator.wheels.metadata import parse_requirement
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.names import files_in
from orchestrator.wheels.pins import Pin, is_stand_in
from orchestrator.wheels.write import stage


@dataclass(frozen=True)
class Assembled:
    project: str
    version: str
    files: list[ReleasedFile]
    """In the order of upload."""
    reused: list[str]
    """The earlier versions' wheels that the release needs, and that are not uploaded again."""
    findings: list[Finding]
    bytes_saved: int


def assemble(
    paths: Sequence[Path], out: Path, recipe_for: Callable[[str], Recipe], standard: Standard, progress: Progress
) -> Assembled:
    """Write the files to upload into `out`. Raise InputError or FindingsError, with nothing written, if they clash."""
    with scratch_folder() as scratch:
        release = sort_release(read_distributions(paths, scratch, progress))
        pins = shared_pins(release)
        pinned = _pinned_wheels(release)
        stand_ins = _stand_ins(release, pins, pinned)
        with progress.step("write"):
            wheels = [_stored(wheel, scratch) for wheel in (*pinned, *stand_ins, *_named_wheels(release, pins))]
        shipment = Shipment(
            recipe=recipe_for(release.named[0].name),
            folder=out,
            built=[Built(wheel, sha256_of(wheel.path), "given") for wheel in wheels],
            beside=release.earlier,
            other_files=[release.sdist.path] if release.sdist else [],
            inputs=paths,
        )
        with progress.step("check"):
            passed = prove_release(shipment, standard, _findings(release, wheels, shipment.recipe, standard))
        findings = deliver([passed]).findings
        files = in_upload_order(shipment.built, release.sdist, out)
    unrelated = sorted(set(files_in(out)) - {file.path for file in files})
    if unrelated:
        progress.warn(f"{out} also holds files that are not to be uploaded with these, such as {unrelated[0].name}.")
    reused = [wheel.label for wheel in release.earlier]
    first = release.named[0]
    return Assembled(first.name, first.version, files, reused, findings, _bytes_saved(release))


def _named_wheels(release: Release, pins: Sequence[SharedPin]) -> list[Wheel]:
    """Return the wheels that have the project's name, each with every pin and the same other requirements."""
    pinned_names = {pin.target.key for pin in pins}

    def is_pin(line: str) -> bool:
        requirement = parse_requirement(line)
        return requirement is not None and canonicalize_name(requirement.name) in pinned_names

    own: dict[Wheel, list[str]] = {}
    for wheel in release.named:
        own[wheel] = [line for line in wheel.metadata.get_all("Requires-Dist") if not is_pin(line)]
    requirements = [line for pin in pins for line in pin.lines]
    requirements += shared_requirements(own)
    extras = all_extras(release.named)
    return [declaring(wheel, requirements, extras) for wheel in release.named]


def _pinned_wheels(release: Release) -> list[Wheel]:
    """Return this version's pinned wheels. Those of one name get the same requirements too."""
    by_name: dict[str, list[Wheel]] = defaultdict(list)
    for wheel in release.pinned:
        by_name[wheel.key].append(wheel)
    alike: list[Wheel] = []
    for wheels in by_name.values():
        requirements = shared_requirements({wheel: wheel.metadata.get_all("Requires-Dist") for wheel in wheels})
        alike += [declaring(wheel, requirements, all_extras(wheels)) for wheel in wheels]
    return alike


def _stand_ins(release: Release, pins: Sequence[SharedPin], pinned: Sequence[Wheel]) -> list[Wheel]:
    """Make the stand-ins that the pins need, less those that an earlier release has published."""
    published = {wheel.filename for wheel in release.earlier}
    stand_ins = []
    for pin in pins:
        real = next((wheel for wheel in pinned if Pin.on(wheel) == Pin.on(pin.target)), pin.target)
        stand_ins += [stand_in_for(real, platform_tags) for platform_tags in pin.stand_ins]
    return [wheel for wheel in stand_ins if wheel.filename not in published]


def _stored(wheel: Wheel, scratch: Path) -> StoredWheel:
    """A wheel that needs no change keeps its bytes. Writing one anew also mends a name or archive that PyPI refuses."""
    if isinstance(wheel, StoredWheel):
        has_odd_archive = any(fault.kind is PYPI_ARCHIVE for fault in wheel.faults)
        if not has_odd_archive and not any(name_problems(wheel)):
            return wheel
    return stage(wheel, scratch)


def _findings(release: Release, wheels: Sequence[StoredWheel], recipe: Recipe, standard: Standard) -> list[Finding]:
    own = list(_release_findings(release, wheels))
    if release.sdist:
        own += sdist_findings(release.sdist)
    return [judge(finding, recipe.accepted, standard.for_pypi) for finding in own]


def _release_findings(release: Release, wheels: Sequence[StoredWheel]) -> Iterator[Finding]:
    for wheel in wheels:
        if is_stand_in(wheel) and Pin.on(wheel).version != release.version.version:
            message = f"it adds a file to the earlier version {wheel.version}, which PyPI allows for only 14 days."
            hint = "Give that version's stand-in too. If it had none, split again without --reuse-native."
            yield LATE_STAND_IN.finding(message, hint, wheel=wheel.label)
    given = release.wheels
    for native in release.pinned:
        if native.role == "native" and not given.thins_of(native):
            hint = "Give its thin wheels too, or leave it out."
            yield UNUSED_NATIVE_WHEEL.finding("no thin wheel needs it.", hint, wheel=native.label)


def _bytes_saved(release: Release) -> int:
    """Unsplit, each thin wheel would have held its native wheel's files again."""
    wheels = release.wheels
    natives = [native for thin in wheels.thins for native in wheels.natives_of(thin)]
    unsplit = sum(native.size for native in natives)
    uploaded = sum(native.size for native in set(natives) if native not in release.earlier)
    return unsplit - uploaded
