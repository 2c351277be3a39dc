"""The layout `bindings`: the native wheel keeps the project's name and paths, and the bindings move."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.cutting.advice import hidden_sources
from orchestrator.cutting.bindings_wheels import as_it_was_cut, new_pair, thin_for
from orchestrator.cutting.decide_bindings import plan_bindings
from orchestrator.cutting.differences import check_fits_given, differing_modules, shared_part
from orchestrator.cutting.layout import LEAVE_IT_WHOLE, CutWheels, NothingToMoveError
from orchestrator.cutting.relocation import Cut
from orchestrator.cutting.shared_metadata import oldest_python, requirements_differ
from orchestrator.errors import InputError
from orchestrator.repair.generated.loader import loader_name
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import ReleaseRepairer
from orchestrator.repair.patches import apply_patches
from orchestrator.wheels.model import ANY_PYTHON, StoredWheel, Wheel
from orchestrator.wheels.narrowing import narrowed
from orchestrator.wheels.native import NativeWheel


@dataclass(frozen=True)
class BindingsLayout:
    job: RepairJob
    given: NativeWheel[StoredWheel] | None = None
    """The native wheel of this release, if that has been made before."""
    is_supplier_chosen: bool = False
    """The user has said that the first wheel's files can serve every Python."""

    def plan(self, wheels: Sequence[Wheel]) -> list[Cut]:
        given = self.given.manifest if self.given else None
        differing = {path for path in given.moved if path.endswith(".py")} if given else differing_modules(wheels)
        return [plan_bindings(wheel, self.job.recipe, differing, given) for wheel in wheels]

    def assemble(self, cuts: Sequence[Cut]) -> CutWheels:
        remainders = [self._patched(cut) for cut in cuts]
        if self.given:
            return self._for_given(cuts, remainders, self.given)
        shared, findings = shared_part(remainders, self.job.scratch, self.is_supplier_chosen)
        shared = shared.with_tags([ANY_PYTHON], self._platform_tags(shared))
        if not any(cut.moved for cut in cuts):
            return CutWheels([_one_wheel([cut.source for cut in cuts], shared)], findings=findings)
        return CutWheels(new_pair(cuts, shared, self.job), findings=[*findings, *hidden_sources(cuts[0])])

    def _for_given(self, cuts: Sequence[Cut], remainders: list[Wheel], given: NativeWheel[StoredWheel]) -> CutWheels:
        unedited = as_it_was_cut(given)
        findings = [finding for remainder in remainders for finding in check_fits_given(unedited, remainder)]
        thins: list[Wheel] = [thin_for(cut, given, self.job) for cut in cuts]
        # Once released, it is tagged for the Pythons that it had then. The new ones need a copy.
        copies = [
            wheel for wheel in narrowed([given.wheel, *thins], [given.wheel]) if wheel not in (given.wheel, *thins)
        ]
        is_used = not copies or any(not given.wheel.interpreters.isdisjoint(thin.interpreters) for thin in thins)
        return CutWheels([*copies, *thins], [given.wheel] if is_used else [], findings)

    def _patched(self, cut: Cut) -> Wheel:
        patches = [patch for patch in self.job.recipe.patches if "bindings" in patch.layouts]
        return apply_patches(cut.remainder, patches, {"loader": loader_name(cut.source), "package": cut.package})

    def _platform_tags(self, wheel: Wheel) -> list[str]:
        return ReleaseRepairer(self.job).platform_tags(wheel, ())


def _one_wheel(sources: Sequence[Wheel], retagged: Wheel) -> Wheel:
    """Nothing depends on Python's ABI, so one wheel serves every Python."""
    first = sources[0]
    if not any(tag.python.startswith(("cp", "pp")) for tag in first.interpreters):
        raise NothingToMoveError(f"{first.label} has nothing to move: it suits every Python.", LEAVE_IT_WHOLE)
    if requirements_differ(sources):
        message = f"One wheel of {first.title} would serve later Pythons too, and what those require is unknown."
        raise InputError(message, "Give all its wheels the same Requires-Dist, with markers.")
    if retagged.metadata.get("Requires-Python"):
        return retagged
    # The tag was all that kept older Pythons away.
    return retagged.with_field("Requires-Python", [oldest_python(sources)])
