"""The layout `bindings`: the native wheel keeps the project's name and paths, and the bindings move."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.cutting.bindings_wheels import new_pair, thin_for
from orchestrator.cutting.decide_bindings import plan_bindings
from orchestrator.cutting.differences import check_fits_given, check_same_build, differing_modules
from orchestrator.cutting.layout import LEAVE_IT_WHOLE, CutWheels, NothingToMoveError
from orchestrator.cutting.relocation import Cut
from orchestrator.repair.generated.loader import loader_name
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import ReleaseRepairer
from orchestrator.repair.patches import apply_patches
from orchestrator.wheels.model import ANY_PYTHON, StoredWheel, Wheel
from orchestrator.wheels.native import NativeWheel


@dataclass(frozen=True)
class BindingsLayout:
    job: RepairJob
    given: NativeWheel[StoredWheel] | None = None
    """The native wheel of this release, if that has been made before."""

    def plan(self, wheels: Sequence[Wheel]) -> list[Cut]:
        given = self.given.manifest if self.given else None
        differing = {path for path in given.moved if path.endswith(".py")} if given else differing_modules(wheels)
        return [plan_bindings(wheel, self.job.recipe, differing, given) for wheel in wheels]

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
        return CutWheels(new_pair(cuts, shared, self.job))

    def _for_given(self, cuts: Sequence[Cut], remainders: list[Wheel], given: NativeWheel[StoredWheel]) -> CutWheels:
        thins = []
        for cut, remainder in zip(cuts, remainders, strict=True):
            check_fits_given(given.wheel, remainder)
            thins.append(thin_for(cut, given, self.job))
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
