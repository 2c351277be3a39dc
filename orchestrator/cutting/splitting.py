"""`split`: finished wheels in, one native wheel and a thin wheel for each out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import get_args

from orchestrator.check.judging import judge
from orchestrator.check.releases import partly_split_findings
from orchestrator.cutting.advice import advice_on, is_small_gain, recipe_mistakes
from orchestrator.cutting.bindings import BindingsLayout
from orchestrator.cutting.choosing import CutRelease, LayoutChoice, LayoutChooser, PlatformCut
from orchestrator.cutting.groups import Siblings, given_native_for, layout_of_given, read_siblings
from orchestrator.cutting.layout import Cutter, CutWheels, NothingToMoveError
from orchestrator.cutting.libraries import FindEarlier, LibrariesLayout, find_none
from orchestrator.cutting.relocation import Cut
from orchestrator.cutting.reuse import EarlierNatives
from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.finish.delivery import deliver
from orchestrator.finish.outcome import Outcome
from orchestrator.finish.proof import prove
from orchestrator.finish.shipment import Built, Shipment
from orchestrator.finish.standard import Standard
from orchestrator.recipe.model import Recipe
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import BuildRepairer, ReleaseRepairer
from orchestrator.repair.tags import true_tags
from orchestrator.system.files import sha256_of
from orchestrator.system.progress import Progress
from orchestrator.wheels.manifest import Layout
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.write import stage

RecipeFor = Callable[[str], Recipe]
"""Returns the recipe for a project's name."""


@dataclass(frozen=True)
class SplitPlan:
    """What a dry run shows."""

    wheels: Sequence[Wheel]
    cuts: Sequence[Cut]
    """None for a wheel that `auto` leaves whole."""
    findings: Sequence[Finding]


@dataclass(frozen=True, kw_only=True)
class Splitter:
    recipe_for: RecipeFor
    scratch: Path
    progress: Progress
    given: Sequence[StoredWheel] = ()
    """Native wheels of this very release, for adding a Python to it."""
    earlier: EarlierNatives = field(default_factory=EarlierNatives)

    def plan(self, paths: Sequence[Path]) -> SplitPlan:
        """Say where each file of each wheel would go. Deliver nothing."""
        wheels: list[Wheel] = []
        cuts: list[Cut] = []
        findings: list[Finding] = []
        for platforms in self._read(paths):
            recipe = self.recipe_for(platforms[0][0].name)
            wheels += [wheel for siblings in platforms for wheel in siblings]
            if layout := self._settled_layout(platforms, recipe):
                planned = [cut for group in platforms for cut in self._cutter(layout, group, recipe).plan(group)]
                findings += [finding for cut in planned for finding in advice_on(cut)]
            else:
                choice = self._smallest(platforms, recipe)
                planned = [cut for platform in choice.platforms for cut in platform.cuts]
                findings += choice.findings
            findings += [finding for cut in planned for finding in recipe_mistakes(recipe.split, cut)]
            cuts += planned
        return SplitPlan(wheels, cuts, findings)

    def split(self, paths: Sequence[Path], out: Path, standard: Standard) -> Outcome:
        """Split the wheels into `out`. Unless all of them pass, raise an error and write nothing."""
        passed = []
        advice: list[Finding] = []
        for platforms in self._read(paths):
            recipe = self.recipe_for(platforms[0][0].name)
            with self.progress.step("split"):
                choice = self._cut_project(platforms, recipe)
            advice += choice.findings
            blank = Shipment(recipe=recipe, folder=out, inputs=paths)
            for shipment in self._shipments(platforms, choice, blank):
                passed.append(prove(shipment, standard, self.scratch, self.progress))
        outcome = deliver(passed)
        delivered = [wheel.path for wheel in outcome.wheels]
        advice += partly_split_findings(delivered, [out, *(path.parent for path in paths)], replaced=paths)
        accepted = [rule for item in passed for rule in item.shipment.recipe.accepted]
        outcome.add(Outcome(findings=[judge(finding, accepted) for finding in advice]))
        return outcome

    def _read(self, paths: Sequence[Path]) -> list[list[Siblings]]:
        """Return each project's wheels, by platform."""
        with self.progress.step("read"):
            groups = read_siblings(paths, self.scratch)
        projects: dict[str, list[Siblings]] = {}
        for siblings in groups:
            projects.setdefault(siblings[0].key, []).append(siblings)
        self.earlier.check_projects(projects)
        return list(projects.values())

    def _settled_layout(self, platforms: Sequence[Siblings], recipe: Recipe) -> Layout | None:
        """Return None if the sizes are to decide."""
        if self.earlier.wheels:
            _check_reusable(recipe)
        if recipe.split.relocate != "auto":
            return recipe.split.relocate
        return layout_of_given(platforms[0][0], self.given) if self.given else None

    def _cut_project(self, platforms: Sequence[Siblings], recipe: Recipe) -> LayoutChoice:
        """Cut one project's wheels. The result has no entry for a platform that stays whole."""
        if layout := self._settled_layout(platforms, recipe):
            attempts = [self._cut_unless_only_pruned(layout, siblings, recipe) for siblings in platforms]
            cut = [platform for platform in attempts if platform]
            advice = [finding for item in cut if item.cuts[0].moved for finding in advice_on(item.cuts[0])]
            choice = LayoutChoice(layout, cut, advice)
        else:
            choice = self._smallest(platforms, recipe)
        findings = list(choice.findings)
        for platform in choice.platforms:
            findings += recipe_mistakes(recipe.split, platform.cuts[0])
        return replace(choice, findings=findings)

    def _smallest(self, platforms: Sequence[Siblings], recipe: Recipe) -> LayoutChoice:
        def cut_release(layout: Layout) -> list[PlatformCut]:
            return [_cut(self._cutter(layout, siblings, recipe), siblings, siblings) for siblings in platforms]

        return _choose(LayoutChooser(platforms, recipe, self.scratch), self.earlier, cut_release)

    def _cut_unless_only_pruned(self, layout: Layout, siblings: Siblings, recipe: Recipe) -> PlatformCut | None:
        cutter = self._cutter(layout, siblings, recipe)
        cuts = cutter.plan(siblings)
        assembled = _assemble(cutter, cuts, recipe)
        return PlatformCut(siblings, cuts, assembled) if assembled else None

    def _cutter(self, layout: Layout, siblings: Siblings, recipe: Recipe) -> Cutter:
        job = RepairJob(recipe, self.scratch)
        given = given_native_for(siblings, self.given, layout)
        if layout == "bindings":
            return BindingsLayout(job, given)
        return LibrariesLayout(ReleaseRepairer(job), given, partial(self.earlier.unchanged, progress=self.progress))

    def _shipments(self, platforms: Sequence[Siblings], choice: LayoutChoice, blank: Shipment) -> Iterator[Shipment]:
        cut = {platform.wholes[0]: platform.wheels for platform in choice.platforms}
        for siblings in platforms:
            if wheels := cut.get(siblings[0]):
                yield replace(blank, made=wheels.made, beside=wheels.kept, cut_from=siblings)
            else:
                yield from (self._whole_shipment(wheel, blank) for wheel in siblings)

    def _whole_shipment(self, wheel: StoredWheel, blank: Shipment) -> Shipment:
        if blank.recipe.split.gpu_arch:
            return replace(blank, made=[wheel], cut_from=[wheel])
        if limit := blank.recipe.repair.plat:
            true_tags(wheel, limit, ())  # raises if the wheel needs a newer system
        return replace(blank, built=[Built(wheel, sha256_of(wheel.path), "given")], cut_from=[wheel])


