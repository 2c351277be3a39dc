"""`release`: all the files of one version in, the files to upload out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from orchestrator.check.judging import judge
from orchestrator.check.pypi import name_problems, sdist_findings
from orchestrator.findings import Finding
from orchestrator.findings.pypi import PYPI_ARCHIVE
from orchestrator.findings.releases import LATE_STAND_IN, SHARED_WHEEL_COPIED, UNUSED_NATIVE_WHEEL, partly_split
from orchestrator.finish.delivery import deliver
from orchestrator.finish.proof import prove_release
from orchestrator.finish.shipment import Built, Shipment
from orchestrator.finish.standard import Standard
from orchestrator.recipe.model import Recipe
from orchestrator.release.coverage import coverage_findings
from orchestrator.release.files import Distributions, read_distributions
from orchestrator.release.fitting import fitted_wheels
from orchestrator.release.sorting import Release, sort_release
from orchestrator.release.upload_order import ReleasedFile, in_upload_order
from orchestrator.system.files import scratch_folder, sha256_of
from orchestrator.system.progress import Progress
from orchestrator.wheels.coverage import share_a_machine
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.names import files_in
from orchestrator.wheels.narrowing import is_shared_wheel
from orchestrator.wheels.pins import Pin, is_pinned, is_stand_in
from orchestrator.wheels.sets import WheelSet
from orchestrator.wheels.write import stage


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
        saved = _bytes_saved(wheels, shipment.beside)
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
            yield SHARED_WHEEL_COPIED.finding(message, SHARED_WHEEL_COPIED.remedy, wheel=other.label)


def _bytes_saved(new: Sequence[StoredWheel], published: Sequence[StoredWheel]) -> int:
    """Unsplit, each thin wheel would have held its native wheel's files again."""
    everything = WheelSet(wheel for wheel in (*published, *new) if not wheel.variant)
    unsplit = sum(native.size for thin in everything.thins if thin in new for native in everything.natives_of(thin))
    return unsplit - sum(native.size for native in everything.natives if native in new and everything.thins_of(native))
