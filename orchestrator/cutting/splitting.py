"""`split`: finished wheels in, one native wheel and a thin wheel for each out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.cutting.cut import Cut, cut
from orchestrator.cutting.decide import Side
from orchestrator.cutting.siblings import adopt
from orchestrator.errors import InputError
from orchestrator.finish.delivery import deliver
from orchestrator.finish.outcome import Outcome
from orchestrator.finish.proof import Standard, prove
from orchestrator.finish.shipment import Shipment
from orchestrator.recipe.model import Recipe
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import repair_native, repair_thin, self_contained
from orchestrator.system.progress import Progress
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.platforms import oldest_system
from orchestrator.wheels.read import read_sound_wheel

RecipeFor = Callable[[str], Recipe]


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


def read_releases(paths: Sequence[Path], scratch: Path, progress: Progress) -> list[list[StoredWheel]]:
    """Group the wheels that can share a native wheel: one project, on one platform."""
    groups: dict[object, list[StoredWheel]] = defaultdict(list)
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


def split_built(wholes: Sequence[Wheel], recipe: Recipe, scratch: Path) -> list[Wheel]:
    """Cut ordinary wheels that were just built. Return the native wheel, then a thin wheel for each."""
    job = RepairJob(recipe, scratch, finished=False)
    return list(repair_cuts([cut(self_contained(wheel, job), recipe) for wheel in wholes], job))


def split_releases(
    releases: Sequence[Sequence[StoredWheel]],
    recipe_for: RecipeFor,
    out: Path,
    scratch: Path,
    progress: Progress,
    standard: Standard,
    given: StoredWheel | None = None,
) -> Outcome:
    inputs = [wheel.path for wheels in releases for wheel in wheels]
    passed = []
    for wheels in releases:
        recipe = recipe_for(wheels[0].name)
        _check_given(given, wheels[0])
        with progress.step("split"):
            cuts = [cut(wheel, recipe) for wheel in wheels]
            made = list(repair_cuts(cuts, RepairJob(recipe, scratch, finished=True), given))
        beside = [given] if given else []
        shipment = Shipment(recipe=recipe, folder=out, made=made, beside=beside, cut_from=wheels, inputs=inputs)
        passed.append(prove(shipment, standard, scratch, progress))
    return deliver(passed)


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
