"""`split`: finished wheels in, one native wheel and a thin wheel for each out."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

from orchestrator.audit.check.judging import judge
from orchestrator.audit.check.together import partly_split_findings
from orchestrator.base.errors import InputError
from orchestrator.base.files import sha256_of
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import KEPT_APART
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.manifest import Layout
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.sets import superseded
from orchestrator.formats.wheels.write import stage
from orchestrator.recipe.model import Recipe
from orchestrator.split.cutting.advice import mostly_debug_information
from orchestrator.split.cutting.bindings import BindingsLayout
from orchestrator.split.cutting.choosing import LayoutChoice, LayoutChooser, PlatformCut, cut_platform, size_of
from orchestrator.split.cutting.differences import BuildsDifferError
from orchestrator.split.cutting.groups import (
    Siblings,
    by_platform,
    check_has_supplier,
    chosen_supplier,
    is_for,
    names_of_suppliers,
    passes_through,
    read_unsplit,
    supplied_by,
)
from orchestrator.split.cutting.libraries import LibrariesLayout
from orchestrator.split.cutting.merging import merge_release
from orchestrator.split.cutting.released import ProjectCutter, SplitPlan
from orchestrator.split.cutting.relocation import NothingToMoveError
from orchestrator.split.cutting.reuse import EarlierNatives
from orchestrator.split.finish.delivery import deliver
from orchestrator.split.finish.proof import prove
from orchestrator.split.finish.shipment import Built, Outcome, Shipment
from orchestrator.split.finish.standard import Standard
from orchestrator.split.repair.job import RepairJob
from orchestrator.split.repair.pair import BuildRepairer
from orchestrator.split.repair.tags import true_tags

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
    shared_from: Sequence[Path] = ()
    """Those of the wheels, one for each platform at most, that are to supply what all Pythons share."""
    extracted: Mapping[str, Wheel] = field(default_factory=dict)
    """By the wheels' names, the same wheels with the libraries taken out of their modules."""
    built_from: str | None = None
    """If we built the wheels, a hash of their source."""

    def plan(self, paths: Sequence[Path]) -> list[SplitPlan]:
        """Say where each file of each project's wheels would go. Deliver nothing."""
        return [project.plan() for project in self._read(paths)]

    def split(self, paths: Sequence[Path], out: Path, standard: Standard) -> Outcome:
        """Split the wheels into `out`. Unless all of them pass, raise an error and write nothing."""
        passed = []
        advice: list[Finding] = []
        for project in self._read(paths):
            with self.progress.step("merge" if project.job.recipe.split.merge else "split"):
                choice = project.cut()
            advice += choice.all_findings
            blank = Shipment(recipe=project.job.recipe, folder=out, inputs=paths)
            for shipment in _shipments(project, choice, blank, self.built_from):
                passed.append(prove(shipment, standard, self.scratch, self.progress))
        outcome = deliver(passed)
        delivered = [wheel.path for wheel in outcome.wheels]
        is_mixed = len({wheel.role is None for wheel in outcome.wheels}) > 1
        advice += partly_split_findings(delivered, [out, *(path.parent for path in paths)], paths, is_mixed)
        accepted = [rule for item in passed for rule in item.shipment.recipe.accepted]
        outcome.bytes_saved += sum(
            size_of(item.shipment.cut_from) - size_of(item.written[0].wheels)
            for item in passed
            if len(item.shipment.cut_from) > 1 and item.written[0].wheels[0].role is None
        )
        outcome.add(Outcome(findings=[judge(finding, accepted) for finding in advice]))
        return outcome

    def _read(self, paths: Sequence[Path]) -> list[ProjectCutter]:
        given = [wheel.path for wheel in self.given]
        supplier_names = names_of_suppliers(self.shared_from, [*paths, *given])
        if given and not supplier_names <= {wheel.label for wheel in self.given}:
            message = "With --native-wheel, that wheel holds what is shared already."
            raise InputError(message, f"Give --shared-from {self.given[0].label}, or leave it out.")
        with self.progress.step("read"):
            wheels = read_unsplit(paths, self.scratch)
        outdated = superseded(wheels)
        projects: dict[str, list[StoredWheel]] = {}
        for wheel in wheels:
            if wheel in outdated:
                self.progress.warn(f"{wheel.label} is left out: installers take the one with a higher build tag.")
            else:
                projects.setdefault(wheel.key, []).append(wheel)
        self.earlier.check_projects(projects)
        return [self._cutter_of(release, supplier_names) for release in projects.values()]

    def _cutter_of(self, release: Sequence[StoredWheel], supplier_names: Collection[str]) -> ProjectCutter:
        recipe = self.recipe_for(release[0].name)
        passing = [wheel for wheel in release if passes_through(wheel, release)]
        platforms = by_platform(wheel for wheel in release if wheel not in passing)
        python = recipe.split.shared_from
        if self.given:
            suppliers = [wheel for wheel in self.given if python or wheel.label in supplier_names]
        else:
            check_has_supplier(python, release)
            chosen = [chosen_supplier(siblings, supplier_names, python) for siblings in platforms]
            platforms = [
                supplied_by(one or siblings[0], siblings) for one, siblings in zip(chosen, platforms, strict=True)
            ]
            suppliers = list(filter(None, chosen))
        return ProjectCutter(
            platforms=platforms,
            passing=passing,
            job=RepairJob(recipe, self.scratch),
            progress=self.progress,
            given=self.given,
            earlier=self.earlier,
            chosen_suppliers=suppliers,
            extracted=self.extracted,
        )


