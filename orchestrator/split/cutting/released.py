"""Cutting one project's released wheels: in which layout, and what to try if that is refused."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from orchestrator.base.errors import InputError, SplitBuildError
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import LEFT_WHOLE, TRY_SHARED_FROM
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.manifest import Layout
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.recipe.model import Split
from orchestrator.split.cutting.advice import (
    advice_on,
    could_extract,
    is_small_gain,
    mostly_debug_information,
    recipe_mistakes,
)
from orchestrator.split.cutting.bindings import BindingsLayout
from orchestrator.split.cutting.choosing import (
    LayoutChoice,
    LayoutChooser,
    PlatformCut,
    cut_platform,
    size_of,
    staying_whole,
    worthwhile_saving,
)
from orchestrator.split.cutting.differences import AGREE, BuildsDifferError, differences_kept, differing_paths, listed
from orchestrator.split.cutting.groups import (
    Siblings,
    are_rivals,
    given_native_for,
    is_for,
    layout_of_given,
    possible_suppliers,
    served_by_first,
    supplied_by,
)
from orchestrator.split.cutting.libraries import LibrariesLayout, find_none
from orchestrator.split.cutting.merging import merge_release
from orchestrator.split.cutting.relocation import LEAVE_IT_WHOLE, Cut, Cutter, NothingToMoveError
from orchestrator.split.cutting.reuse import EarlierNatives
from orchestrator.split.repair.job import RepairJob
from orchestrator.split.repair.pair import ReleaseRepairer

_OTHER_LAYOUT: dict[Layout, Layout] = {"libraries": "bindings", "bindings": "libraries"}


@dataclass(frozen=True)
class Option:
    """One way to release a project's wheels. These fields are those of `--json`."""

    way: str
    upload: int | None = None
    download: int | None = None
    """What the user of the largest wheel gets in its place."""
    names: Sequence[str] = ()
    refusal: str | None = None

    @classmethod
    def of(cls, way: str, choice: LayoutChoice, wheels: Siblings) -> "Option":
        largest = max(wheels, key=lambda wheel: wheel.size)
        made = next((cut.staged for cut in choice.platforms if largest in cut.wholes), [largest])
        download = size_of(
            wheel for wheel in made if wheel.role != "thin" or wheel.interpreters == largest.interpreters
        )
        names = {largest.key, *(wheel.key for cut in choice.platforms for wheel in cut.staged)}
        return cls(way, size_of(wheels) - sum(cut.saving for cut in choice.platforms), download, sorted(names))


@dataclass(frozen=True)
class SplitPlan:
    """What a dry run shows of one project."""

    wheels: Sequence[StoredWheel]
    cuts: Sequence[Cut]
    """Empty if `auto` leaves the wheels whole."""
    findings: Sequence[Finding]
    options: Sequence[Option]
    """Empty unless `auto` chooses."""