def _cut(cutter: Cutter, wheels: Sequence[Wheel], wholes: Sequence[StoredWheel]) -> PlatformCut:
    cuts = cutter.plan(wheels)
    return PlatformCut(wholes, cuts, cutter.assemble(cuts))


def _choose(chooser: LayoutChooser, earlier: EarlierNatives, cut_release: CutRelease) -> LayoutChoice:
    if earlier.wheels:
        # Only this layout can reuse a native wheel, and then even one Python's release shrinks.
        return chooser.choose(["libraries"], cut_release)
    return chooser.whole_for_one_python() or chooser.choose(get_args(Layout), cut_release)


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


@dataclass(frozen=True, kw_only=True)
class SplitBuild:
    """What becomes of one variant's ordinary wheels. All of these are written, in scratch files unless reused."""

    layout: Layout | None
    """None if the wheels stay whole."""
    native: StoredWheel | None
    """None if the wheels stay whole. It may be an earlier release's, or the only wheel if none needs Python's ABI."""
    thins: Sequence[StoredWheel]
    wholes: Sequence[StoredWheel]
    """As they would be released: repaired and tagged. In the order given, as the thin wheels are."""
    findings: Sequence[Finding]
    """Why."""


def cut_built(
    built: Sequence[Wheel], recipe: Recipe, scratch: Path, earlier: EarlierNatives, progress: Progress
) -> SplitBuild:
    """Cut ordinary wheels that were just built, as `split.relocate` says. The first supplies what is shared.

    Raise SplitBuildError if a layout that the recipe names refuses them.
    """
    job = RepairJob(recipe, scratch)
    repairer = BuildRepairer(job)
    released = [repairer.released(wheel) for wheel in built]
    wholes = [stage(wheel, scratch) for wheel in released]

    def cut_release(layout: Layout) -> list[PlatformCut]:
        if layout == "bindings":
            return [_cut(BindingsLayout(job), released, wholes)]
        cutter = LibrariesLayout(repairer, None, partial(earlier.unchanged, progress=progress))
        return [_cut(cutter, [repairer.self_contained(wheel) for wheel in built], wholes)]

    if recipe.split.relocate == "auto":
        choice = _choose(LayoutChooser([wholes], recipe, scratch), earlier, cut_release)
    else:
        choice = LayoutChoice(recipe.split.relocate, cut_release(recipe.split.relocate))
    findings = [judge(finding, recipe.accepted) for finding in choice.findings]
    if not choice.platforms:
        return SplitBuild(layout=None, native=None, thins=(), wholes=wholes, findings=findings)
    cut = choice.platforms[0].wheels
    made = [wheel if isinstance(wheel, StoredWheel) else stage(wheel, scratch) for wheel in cut.made]
    native, *thins = [*cut.kept, *made]
    return SplitBuild(layout=choice.layout, native=native, thins=thins, wholes=wholes, findings=findings)
