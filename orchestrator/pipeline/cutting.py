"""`split`: finished wheels in, one native wheel and a thin wheel each out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.findings import has_errors, stop_on_errors
from orchestrator.pipeline.results import Outcome, deliver_staged, protect_inputs, stage
from orchestrator.progress import Progress
from orchestrator.recipe.model import Recipe
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import repair_native, repair_thin
from orchestrator.split.cut import Cut, cut
from orchestrator.split.decide import Side
from orchestrator.split.siblings import adopt
from orchestrator.verify.static import check_together, check_wheels, excuse_inherited
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.platforms import oldest_system
from orchestrator.wheels.read import read_sound_wheel

RecipeFor = Callable[[str], Recipe]
Runner = Callable[[Sequence[Wheel], Recipe], Outcome]
"""The install test."""


@dataclass(frozen=True)
class Placement:
    wheel: str
    file: str
    side: Side
    to: str | None
    reason: str
    size: int
    packed_size: int
    binary: bool


def read_releases(paths: Sequence[Path], scratch: Path, progress: Progress) -> list[list[Wheel]]:
    """Group the wheels that can share a native wheel: one project, on one platform."""
    groups: dict[object, list[Wheel]] = defaultdict(list)
    with progress.step("read"):
        wheels = [read_sound_wheel(path, scratch) for path in sorted({*paths}, key=lambda path: path.name)]
    for wheel in wheels:
        for other in wheels[: wheels.index(wheel)]:
            if other.key == wheel.key and (other.version != wheel.version or other.filename == wheel.filename):
                message = f"{other.label} and {wheel.label} are not one release's wheels for different interpreters."
                raise InputError(message, "Split each release by itself.")
        # Not by tag: of two native wheels for one machine, installers would pick the same for every Python.
        groups[wheel.key, wheel.platform].append(wheel)
    # The first supplies the libraries, which must install wherever any of the wheels does.
    return [sorted(group, key=lambda wheel: oldest_system(wheel.platform_tags)) for group in groups.values()]


def placements(releases: Sequence[Sequence[Wheel]], recipe_for: RecipeFor) -> list[Placement]:
    cuts = (cut(wheel, recipe_for(wheel.name)) for wheels in releases for wheel in wheels)
    return [
        Placement(
            wheel=item.source.label,
            file=path,
            side=side,
            to=item.placed.get(path, path if side == "thin" else None),
            reason=reason,
            size=item.source.files[path].size,
            packed_size=item.source.files[path].packed_size,
            binary=path in item.source.binaries,
        )
        for item in cuts
        for path, (side, reason) in item.decisions.items()
    ]


def repair_cuts(cuts: Sequence[Cut], job: RepairJob, native: Wheel | None = None) -> Iterator[Wheel]:
    """The native wheel unless it is given, then each thin wheel. Libraries of two builds are never mixed."""
    if native is None:
        first, *cuts = cuts
        yield (native := repair_native(first.native, job, first.thin))
        yield repair_thin(first.thin, native, job)
    for item in cuts:
        yield repair_thin(item.thin, adopt(native, item), job)


def split_releases(
    releases: Sequence[Sequence[Wheel]],
    recipe_for: RecipeFor,
    out: Path,
    scratch: Path,
    progress: Progress,
    given: Wheel | None = None,
    run: Runner | None = None,
    for_pypi: bool = False,
) -> Outcome:
    inputs = [wheel.path for wheels in releases for wheel in wheels if wheel.path]
    outcome = Outcome()
    staged: list[Wheel] = []
    for wheels in releases:
        recipe = recipe_for(wheels[0].name)
        _check_given(given, wheels[0])
        with progress.step("split and check"), ThreadPoolExecutor(2) as pool:
            cuts = [cut(wheel, recipe) for wheel in wheels]
            # Each wheel is written while the next is repaired, and the last while all are checked.
            repaired = repair_cuts(cuts, RepairJob(recipe, scratch, finished=True), given)
            writing = {wheel: pool.submit(stage, wheel, scratch) for wheel in repaired}
            protect_inputs(inputs, [wheel.filename for wheel in writing], out)
            together = check_together([given, *writing] if given else list(writing))
            made = [future.result() for future in writing.values()]
            pair = [given, *made] if given else made
            checked = check_wheels(pair, recipe.accepted, for_pypi, together)
            findings = checked.findings
            if has_errors(findings):
                inherited = (finding for wheel in wheels for finding in check_wheels([wheel]).findings)
                findings = excuse_inherited(findings, (f for f in inherited if not f.code.startswith("pypi-")))
            stop_on_errors(findings, f"The split of {wheels[0].name} would not load, so nothing was written.")
        outcome.add(Outcome(findings=findings, binaries=checked.binaries))
        if run:
            with progress.step("verify"):
                outcome.add(run(pair, recipe))
                stop_on_errors(
                    outcome.findings, f"The split of {wheels[0].name} failed verification, so nothing was written."
                )
        staged += made
    outcome.wheels = [deliver_staged(wheel, out) for wheel in staged]
    outcome.bytes_saved = sum(path.stat().st_size for path in inputs) - sum(item.size for item in outcome.wheels)
    return outcome


def _check_given(native: Wheel | None, wheel: Wheel) -> None:
    if native is None:
        return
    manifest = native.manifest
    same_project = manifest and manifest.role == "native" and canonicalize_name(manifest.project) == wheel.key
    same_platform = native.platform and wheel.platform and native.platform.overlaps(wheel.platform)
    if not (same_project and same_platform and native.version == wheel.version):
        hint = "Give the native wheel from splitting another wheel of this release and platform."
        raise InputError(f"{native.label} is not a native wheel for {wheel.label}.", hint)
    if oldest_system(native.platform_tags) > oldest_system(wheel.platform_tags):
        hint = "Split all the release's wheels together, or retag this one with `wheel tags`."
        raise InputError(f"{native.label} does not install on the oldest systems of {wheel.label}.", hint)
