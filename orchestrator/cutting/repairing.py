"""`repair`: the two phases' wheels from anywhere, or a third party's extension."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.cutting.phases import native_half, thin_half, without_native
from orchestrator.cutting.splitting import RecipeFor
from orchestrator.errors import InputError
from orchestrator.finish.delivery import deliver
from orchestrator.finish.outcome import Outcome
from orchestrator.finish.proof import Standard, prove
from orchestrator.finish.shipment import Shipment
from orchestrator.recipe.model import Recipe
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import repair_extension, repair_native, repair_thin
from orchestrator.system.progress import Progress
from orchestrator.wheels.links import LinkGraph
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.read import read_sound_wheel
from orchestrator.wheels.sets import with_partners


def repair_files(
    paths: Sequence[Path],
    against: Sequence[Path],
    recipe_for: RecipeFor,
    out: Path,
    scratch: Path,
    progress: Progress,
    standard: Standard,
) -> Outcome:
    with progress.step("read"):
        wheels = [read_sound_wheel(path, scratch) for path in dict.fromkeys(paths)]
        libraries = [read_sound_wheel(path, scratch) for path in with_partners(against, "thin")]
    with progress.step("repair"):
        recipe, repaired = (
            _extensions(wheels, libraries, recipe_for, scratch) if against else _pair(wheels, recipe_for, scratch)
        )
        for doubt in _doubts(wheels, libraries, repaired):
            progress.warn(doubt)
    shipment = Shipment(recipe=recipe, folder=out, made=repaired, beside=libraries, inputs=[*paths, *against])
    return deliver([prove(shipment, standard, scratch, progress)])


def _doubts(wheels: Sequence[Wheel], libraries: Sequence[Wheel], repaired: list[Wheel]) -> Iterator[str]:
    """Signs that the command was given other wheels than the user meant."""
    theirs = {path: binary for library in libraries for path, binary in library.binaries.items()}
    for wheel in repaired if libraries else ():
        if LinkGraph({**theirs, **wheel.binaries}).depending_on(theirs).isdisjoint(wheel.binaries):
            yield f"{wheel.name} links no library of {libraries[0].name}. Has it bundled its own copy?"
    code = {path for path, member in wheels[0].files.items() if path.endswith(".py") and member.size}
    if len(wheels) == 1 and not libraries and code - repaired[0].files.keys():
        yield f"{wheels[0].label} is taken for a native phase's wheel, so its Python code is left out. See `split`."


def _pair(wheels: Sequence[Wheel], recipe_for: RecipeFor, scratch: Path) -> tuple[Recipe, list[Wheel]]:
    native, thins = _roles(wheels)
    project = thins[0].name if thins else native.manifest.project if native.manifest else native.name
    recipe = recipe_for(project)
    job = RepairJob(recipe, scratch, finished=False)
    for thin in thins:
        if Version(thin.version) != Version(native.version):
            message = (
                f"The phases' versions differ: {native.label} is {native.version}, {thin.label} is {thin.version}."
            )
            raise InputError(message, "Give two wheels from one build.")
        if thin.key != thins[0].key or (
            thin.platform and native.platform and not thin.platform.overlaps(native.platform)
        ):
            raise InputError(
                f"{thin.label} does not belong with {native.label}.", "Repair one project and platform at a time."
            )
    if not native.manifest:
        native = repair_native(native_half(native, recipe, lambda file: False), job)
        # With both wheels in hand, modules that only the native phase made need not be lost.
        raw = wheels[[wheel in thins for wheel in wheels].index(False)]
        modules = {
            path: m for path, m in raw.files.items() if path.endswith((".py", ".pyi")) and path not in native.files
        }
        thins = [thin.with_files([*modules.values(), *thin.files.values()]) for thin in thins]
    return recipe, [
        native,
        *(t if t.manifest else repair_thin(thin_half(t, native, recipe), native, job) for t in thins),
    ]


def _roles(wheels: Sequence[Wheel]) -> tuple[Wheel, list[Wheel]]:
    """The native wheel is the one that says so, or else the one that depends least on Python."""

    def rank(wheel: Wheel) -> tuple[bool, int, bool]:
        is_required = any(
            canonicalize_name(r.name) == wheel.key for other in wheels for r in other.metadata.requirements()
        )
        return wheel.role != "native", len(wheel.links.python_dependent()), not is_required

    native, *thins = sorted(wheels, key=rank)
    if native.role == "thin" or (rank(native)[1] and (not thins or rank(thins[0]) == rank(native))):
        hint = "Give the native phase's wheel too. For one finished wheel use `split`; for an extension, --against."
        raise InputError(f"{native.label} is not a native wheel, and none was given.", hint)
    return native, thins


def _extensions(
    wheels: Sequence[Wheel], libraries: Sequence[Wheel], recipe_for: RecipeFor, scratch: Path
) -> tuple[Recipe, list[Wheel]]:
    # The library's recipe says which of its dependencies are external. The rest of it is not about the extension.
    recipe = recipe_for(wheels[0].name)
    theirs = recipe_for(libraries[0].manifest.project if libraries[0].manifest else libraries[0].name)
    external = tuple(dict.fromkeys((*recipe.repair.external, *theirs.repair.external)))
    recipe = msgspec.structs.replace(recipe, repair=msgspec.structs.replace(recipe.repair, external=external))
    repaired = []
    for wheel in wheels:
        if wheel.manifest:
            raise InputError(f"{wheel.label} has been repaired already.", "Give the wheel that it was made from.")
        for library in libraries:
            if not wheel.installs_beside(library):
                hint = "Give --against a wheel for the extension's platform and Python."
                raise InputError(f"{library.label} cannot be installed beside {wheel.label}.", hint)
            wheel = without_native(wheel, library)
        repaired.append(repair_extension(wheel, libraries, RepairJob(recipe, scratch, finished=False)))
    return recipe, repaired
