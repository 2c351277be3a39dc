"""The layout `bindings`: the native wheel keeps the project's name and paths, and the bindings move."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.cutting.decide_bindings import plan_bindings
from orchestrator.cutting.differences import check_fits_given, check_same_build, differing_modules, library_renames
from orchestrator.cutting.layout import LEAVE_IT_WHOLE, CutWheels, NothingToMoveError, check_package_is_free
from orchestrator.cutting.modules import old_places
from orchestrator.cutting.native import wheel_of_moved_files
from orchestrator.cutting.relocation import Cut
from orchestrator.errors import InputError
from orchestrator.repair.generated.loader import loader_name
from orchestrator.repair.generated.package import build_id
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import ReleaseRepairer
from orchestrator.repair.patches import apply_patches
from orchestrator.repair.relocated import RelocatedBindings, finish_native, relocate_bindings
from orchestrator.wheels.manifest import MANIFEST_SCHEMA, Manifest
from orchestrator.wheels.model import ANY_PYTHON, StoredWheel, Wheel
from orchestrator.wheels.native import NativeWheel


@dataclass(frozen=True)
class BindingsLayout:
    job: RepairJob
    given: NativeWheel[StoredWheel] | None = None
    """The native wheel of this release, if that has been made before."""

    def plan(self, wheels: Sequence[Wheel]) -> list[Cut]:
        if self.given:
            differing = {path for path in self.given.manifest.moved if path.endswith(".py")}
        else:
            differing = differing_modules(wheels)
        return [plan_bindings(wheel, self.job.recipe, differing) for wheel in wheels]

    def assemble(self, cuts: Sequence[Cut]) -> CutWheels:
        remainders = [self._patched(cut) for cut in cuts]
        if self.given:
            return self._for_given(cuts, remainders, self.given)
        shared = remainders[0]
        for other in remainders[1:]:
            check_same_build(shared, other, self.job.scratch)
        shared = shared.with_tags([ANY_PYTHON], self._platform_tags(shared))
        if not any(cut.moved for cut in cuts):
            return self._one_wheel(cuts[0].source, shared)
        manifest = _native_manifest(cuts, shared)
        relocated = [self._relocated(cut, shared, manifest) for cut in cuts]
        native = finish_native(shared.with_manifest(manifest), relocated, self.job)
        return CutWheels([native, *(item.wheel for item in relocated)])

    def _for_given(self, cuts: Sequence[Cut], remainders: list[Wheel], given: NativeWheel[StoredWheel]) -> CutWheels:
        thins = []
        for cut, remainder in zip(cuts, remainders, strict=True):
            check_fits_given(given.wheel, remainder)
            relocated = self._relocated(cut, given.wheel, given.manifest)
            absent = [file.path for file in relocated.left_behind if file.path not in given.wheel.files]
            if absent:
                message = f"{cut.source.label} needs files that {given.wheel.label} lacks: {', '.join(absent)}."
                raise InputError(message, "Split all the release's wheels together.")
            thins.append(relocated.wheel)
        return CutWheels(thins, [given.wheel])

    def _one_wheel(self, source: Wheel, retagged: Wheel) -> CutWheels:
        """Nothing depends on Python's ABI, so one wheel serves every Python."""
        if not any(tag.python.startswith(("cp", "pp")) for tag in source.interpreters):
            raise NothingToMoveError(f"{source.label} has nothing to move: it suits every Python.", LEAVE_IT_WHOLE)
        if not retagged.metadata.get("Requires-Python"):
            # The tag was all that kept older Pythons away.
            oldest = min(tag.minor for tag in source.interpreters)
            retagged = retagged.with_field("Requires-Python", [f">=3.{oldest}"])
        return CutWheels([retagged])

    def _patched(self, cut: Cut) -> Wheel:
        patches = [patch for patch in self.job.recipe.patches if "bindings" in patch.layouts]
        return apply_patches(cut.remainder, patches, {"loader": loader_name(cut.source), "package": cut.package})

    def _platform_tags(self, wheel: Wheel) -> list[str]:
        return ReleaseRepairer(self.job).platform_tags(wheel, ())

    def _relocated(self, cut: Cut, native: Wheel, native_manifest: Manifest) -> RelocatedBindings:
        check_package_is_free(cut.source, cut.package, "Use `--relocate libraries`.")
        places = old_places(cut)
        manifest = native_manifest.updated(role="thin", moved=cut.moved_binaries)
        thin = wheel_of_moved_files(cut.source, cut.moved, manifest)
        thin = thin.with_tags(thin.interpreters, self._platform_tags(thin))
        renames = library_renames(native, cut.remainder)
        return relocate_bindings(thin, manifest, native, renames, places, self.job)


def _native_manifest(cuts: Sequence[Cut], shared: Wheel) -> Manifest:
    moved = {item.path: item.new_path for cut in cuts for item in cut.relocations.values() if item.moves}
    return Manifest(
        # Earlier releases would take the wheel that keeps the project's name for the thin one.
        schema=MANIFEST_SCHEMA,
        role="native",
        layout="bindings",
        project=shared.name,
        native_name=shared.name,
        thin_name=cuts[0].new_name,
        package=cuts[0].package,
        # The bindings belong to the Python code as much as to the libraries.
        build_id=build_id(shared.files.values()),
        moved={old: new for old, new in moved.items() if new and old not in shared.files},
    )
