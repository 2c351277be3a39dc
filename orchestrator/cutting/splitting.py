"""`split`: finished wheels in, one native wheel and a thin wheel for each out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.check.judging import judge
from orchestrator.check.releases import partly_split_findings
from orchestrator.cutting.advice import advice_on, is_small_gain, recipe_mistakes
from orchestrator.cutting.bindings import BindingsLayout
from orchestrator.cutting.groups import Siblings, given_native_for, read_siblings
from orchestrator.cutting.layout import Cutter, CutWheels, NothingToMoveError
from orchestrator.cutting.libraries import FindEarlier, LibrariesLayout, find_none
from orchestrator.cutting.relocation import Cut
from orchestrator.cutting.reuse import EarlierNatives
from orchestrator.errors import InputError
from orchestrator.finish.delivery import deliver
from orchestrator.finish.outcome import Outcome
from orchestrator.finish.proof import prove
from orchestrator.finish.shipment import Shipment
from orchestrator.finish.standard import Standard
from orchestrator.recipe.model import Recipe
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import BuildRepairer, ReleaseRepairer
from orchestrator.system.progress import Progress
from orchestrator.wheels.model import StoredWheel, Wheel

RecipeFor = Callable[[str], Recipe]
"""Returns the recipe for a project's name."""


@dataclass(frozen=True, kw_only=True)
class Splitter:
    recipe_for: RecipeFor
    scratch: Path
    progress: Progress
    given: Sequence[StoredWheel] = ()
    """Native wheels of this very release, for adding a Python to it."""
    earlier: EarlierNatives = field(default_factory=EarlierNatives)

    def plan(self, paths: Sequence[Path]) -> list[Cut]:
        """Say where each file of each wheel would go. Write nothing."""
        cuts = []
        for siblings in self._read(paths):
            cuts += self._layout(siblings, self.recipe_for(siblings[0].name)).plan(siblings)
        return cuts

    def split(self, paths: Sequence[Path], out: Path, standard: Standard) -> Outcome:
        """Split the wheels into `out`. Unless all of them pass, raise an error and write nothing."""
        passed = []
        advice = []
        for siblings in self._read(paths):
            recipe = self.recipe_for(siblings[0].name)
            with self.progress.step("split"):
                layout = self._layout(siblings, recipe)
                cuts = layout.plan(siblings)
                assembled = _assemble(layout, cuts, recipe)
            if assembled and cuts[0].moved:
                advice += [*advice_on(cuts[0]), *recipe_mistakes(recipe.split, cuts[0])]
            shipment = Shipment(recipe=recipe, folder=out, inputs=paths)
            if assembled:
                shipments = [replace(shipment, made=assembled.made, beside=assembled.kept, cut_from=siblings)]
            else:
                shipments = [replace(shipment, made=[wheel], cut_from=[wheel]) for wheel in siblings]
            passed += [prove(item, standard, self.scratch, self.progress) for item in shipments]
        outcome = deliver(passed)
        delivered = [wheel.path for wheel in outcome.wheels]
        advice += partly_split_findings(delivered, [out, *(path.parent for path in paths)], replaced=paths)
        accepted = [rule for item in passed for rule in item.shipment.recipe.accepted]
        outcome.add(Outcome(findings=[judge(finding, accepted) for finding in advice]))
        return outcome

    def _read(self, paths: Sequence[Path]) -> list[Siblings]:
        with self.progress.step("read"):
            groups = read_siblings(paths, self.scratch)
        self.earlier.check_projects([siblings[0].name for siblings in groups])
        return groups

    def _layout(self, siblings: Siblings, recipe: Recipe) -> Cutter:
        """The one place that chooses the layout for released wheels."""
        job = RepairJob(recipe, self.scratch)
        given = given_native_for(siblings, self.given, recipe.split.relocate)
        if self.earlier.wheels:
            _check_reusable(recipe)
        if recipe.split.relocate == "bindings":
            return BindingsLayout(job, given)
        return LibrariesLayout(
            ReleaseRepairer(job), given, lambda native: self.earlier.unchanged(native, self.progress)
        )


def _check_reusable(recipe: Recipe) -> None:
    if recipe.split.relocate == "bindings":
        message = "--reuse-native does not apply when the bindings are relocated: the native wheel is the release."
        raise InputError(message, "Leave it out, or use `--relocate libraries`.")
    if recipe.split.gpu_arch:
        raise InputError("--reuse-native does not apply to wheels that are pruned for a GPU.", "Leave one of them out.")


def _assemble(layout: Cutter, cuts: Sequence[Cut], recipe: Recipe) -> CutWheels | None:
    """Return None for wheels that stay whole, and are only to be pruned for a GPU."""
    if recipe.split.gpu_arch and _is_better_pruned_whole(cuts[0]):
        return None
    try:
        return layout.assemble(cuts)
    except NothingToMoveError:
        if recipe.split.gpu_arch:
            return None
        raise


def _is_better_pruned_whole(cut: Cut) -> bool:
    """Whether all the CUDA code would stay in the thin wheel, which is never pruned, and for little gain."""
    cuda = [path for path, binary in cut.source.binaries.items() if binary.gpu_sections]
    if not cuda or any(cut.relocations[path].side == "native" for path in cuda):
        return False
    is_unshared = any(item.path in cuda for item in cut.unshared_binaries)
    return is_unshared or is_small_gain(cut)


def split_built(
    wholes: Sequence[Wheel], recipe: Recipe, scratch: Path, find_earlier: FindEarlier = find_none
) -> list[Wheel]:
    """Cut ordinary wheels that were just built. Return the native wheel, then a thin wheel for each.

    The native wheel is the one that `find_earlier` returns, if it returns one.
    """
    job = RepairJob(recipe, scratch)
    repairer = BuildRepairer(job)
    layout: Cutter
    if recipe.split.relocate == "bindings":
        layout, wheels = BindingsLayout(job), [repairer.released(wheel) for wheel in wholes]
    else:
        layout, wheels = (
            LibrariesLayout(repairer, None, find_earlier),
            [repairer.self_contained(wheel) for wheel in wholes],
        )
    assembled = layout.assemble(layout.plan(wheels))
    return [*assembled.kept, *assembled.made]
