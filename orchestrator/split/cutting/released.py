"""Cutting one project's released wheels: in which layout, and what to try if that is refused."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from orchestrator.base.errors import InputError, SplitBuildError
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import TRY_SHARED_FROM
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.manifest import Layout
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.recipe.model import Split
from orchestrator.split.cutting.advice import advice_on, could_extract, is_small_gain, recipe_mistakes
from orchestrator.split.cutting.bindings import BindingsLayout
from orchestrator.split.cutting.choosing import LayoutChoice, LayoutChooser, PlatformCut, cut_platform
from orchestrator.split.cutting.differences import AGREE, BuildsDifferError, differences_kept, differing_paths, listed
from orchestrator.split.cutting.groups import (
    Siblings,
    given_native_for,
    layout_of_given,
    possible_suppliers,
    supplied_by,
)
from orchestrator.split.cutting.libraries import LibrariesLayout, find_none
from orchestrator.split.cutting.relocation import Cut, Cutter, NothingToMoveError
from orchestrator.split.cutting.reuse import EarlierNatives
from orchestrator.split.repair.job import RepairJob
from orchestrator.split.repair.pair import ReleaseRepairer

_OTHER_LAYOUT: dict[Layout, Layout] = {"libraries": "bindings", "bindings": "libraries"}


@dataclass(frozen=True)
class SplitPlan:
    """What a dry run shows of one project."""

    wheels: Sequence[StoredWheel]
    cuts: Sequence[Cut]
    """Empty if `auto` leaves the wheels whole."""
    findings: Sequence[Finding]


class _Offer(NamedTuple):
    """Suppliers with which a layout passes the static checks."""

    suppliers: list[StoredWheel]
    size: int

    @property
    def hint(self) -> str:
        flags = " ".join(f"--shared-from {shlex.quote(str(wheel.path))}" for wheel in self.suppliers)
        return f"If one build's files can serve every Python, add `{flags}`. The others' bindings resolve against it."


@dataclass(frozen=True, kw_only=True)
class ProjectCutter:
    platforms: Sequence[Siblings]
    fallbacks: Sequence[Siblings]
    """They have no binaries, and stay whole."""
    job: RepairJob
    progress: Progress
    given: Sequence[StoredWheel]
    earlier: EarlierNatives
    chosen_suppliers: Collection[StoredWheel]
    """The wheels of `--shared-from`. Each is a given native wheel, or the first of its platform's."""
    extracted: Mapping[str, Wheel]

    def plan(self) -> SplitPlan:
        """Say where each file of each wheel would go."""
        cuts: list[Cut] = []
        findings: list[Finding] = []
        if layout := self._settled_layout():
            for siblings in self.platforms:
                planned = self._cutter(layout, siblings).plan(siblings)
                cuts += planned
                findings += [finding for cut in planned for finding in advice_on(cut, len(siblings))]
        else:
            choice = self._smallest()
            cuts = [cut for platform in choice.platforms for cut in platform.cuts]
            findings = choice.all_findings
        findings += [finding for cut in cuts for finding in recipe_mistakes(self.job.recipe.split, cut)]
        return SplitPlan([wheel for siblings in self.platforms for wheel in siblings], cuts, findings)

    def cut(self) -> LayoutChoice:
        """Make the wheels. The result has no entry for a platform that stays whole."""
        layout = self._settled_layout()
        choice = self._cut_in(layout) if layout else self._smallest()
        rules = self.job.recipe.split
        mistakes = [finding for platform in choice.platforms for finding in recipe_mistakes(rules, platform.cuts[0])]
        static = [finding for siblings in self.platforms for finding in could_extract(self._to_cut(siblings))]
        return replace(choice, findings=[*choice.findings, *mistakes, *static[:1]])

    def _settled_layout(self) -> Layout | None:
        """Return None if the sizes are to decide."""
        rules = self.job.recipe.split
        if self.earlier.wheels:
            _check_reusable(rules)
        if rules.relocate != "auto":
            return rules.relocate
        return layout_of_given(self.platforms[0][0], self.given) if self.given else None

    def _cutter(self, layout: Layout, siblings: Siblings, is_on_trial: bool = False) -> Cutter:
        """`is_on_trial` takes the first wheel for the supplier, to see whether it could be."""
        given = given_native_for(siblings, self.given, layout)
        is_supplier_chosen = is_on_trial or (given.wheel if given else siblings[0]) in self.chosen_suppliers
        if layout == "bindings":
            return BindingsLayout(self.job, given, is_supplier_chosen)
        find_earlier = find_none if is_on_trial else partial(self.earlier.unchanged, progress=self.progress)
        return LibrariesLayout(ReleaseRepairer(self.job), given, find_earlier, is_supplier_chosen)

    def _to_cut(self, siblings: Siblings) -> list[Wheel]:
        return [self.extracted.get(wheel.label, wheel) for wheel in siblings]

    def _cut_all(self, layout: Layout) -> list[PlatformCut]:
        return [
            cut_platform(self._cutter(layout, siblings), self._to_cut(siblings), siblings)
            for siblings in self.platforms
        ]

    @property
    def _chooser(self) -> LayoutChooser:
        return LayoutChooser(self.platforms, self.job.recipe, self.job.scratch)

    def _smallest(self) -> LayoutChoice:
        chooser = self._chooser
        choice = chooser.choose(self._cut_all, reusing=bool(self.earlier.wheels))
        differing = {path for error in choice.refusals if isinstance(error, BuildsDifferError) for path in error.paths}
        differing.update(*(differences_kept(platform.cuts[0]) for platform in choice.platforms))
        only_libraries = self.earlier.wheels or self.job.recipe.split.optional
        offer = differing and ((not only_libraries and self._offer("bindings")) or self._offer("libraries"))
        size = choice.size or chooser.whole_size
        if not offer or size - offer.size < chooser.worthwhile_saving:
            return choice
        message = f"with --shared-from the release would have {offer.size:,} bytes, not {size:,}. These differ:"
        return replace(
            choice, findings=[*choice.findings, TRY_SHARED_FROM.finding(message + listed(differing), offer.hint)]
        )

    def _cut_in(self, layout: Layout) -> LayoutChoice:
        try:
            attempts = [self._cut_unless_only_pruned(layout, siblings) for siblings in self.platforms]
        except InputError as refusal:
            refusal.hint = self._way_out(layout, refusal)
            raise
        platforms = [platform for platform in attempts if platform]
        pairs = [platform for platform in platforms if platform.cuts[0].moved]
        advice = [finding for pair in pairs for finding in advice_on(pair.cuts[0], len(pair.cuts))]
        return LayoutChoice(layout, platforms, advice)

    def _cut_unless_only_pruned(self, layout: Layout, siblings: Siblings) -> PlatformCut | None:
        """Return None for wheels that stay whole, and are only to be pruned for a GPU."""
        cutter = self._cutter(layout, siblings)
        cuts = cutter.plan(self._to_cut(siblings))
        is_pruned = bool(self.job.recipe.split.gpu_arch)
        if is_pruned and _is_better_pruned_whole(cuts[0]):
            return None
        try:
            return PlatformCut(siblings, cuts, cutter.assemble(cuts))
        except NothingToMoveError:
            if is_pruned:
                return None
            raise

    def _way_out(self, layout: Layout, refusal: InputError) -> str | None:
        """Return a hint that does not lead to another refusal, which would lead back here."""
        if isinstance(refusal, BuildsDifferError) and not self.given:
            offer = self._offer(layout)
            return f"{offer.hint} Otherwise: {AGREE}" if offer else AGREE
        other = _OTHER_LAYOUT[layout]
        if self.given or f"--relocate {other}" not in (refusal.hint or ""):
            return refusal.hint
        try:
            self._cut_all(other)
        except BuildsDifferError as second:
            if offer := self._offer(other):
                return f"{refusal.hint} With that layout, the builds differ. {offer.hint}"
            return _both_refused(second)
        except SplitBuildError as second:
            return _both_refused(second)
        return refusal.hint

    def _offer(self, layout: Layout) -> _Offer | None:
        """Find by trial the values of `--shared-from` that would make the layout work, if any do."""
        offers = []
        for siblings in self.platforms:
            candidates = possible_suppliers(siblings) if differing_paths(siblings) else []
            trials = (self._trial(layout, siblings, supplier) for supplier in (*candidates, None))
            offer = next(filter(None, trials), None)
            if offer is None:
                return None
            offers.append(offer)
        suppliers = [wheel for offer in offers for wheel in offer.suppliers]
        return _Offer(suppliers, sum(offer.size for offer in offers)) if suppliers else None

    def _trial(self, layout: Layout, siblings: Siblings, supplier: StoredWheel | None) -> _Offer | None:
        """With no `supplier`, try the wheels as the user gave them."""
        siblings = supplied_by(supplier or siblings[0], siblings)
        cutter = self._cutter(layout, siblings, is_on_trial=supplier is not None)
        with suppress(SplitBuildError):
            written = cut_platform(cutter, self._to_cut(siblings), siblings).written(self.job.scratch)
            if not self._chooser.failed_check([written]):
                return _Offer([supplier] if supplier else [], written.size)
        return None


def _both_refused(second: SplitBuildError) -> str:
    whole = "Ship the wheels whole, or give them to `split-build release` with other platforms' pairs."
    return f"{whole} The other layout is refused too: {second.message}"


def _check_reusable(rules: Split) -> None:
    if rules.relocate == "bindings":
        message = "--reuse-native does not apply when the bindings are relocated: the native wheel is the release."
        raise InputError(message, "Leave it out, or use `--relocate libraries`.")
    if rules.gpu_arch:
        raise InputError("--reuse-native does not apply to wheels that are pruned for a GPU.", "Leave one of them out.")


def _is_better_pruned_whole(cut: Cut) -> bool:
    """Whether all the CUDA code would stay in the thin wheel, which is never pruned, and for little gain."""
    cuda = [path for path, binary in cut.source.binaries.items() if binary.gpu_sections]
    if not cuda or any(cut.relocations[path].side == "native" for path in cuda):
        return False
    is_unshared = any(item.path in cuda for item in cut.unshared_binaries)
    return is_unshared or is_small_gain(cut)