def _shipments(
    project: ProjectCutter, choice: LayoutChoice, blank: Shipment, built_from: str | None
) -> Iterator[Shipment]:
    for cut in (cut.recording(built_from) for cut in choice.platforms):
        # What was written to be measured need not be written again.
        yield replace(blank, made=cut.staged or cut.wheels.made, beside=cut.wheels.kept, cut_from=cut.wholes)
    replaced = {wheel for cut in choice.platforms for wheel in cut.wholes}
    for wheel in chain(*project.platforms, project.passing):
        if wheel not in replaced:
            yield _whole_shipment(wheel, blank)


def _whole_shipment(wheel: StoredWheel, blank: Shipment) -> Shipment:
    if blank.recipe.split.gpu_arch and not wheel.is_foreign:
        return replace(blank, made=[wheel], cut_from=[wheel])
    if limit := blank.recipe.repair.plat:
        true_tags(wheel, limit, ())  # raises if the wheel needs a newer system
    return replace(blank, built=[Built(wheel, sha256_of(wheel.path), "given")], cut_from=[wheel])


@dataclass(frozen=True, kw_only=True)
class SplitBuild:
    """What becomes of one variant's ordinary wheels. All of these are written, in scratch files unless reused."""

    layout: Layout | None
    """None if the wheels stay whole."""
    native: StoredWheel | None
    """None if the wheels stay whole. It may be an earlier release's, or the only wheel if none needs Python's ABI."""
    thins: Sequence[StoredWheel]
    wholes: Sequence[StoredWheel]
    """As they would be released: repaired, tagged, and perhaps merged. In the order given, as the thin wheels are."""
    saved_by_merging: int = 0
    findings: Sequence[Finding]
    """Why."""


def cut_built(
    built: Sequence[Wheel],
    recipe: Recipe,
    scratch: Path,
    earlier: EarlierNatives,
    progress: Progress,
    built_from: str,
    extracted: Sequence[Wheel] = (),
) -> SplitBuild:
    """Cut ordinary wheels that were just built, as `split.relocate` says.

    `extracted` are the same wheels with the libraries taken out of their modules. Those are then cut in their place.
    Raise SplitBuildError if a layout that the recipe names refuses them.
    """
    job = RepairJob(recipe, scratch)
    repairer, python = BuildRepairer(job), recipe.split.shared_from
    check_has_supplier(python, built)
    given_order = built
    built = sorted(built, key=lambda wheel: not is_for(python, wheel))
    released = [repairer.released(wheel) for wheel in built]
    wholes = [stage(wheel, scratch) for wheel in released]

    inputs = sorted(extracted, key=lambda wheel: not is_for(python, wheel)) or built

    def cut_in(layout: Layout, wholes: Siblings) -> PlatformCut:
        if layout == "bindings":
            return cut_platform(BindingsLayout(job, None, bool(python)), released_of(wholes), wholes)
        cutter = LibrariesLayout(repairer, None, partial(earlier.unchanged, progress=progress), bool(python))
        return cut_platform(cutter, [repairer.self_contained(wheel) for wheel in inputs], wholes)

    def released_of(group: Siblings) -> list[Wheel]:
        indexes = [wholes.index(whole) for whole in group]
        return [repairer.released(inputs[index]) if extracted else released[index] for index in indexes]

    def as_given(wheels: Sequence[StoredWheel]) -> list[StoredWheel]:
        return [wheels[built.index(wheel)] for wheel in given_order] if wheels else []

    if recipe.split.merge:
        choice = merge_release([wholes], released_of, wholes[:1] if python else (), scratch)
    elif recipe.split.relocate == "auto":
        choice = LayoutChooser([wholes], recipe, scratch, may_leave_some=False).choose(
            cut_in, reusing=bool(earlier.wheels)
        )
    else:
        try:
            choice = LayoutChoice(recipe.split.relocate, [cut_in(recipe.split.relocate, wholes)])
        except NothingToMoveError as error:
            if recipe.split.extract is not None:
                raise
            raise InputError(
                error.message, f"If it links its library statically, add --extract. {error.hint}"
            ) from error
    advice = [*_way_to_share(choice), *mostly_debug_information(wholes, recipe.split)]
    findings = [judge(finding, recipe.accepted) for finding in (*choice.all_findings, *advice)]
    if choice.layout is None:
        merged = {
            whole: cut.staged[0] for cut in (one.written(scratch) for one in choice.platforms) for whole in cut.wholes
        }
        serving = as_given([merged.get(whole, whole) for whole in wholes])
        saved = size_of(merged) - size_of(set(merged.values()))
        return SplitBuild(layout=None, native=None, thins=(), wholes=serving, findings=findings, saved_by_merging=saved)
    cut = choice.platforms[0].recording(built_from).written(scratch)
    native, *thins = [*cut.wheels.kept, *cut.staged]
    return SplitBuild(
        layout=choice.layout, native=native, thins=as_given(thins), wholes=as_given(wholes), findings=findings
    )


def _way_to_share(choice: LayoutChoice) -> list[Finding]:
    refusals = [refusal for refusal in choice.refusals if isinstance(refusal, BuildsDifferError)]
    return [KEPT_APART.finding(refusals[0].message, refusals[0].hint)] if refusals and not choice.platforms else []
