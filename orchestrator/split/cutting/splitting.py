"""`split`: finished wheels in, one native wheel and a thin wheel for each out."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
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
from orchestrator.formats.wheels.write import stage
from orchestrator.recipe.model import Recipe
from orchestrator.split.cutting.bindings import BindingsLayout
from orchestrator.split.cutting.choosing import LayoutChoice, LayoutChooser, PlatformCut, cut_platform
from orchestrator.split.cutting.differences import BuildsDifferError
from orchestrator.split.cutting.groups import (
    Siblings,
    check_has_supplier,
    chosen_supplier,
    is_fallback,
    is_for,
    names_of_suppliers,
    read_siblings,
    supplied_by,
)
from orchestrator.split.cutting.libraries import LibrariesLayout
from orchestrator.split.cutting.released import ProjectCutter, SplitPlan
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

    def plan(self, paths: Sequence[Path]) -> list[SplitPlan]:
        """Say where each file of each project's wheels would go. Deliver nothing."""
        return [project.plan() for project in self._read(paths)]

    def split(self, paths: Sequence[Path], out: Path, standard: Standard) -> Outcome:
        """Split the wheels into `out`. Unless all of them pass, raise an error and write nothing."""
        passed = []
        advice: list[Finding] = []
        for project in self._read(paths):
            with self.progress.step("split"):
                choice = project.cut()
            advice += choice.all_findings
            blank = Shipment(recipe=project.job.recipe, folder=out, inputs=paths)
            for shipment in _shipments([*project.platforms, *project.fallbacks], choice, blank):
                passed.append(prove(shipment, standard, self.scratch, self.progress))
        outcome = deliver(passed)
        delivered = [wheel.path for wheel in outcome.wheels]
        advice += partly_split_findings(delivered, [out, *(path.parent for path in paths)], replaced=paths)
        accepted = [rule for item in passed for rule in item.shipment.recipe.accepted]
        outcome.add(Outcome(findings=[judge(finding, accepted) for finding in advice]))
        return outcome

    def _read(self, paths: Sequence[Path]) -> list[ProjectCutter]:
        given = [wheel.path for wheel in self.given]
        supplier_names = names_of_suppliers(self.shared_from, [*paths, *given])
        if given and not supplier_names <= {wheel.label for wheel in self.given}:
            message = "With --native-wheel, that wheel holds what is shared already."
            raise InputError(message, f"Give --shared-from {self.given[0].label}, or leave it out.")
        with self.progress.step("read"):
            groups = read_siblings(paths, self.scratch)
        projects: dict[str, list[Siblings]] = {}
        for siblings in groups:
            projects.setdefault(siblings[0].key, []).append(siblings)
        self.earlier.check_projects(projects)
        return [self._cutter_of(platforms, supplier_names) for platforms in projects.values()]

    def _cutter_of(self, platforms: Sequence[Siblings], supplier_names: Collection[str]) -> ProjectCutter:
        recipe = self.recipe_for(platforms[0][0].name)
        python = recipe.split.shared_from
        if self.given:
            suppliers = [wheel for wheel in self.given if python or wheel.label in supplier_names]
        else:
            check_has_supplier(python, (wheel for siblings in platforms for wheel in siblings))
            chosen = [chosen_supplier(siblings, supplier_names, python) for siblings in platforms]
            platforms = [
                supplied_by(one or siblings[0], siblings) for one, siblings in zip(chosen, platforms, strict=True)
            ]
            suppliers = list(filter(None, chosen))
        return ProjectCutter(
            platforms=[siblings for siblings in platforms if not is_fallback(siblings, platforms)],
            fallbacks=[siblings for siblings in platforms if is_fallback(siblings, platforms)],
            job=RepairJob(recipe, self.scratch),
            progress=self.progress,
            given=self.given,
            earlier=self.earlier,
            chosen_suppliers=suppliers,
            extracted=self.extracted,
        )


def _shipments(platforms: Sequence[Siblings], choice: LayoutChoice, blank: Shipment) -> Iterator[Shipment]:
    cut = {platform.wholes[0]: platform.wheels for platform in choice.platforms}
    for siblings in platforms:
        if wheels := cut.get(siblings[0]):
            yield replace(blank, made=wheels.made, beside=wheels.kept, cut_from=siblings)
        else:
            yield from (_whole_shipment(wheel, blank) for wheel in siblings)


def _whole_shipment(wheel: StoredWheel, blank: Shipment) -> Shipment:
    if blank.recipe.split.gpu_arch:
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
    """As they would be released: repaired and tagged. In the order given, as the thin wheels are."""
    findings: Sequence[Finding]
    """Why."""


def cut_built(
    built: Sequence[Wheel],
    recipe: Recipe,
    scratch: Path,
    earlier: EarlierNatives,
    progress: Progress,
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

    def cut_release(layout: Layout) -> list[PlatformCut]:
        if layout == "bindings":
            loadable = list(map(repairer.released, inputs)) if extracted else released
            return [cut_platform(BindingsLayout(job, None, bool(python)), loadable, wholes)]
        cutter = LibrariesLayout(repairer, None, partial(earlier.unchanged, progress=progress), bool(python))
        return [cut_platform(cutter, [repairer.self_contained(wheel) for wheel in inputs], wholes)]

    def as_given(wheels: Sequence[StoredWheel]) -> list[StoredWheel]:
        return [wheels[built.index(wheel)] for wheel in given_order] if wheels else []

    if recipe.split.relocate == "auto":
        choice = LayoutChooser([wholes], recipe, scratch).choose(cut_release, reusing=bool(earlier.wheels))
    else:
        choice = LayoutChoice(recipe.split.relocate, cut_release(recipe.split.relocate))
    findings = [judge(finding, recipe.accepted) for finding in (*choice.all_findings, *_way_to_share(choice))]
    if not choice.platforms:
        return SplitBuild(layout=None, native=None, thins=(), wholes=as_given(wholes), findings=findings)
    cut = choice.platforms[0].written(scratch)
    native, *thins = [*cut.wheels.kept, *cut.staged]
    return SplitBuild(
        layout=choice.layout, native=native, thins=as_given(thins), wholes=as_given(wholes), findings=findings
    )


def _way_to_share(choice: LayoutChoice) -> list[Finding]:
    refusals = [refusal for refusal in choice.refusals if isinstance(refusal, BuildsDifferError)]
    return [KEPT_APART.finding(refusals[0].message, refusals[0].hint)] if refusals and not choice.platforms else []
