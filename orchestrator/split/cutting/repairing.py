"""`repair`: the two phases' wheels from anywhere, or a third party's extension."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from packaging.version import Version

from orchestrator.base.errors import InputError
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.formats.wheels.sets import WheelSet, with_partners
from orchestrator.recipe.model import Recipe
from orchestrator.split.cutting.phases import native_of_phase, thin_of_phase, without_native
from orchestrator.split.cutting.splitting import RecipeFor
from orchestrator.split.finish.delivery import deliver
from orchestrator.split.finish.proof import prove
from orchestrator.split.finish.shipment import Outcome, Shipment
from orchestrator.split.finish.standard import Standard
from orchestrator.split.repair.job import RepairJob
from orchestrator.split.repair.pair import BuildRepairer


class _Repaired(NamedTuple):
    recipe: Recipe
    wheels: list[Wheel]


class _Likeness(NamedTuple):
    """How little a wheel looks like the native one. A sort key: the first difference decides."""

    is_unmarked: bool
    bindings: int
    is_required_by_none: bool


@dataclass(frozen=True)
class FileRepair:
    recipe_for: RecipeFor
    scratch: Path
    progress: Progress

    def run(self, paths: Sequence[Path], against: Sequence[Path], out: Path, standard: Standard) -> Outcome:
        """Repair a pair, or with `against`, extensions of those wheels."""
        with self.progress.step("read"):
            wheels = self._read(paths)
            libraries = self._read(with_partners(against, "thin"))
        with self.progress.step("repair"):
            recipe, made = self._extensions(wheels, libraries) if libraries else self._pair(wheels)
        shipment = Shipment(recipe=recipe, folder=out, made=made, beside=libraries, inputs=[*paths, *against])
        return deliver([prove(shipment, standard, self.scratch, self.progress)])

    def _read(self, paths: Sequence[Path]) -> list[StoredWheel]:
        return [read_sound_wheel(path, self.scratch) for path in dict.fromkeys(paths)]

    def _pair(self, wheels: Sequence[Wheel]) -> _Repaired:
        raw_native, *thins = _native_first(wheels)
        _check_belong_together(raw_native, thins)
        recipe = self.recipe_for(WheelSet([*thins, raw_native]).project)
        if raw_native.manifest:
            native = NativeWheel.of(raw_native)
        else:
            native = native_of_phase(raw_native, recipe, self.scratch, is_python_only=lambda file: False)
            left_out = [file for file in raw_native.files.values() if file.path not in native.wheel.files]
            modules = [file for file in left_out if file.path.endswith((".py", ".pyi"))]
            # With both wheels in hand, modules that only the native phase made need not be lost.
            thins = [thin.with_files([*modules, *thin.files.values()]) for thin in thins]
            if not thins and any(file.size and file.path.endswith(".py") for file in modules):
                doubt = f"{raw_native.label} is taken for a native phase's wheel, so its Python code is left out."
                self.progress.warn(f"{doubt} See `split`.")
        repaired = [native.wheel]
        for thin in thins:
            repaired.append(thin if thin.manifest else thin_of_phase(thin, native, recipe, self.scratch))
        return _Repaired(recipe, repaired)

    def _extensions(self, wheels: Sequence[Wheel], libraries: Sequence[Wheel]) -> _Repaired:
        recipe = self.recipe_for(wheels[0].name)
        # The library's recipe says which of its dependencies are external. The rest of it is not about the extension.
        theirs = self.recipe_for(WheelSet(libraries[:1]).project)
        external = tuple(dict.fromkeys((*recipe.repair.external, *theirs.repair.external)))
        recipe = replace(recipe, repair=replace(recipe.repair, external=external))
        return _Repaired(recipe, [self._extension(wheel, libraries, recipe) for wheel in wheels])

    def _extension(self, wheel: Wheel, libraries: Sequence[Wheel], recipe: Recipe) -> Wheel:
        if wheel.manifest:
            raise InputError(f"{wheel.label} has been repaired already.", "Give the wheel that it was made from.")
        for library in libraries:
            if not wheel.installs_beside(library):
                hint = "Give --against a wheel for the extension's platform and Python."
                raise InputError(f"{library.label} cannot be installed beside {wheel.label}.", hint)
            wheel = without_native(wheel, library)
        repaired = BuildRepairer(RepairJob(recipe, self.scratch)).extension(wheel, libraries)
        their_binaries = [path for library in libraries for path in library.binaries]
        if WheelSet([*libraries, repaired]).links.depending_on(their_binaries).isdisjoint(repaired.binaries):
            self.progress.warn(f"{wheel.name} links no library of {libraries[0].name}. Has it bundled its own copy?")
        return repaired


def _native_first(wheels: Sequence[Wheel]) -> list[Wheel]:
    """The native wheel is the one that says so, or else the one that depends least on Python."""
    likeness = {}
    for wheel in wheels:
        is_required = any(other.requirements_on(wheel.name) for other in wheels)
        likeness[wheel] = _Likeness(wheel.role != "native", len(wheel.links.python_dependent()), not is_required)
    native, *thins = sorted(wheels, key=likeness.__getitem__)
    stands_out = bool(thins) and likeness[native] != likeness[thins[0]]
    if native.role == "thin" or (likeness[native].bindings and not stands_out):
        hint = "Give the native phase's wheel too. For one finished wheel use `split`; for an extension, --against."
        raise InputError(f"{native.label} is not a native wheel, and none was given.", hint)
    return [native, *thins]


def _check_belong_together(native: Wheel, thins: Sequence[Wheel]) -> None:
    for thin in thins:
        if not thin.manifest and Version(thin.version) != Version(native.version):
            versions = f"{native.label} is {native.version}, {thin.label} is {thin.version}"
            raise InputError(f"The phases' versions differ: {versions}.", "Give two wheels from one build.")
        is_other_platform = thin.platform and native.platform and not thin.platform.overlaps(native.platform)
        if thin.key != thins[0].key or is_other_platform:
            hint = "Repair one project and platform at a time."
            raise InputError(f"{thin.label} does not belong with {native.label}.", hint)