@dataclass(frozen=True, kw_only=True)
class ProjectCutter:
    platforms: Sequence[Siblings]
    passing: Sequence[StoredWheel]
    """These stay whole, whatever the layout."""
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
        options: list[Option] = []
        if self.platforms and (layout := self._settled_layout()):
            for siblings in self._served:
                planned = self._cutter(layout, siblings).plan(siblings)
                cuts += planned
                findings += [finding for cut in planned for finding in advice_on(cut, len(siblings))]
        else:
            choice = self._smallest() if self.platforms else self._nothing_to_cut()
            cuts = [cut for platform in choice.platforms for cut in platform.cuts]
            findings, options = choice.all_findings, self._options(choice)
        findings += [finding for cut in cuts for finding in recipe_mistakes(self.job.recipe.split, cut)]
        return SplitPlan([wheel for siblings in self.platforms for wheel in siblings], cuts, findings, options)

    def cut(self) -> LayoutChoice:
        """Make the wheels. The result has no entry for a platform that stays whole."""
        if not self.platforms:
            return self._nothing_to_cut()
        if self.job.recipe.split.merge:
            choice = self._merged()
            return replace(choice, findings=[*choice.findings, *self._debug_advice()])
        layout = self._settled_layout()
        choice = self._cut_in(layout) if layout else self._smallest()
        rules = self.job.recipe.split
        mistakes = [finding for platform in choice.platforms for finding in recipe_mistakes(rules, platform.cuts[0])]
        static = [finding for siblings in self.platforms for finding in could_extract(self._to_cut(siblings))]
        return replace(choice, findings=[*choice.findings, *mistakes, *static[:1], *self._debug_advice()])

    def _debug_advice(self) -> list[Finding]:
        rules = self.job.recipe.split
        return [finding for siblings in self.platforms for finding in mostly_debug_information(siblings, rules)][:1]

    def _merged(self) -> LayoutChoice:
        return merge_release(self.platforms, self._to_cut, self.chosen_suppliers, self.job.scratch)

    def _options(self, split: LayoutChoice) -> list[Option]:
        """Compare the ways to release these wheels."""
        wheels = [*chain(*self.platforms), *self.passing]
        options = [Option.of("whole", LayoutChoice(None), wheels)]
        options += [Option.of(f"split ({split.layout})", split, wheels)] if split.platforms else []
        try:
            merged = [cut.written(self.job.scratch) for cut in self._merged().platforms]
        except SplitBuildError as refusal:
            return [*options, Option("merged", refusal=refusal.message)]
        return options + ([Option.of("merged", LayoutChoice(None, merged), wheels)] if merged else [])

    def _nothing_to_cut(self) -> LayoutChoice:
        message = f"{self.passing[0].title} has no wheel for Linux, Windows or macOS."
        if self.job.recipe.split.relocate != "auto":
            raise NothingToMoveError(message, LEAVE_IT_WHOLE)
        return LayoutChoice(None, findings=[LEFT_WHOLE.finding(message)])

    @property
    def _served(self) -> list[Siblings]:
        return list(map(served_by_first, self.platforms))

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

    def _cut_platform(self, layout: Layout, siblings: Siblings, is_on_trial: bool = False) -> PlatformCut:
        return cut_platform(self._cutter(layout, siblings, is_on_trial), self._to_cut(siblings), siblings)

    @property
    def _chooser(self) -> LayoutChooser:
        return LayoutChooser(self.platforms, self.job.recipe, self.job.scratch)

    def _smallest(self) -> LayoutChoice:
        choice = self._chooser.choose(self._cut_platform, reusing=bool(self.earlier.wheels))
        return replace(choice, findings=[*choice.findings, *self._gain_by_a_supplier(choice)])

    def _gain_by_a_supplier(self, choice: LayoutChoice) -> list[Finding]:
        differing = {path for error in choice.refusals if isinstance(error, BuildsDifferError) for path in error.paths}
        differing.update(*(differences_kept(platform.cuts[0]) for platform in choice.platforms))
        only_libraries = self.earlier.wheels or self.job.recipe.split.optional
        layouts: list[Layout] = ["libraries"] if only_libraries else ["bindings", "libraries"]

        def gain(offer: PlatformCut) -> int:
            return offer.saving - sum(cut.saving for cut in choice.platforms if are_rivals(cut.wholes, offer.wholes))

        for layout in layouts if differing else ():
            offers = [one for one in self._offers(layout) if one and gain(one) >= worthwhile_saving(one.wholes)]
            if offers:
                size = self._chooser.whole_size - sum(cut.saving for cut in choice.platforms)
                smaller = size - sum(map(gain, offers))
                message = f"with --shared-from the release would have {smaller:,} bytes, not {size:,}. These differ:"
                return [TRY_SHARED_FROM.finding(message + listed(differing), _hint_for(offers))]
        return []

    def _cut_in(self, layout: Layout) -> LayoutChoice:
        try:
            platforms, faults = self._cut_where_something_moves(layout)
        except InputError as refusal:
            refusal.hint = self._way_out(layout, refusal)
            raise
        pairs = [platform for platform in platforms if platform.cuts[0].moved]
        advice = [finding for pair in pairs for finding in advice_on(pair.cuts[0], len(pair.cuts))]
        whole = [] if self.job.recipe.split.gpu_arch else staying_whole(self.platforms, platforms, faults)
        return LayoutChoice(layout, platforms, [*advice, *whole])

    def _cut_where_something_moves(self, layout: Layout) -> tuple[list[PlatformCut], dict[StoredWheel, str]]:
        """Return the cuts, and why the other wheels stay whole. Those may still be pruned for a GPU."""
        is_pruned = bool(self.job.recipe.split.gpu_arch)
        platforms = []
        refusals: dict[StoredWheel, NothingToMoveError] = {}
        for siblings in self._served:
            if is_pruned and _is_better_pruned_whole(self._cutter(layout, siblings).plan(self._to_cut(siblings))[0]):
                continue
            try:
                platforms.append(self._cut_platform(layout, siblings))
            except NothingToMoveError as refusal:
                refusals[siblings[0]] = refusal
        if not platforms and not is_pruned:
            raise next(iter(refusals.values()))
        return platforms, dict.fromkeys(refusals, "finds nothing to move")

    def _way_out(self, layout: Layout, refusal: InputError) -> str | None:
        """Return a hint that does not lead to another refusal, which would lead back here."""
        if isinstance(refusal, BuildsDifferError) and not self.given:
            offer = self._offer(layout)
            return f"{offer} Otherwise: {AGREE}" if offer else AGREE
        other = _OTHER_LAYOUT[layout]
        if self.given or f"--relocate {other}" not in (refusal.hint or ""):
            return refusal.hint
        try:
            self._cut_where_something_moves(other)
        except BuildsDifferError as second:
            if offer := self._offer(other):
                return f"{refusal.hint} With that layout, the builds differ. {offer}"
            return _both_refused(second)
        except SplitBuildError as second:
            return _both_refused(second)
        return refusal.hint

    def _offer(self, layout: Layout) -> str | None:
        """Return the hint to the values of `--shared-from` that would make the layout work, if any do."""
        offers = self._offers(layout)
        return _hint_for(list(filter(None, offers))) if offers and all(offers) else None

    def _offers(self, layout: Layout) -> list[PlatformCut | None]:
        """For each platform whose builds differ, find by trial a supplier with which the static checks pass."""
        return [
            next(
                filter(None, (self._trial(layout, supplied_by(one, siblings)) for one in possible_suppliers(siblings))),
                None,
            )
            for siblings in self._served
            if differing_paths(siblings)
        ]

    def _trial(self, layout: Layout, siblings: Siblings) -> PlatformCut | None:
        with suppress(SplitBuildError):
            written = self._cut_platform(layout, siblings, is_on_trial=True).written(self.job.scratch)
            return None if self._chooser.failed_check(written) else written
        return None


def _both_refused(second: SplitBuildError) -> str:
    whole = "Ship the wheels whole, or give them to `split-build release` with other platforms' pairs."
    return f"{whole} The other layout is refused too: {second.message}"


def _hint_for(offers: Sequence[PlatformCut]) -> str:
    suppliers = [offer.wholes[0] for offer in offers]
    pythons = {min(wheel.interpreters).abi for wheel in suppliers}
    is_one_python = len(suppliers) > 1 and len(pythons) == 1 and is_for(min(pythons), suppliers[0])
    names = pythons if is_one_python else [shlex.quote(str(wheel.path)) for wheel in suppliers]
    flags = " ".join(f"--shared-from {name}" for name in names)
    return f"If one build's files can serve every Python, add `{flags}`. The others' bindings resolve against it."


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
