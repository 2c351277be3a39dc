"""`--relocate auto`: make the release in each layout, and keep the smallest that passes the static checks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

from orchestrator.base.errors import SplitBuildError
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import LAYOUT_CHOSEN, LEFT_WHOLE
from orchestrator.formats.wheels.manifest import Layout
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.narrowing import fewest_tag_sets, is_wide
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.recipe.model import Recipe
from orchestrator.split.cutting.advice import WORTHWHILE_SHARE
from orchestrator.split.cutting.differences import alike_groups
from orchestrator.split.cutting.groups import Siblings, are_rivals, served_by_first, supplier_first
from orchestrator.split.cutting.relocation import Cut, Cutter, CutWheels
from orchestrator.split.finish.examining import static_errors
from orchestrator.split.finish.shipment import Shipment, written_in

# A small file that differs may rule out one layout, and a large one spoils both.
_TOLERANCES = (0, 0.1)


@dataclass(frozen=True)
class PlatformCut:
    """One platform's wheels, cut in one layout."""

    wholes: Sequence[StoredWheel]
    cuts: Sequence[Cut]
    wheels: CutWheels
    staged: Sequence[StoredWheel] = ()
    """The wheels that were made, in scratch files. Empty until they are `written`."""

    def written(self, scratch: Path) -> "PlatformCut":
        return replace(self, staged=self.staged or [written_in(scratch, wheel) for wheel in self.wheels.made])

    def recording(self, built_from: str | None) -> "PlatformCut":
        """Return it with the hash of the source in each thin wheel, if there is one."""
        if built_from is None:
            return self
        made = [wheel.recording(built_from=built_from) for wheel in self.staged or self.wheels.made]
        return replace(self, wheels=replace(self.wheels, made=made), staged=())

    @property
    def saving(self) -> int:
        return size_of(self.wholes) - self.size

    @cached_property
    def size(self) -> int:
        """The bytes to upload. A native wheel that is kept costs none."""
        # A shared wheel is uploaded again for each group of Pythons that needs other systems.
        copies = len(fewest_tag_sets([wheel.tags for wheel in self.staged if wheel.role == "thin"]))
        return sum(wheel.size * (copies if is_wide(wheel) else 1) for wheel in self.staged)


def size_of(wheels: Iterable[StoredWheel]) -> int:
    return sum(wheel.size for wheel in wheels)


def cut_platform(cutter: Cutter, wheels: Sequence[Wheel], wholes: Sequence[StoredWheel]) -> PlatformCut:
    """Cut `wheels`. `wholes` are what would be released in their place."""
    cuts = cutter.plan(wheels)
    result = cutter.assemble(cuts)
    sizes = (whole.size for whole in wholes)
    made = [wheel.recording(whole_size=next(sizes)) if wheel.role == "thin" else wheel for wheel in result.made]
    return PlatformCut(wholes, cuts, replace(result, made=made))


CutPlatform = Callable[[Layout, Siblings], PlatformCut]
"""Raises SplitBuildError if the layout refuses these wheels."""


@dataclass(frozen=True)
class LayoutChoice:
    layout: Layout | None
    """None if the wheels stay whole."""
    platforms: Sequence[PlatformCut] = ()
    findings: Sequence[Finding] = ()
    refusals: Sequence[SplitBuildError] = ()
    """Those of the layouts that were tried and not chosen."""

    @property
    def all_findings(self) -> list[Finding]:
        """With what the layout says about each platform."""
        return [*self.findings, *(finding for platform in self.platforms for finding in platform.wheels.findings)]


@dataclass
class _Attempt:
    """Some wheels of one platform, in one layout."""

    layout: Layout
    wholes: Siblings
    cut: PlatformCut | None = None
    refusal: SplitBuildError | None = None
    fault: str | None = None
    """Why it will not do."""
    is_checked: bool = False

    @property
    def saving(self) -> int:
        return self.cut.saving if self.cut else 0


@dataclass(frozen=True)
class LayoutChooser:
    """Chooses one layout for all platforms, because markers cannot tell every two apart. Any wheel may stay whole."""

    platforms: Sequence[Siblings]
    """One project's whole wheels, by platform."""
    recipe: Recipe
    scratch: Path
    may_leave_some: bool = True
    """Whether a platform's odd wheels may stay whole, so that the others share."""

    def choose(self, cut: CutPlatform, reusing: bool) -> LayoutChoice:
        """`reusing` says that an earlier native wheel is at hand, which only the layout `libraries` can use."""
        only_libraries = reusing or bool(self.recipe.split.optional)
        groups = [
            group
            for siblings in self.platforms
            for group in self._groups_in(siblings)
            if len(group) > 1 or only_libraries or not self._fit(group)
        ]
        if not groups:
            reason = "\n  Each platform has only one wheel, so there is nothing to share."
            hint = "If the release has wheels for more Pythons, give them all together."
            return LayoutChoice(None, findings=[LEFT_WHOLE.finding(f"{self._title} stays whole.{reason}", hint)])
        layouts: Sequence[Layout] = ["libraries"] if only_libraries else get_args(Layout)
        attempts = {layout: [self._attempt(layout, group, cut) for group in groups] for layout in layouts}
        return self._choice(self._best_that_passes(attempts), attempts)

    def _groups_in(self, siblings: Siblings) -> list[Siblings]:
        """Return the sets of a platform's wheels that are worth trying: all of them, and those that are most alike."""
        if not self.may_leave_some:
            return [siblings]
        groups = [served_by_first(siblings)]
        for tolerance in _TOLERANCES if len(siblings) > 2 else ():
            taken: list[StoredWheel] = []
            for alike in alike_groups(siblings, tolerance):
                # The user's choice of a supplier stands.
                group = served_by_first(alike if siblings[0] in alike else supplier_first(alike))
                if len(group) > 1 and not are_rivals(group, taken):
                    taken += group
                    groups += [] if group in groups else [group]
        return groups

    def _attempt(self, layout: Layout, wholes: Siblings, cut: CutPlatform) -> _Attempt:
        try:
            written = cut(layout, wholes).written(self.scratch)
        except SplitBuildError as refusal:
            return _Attempt(layout, wholes, refusal=refusal, fault=f"is refused: {refusal.message}")
        return _Attempt(layout, wholes, written, fault=self._lack_of_gain(written))

    def _best_that_passes(self, attempts: Mapping[Layout, Sequence[_Attempt]]) -> list[_Attempt]:
        """Only what would be chosen is checked, because that takes long."""
        while True:
            best = max(map(_without_rivals, attempts.values()), key=self._merit)
            for attempt in best:
                if attempt.cut and not attempt.is_checked:
                    attempt.fault, attempt.is_checked = self.failed_check(attempt.cut), True
            if not any(attempt.fault for attempt in best):
                return best

    def _merit(self, attempts: Sequence[_Attempt]) -> tuple[int, bool, int]:
        made_to_fit = sum(not self._fit([wheel]) for attempt in attempts for wheel in attempt.wholes)
        return made_to_fit, bool(attempts), sum(attempt.saving for attempt in attempts)

    @property
    def whole_size(self) -> int:
        return sum(map(size_of, self.platforms))

    def _fit(self, wheels: Iterable[StoredWheel]) -> bool:
        limit = self.recipe.split.size_limit
        return limit is None or all(wheel.size <= limit for wheel in wheels)

    def _lack_of_gain(self, cut: PlatformCut) -> str | None:
        # A native wheel of relocated libraries is divided on its way out.
        if not self._fit(wheel for wheel in cut.staged if not (wheel.role == "native" and is_pinned(wheel))):
            return "has a wheel over --max-size that cannot be divided."
        if self.recipe.split.optional or not self._fit(cut.wholes):
            return None
        comparison = _comparison(size_of(cut.wholes), cut.saving)
        if cut.saving <= 0:
            return f"saves nothing: {comparison}."
        # A reused native wheel has its name already, and one wheel that serves every Python needs none.
        needs_new_name = any(wheel.role for wheel in cut.staged) and not cut.wheels.kept
        if needs_new_name and (cut.saving < worthwhile_saving(cut.wholes) or len(cut.wholes) == 1):
            return f"saves too little to be worth a second name: {comparison}."
        if self.recipe.split.gpu_arch and cut.saving <= _size_of_unpruned_cuda(cut):
            return "leaves CUDA code in the thin wheels, which are not pruned."
        return None

    def failed_check(self, cut: PlatformCut) -> str | None:
        """Describe the first error that the static checks find in wheels that are written."""
        shipment = Shipment(recipe=self.recipe, folder=self.scratch, beside=cut.wheels.kept, cut_from=cut.wholes)
        errors = static_errors(cut.staged, shipment)
        return f"fails the check {errors[0].code}: {errors[0].message}" if errors else None

    def _choice(self, best: Sequence[_Attempt], attempts: Mapping[Layout, Sequence[_Attempt]]) -> LayoutChoice:
        refusals = [attempt.refusal for tried in attempts.values() for attempt in tried if attempt.refusal]
        layout = best[0].layout if best else None
        others = "".join(f"\n  `{name}` {self._verdict(tried)}" for name, tried in attempts.items() if name != layout)
        if layout is None:
            return LayoutChoice(None, (), [LEFT_WHOLE.finding(f"{self._title} stays whole.{others}")], refusals)
        message = f"{self._title} is cut with `{layout}`: {self._result_of(best)}.{others}"
        chosen = LAYOUT_CHOSEN.finding(message, f"To keep this layout in later releases, use `--relocate {layout}`.")
        cuts = [attempt.cut for attempt in best if attempt.cut]
        faults = {wheel: one.fault for one in reversed(attempts[layout]) for wheel in one.wholes if one.fault}
        return LayoutChoice(layout, cuts, [chosen, *staying_whole(self.platforms, cuts, faults)], refusals)

    def _verdict(self, attempts: Sequence[_Attempt]) -> str:
        if sound := _without_rivals(attempts):
            return f"gives {self._result_of(sound)}."
        return (attempts[0].fault or "").replace("\n", "\n  ")

    def _result_of(self, attempts: Sequence[_Attempt]) -> str:
        return _comparison(self.whole_size, sum(attempt.saving for attempt in attempts))

    @property
    def _title(self) -> str:
        return self.platforms[0][0].title


def _without_rivals(attempts: Sequence[_Attempt]) -> list[_Attempt]:
    """Of those that will do, take for each machine the one that saves most."""
    taken: list[_Attempt] = []
    for attempt in sorted(attempts, key=lambda attempt: -attempt.saving):
        if not attempt.fault and not any(are_rivals(attempt.wholes, other.wholes) for other in taken):
            taken.append(attempt)
    return taken


def worthwhile_saving(siblings: Siblings) -> float:
    """The least for which a second name pays. Sharing can save at most all but one wheel."""
    return size_of(siblings[1:]) * WORTHWHILE_SHARE


def _comparison(whole_size: int, saving: int) -> str:
    return f"{whole_size - saving:,} bytes, against {whole_size:,} whole"


def _size_of_unpruned_cuda(platform: PlatformCut) -> int:
    """The most that pruning could take from whole wheels and cannot take from these."""
    return sum(
        cut.source.files[path].packed_size
        for cut in platform.cuts
        for path, binary in cut.source.binaries.items()
        if binary.gpu_sections and cut.relocations[path].side == "thin"
    )


def staying_whole(
    platforms: Sequence[Siblings], cuts: Sequence[PlatformCut], faults: Mapping[StoredWheel, str]
) -> list[Finding]:
    """Say, in a line for each platform, which wheels are in no cut. `faults` has what the layout said of some."""
    cut = {wheel for platform in cuts for wheel in platform.wholes}
    lines = []
    for siblings in platforms:
        left = [wheel for wheel in siblings if wheel not in cut]
        if left and len(left) < len(siblings):
            pythons = " ".join(sorted({tag.abi for wheel in left for tag in wheel.interpreters}))
            lines.append(f"{left[0].platform}, {pythons}: other files, or other systems, than the rest have")
        elif left:
            fault = faults.get(left[0], "has only one wheel to cut").splitlines()[0].rstrip(":.")
            lines.append(f"{left[0].platform}: the layout {fault}")
    return [LEFT_WHOLE.finding("\n  ".join(["These wheels stay whole:", *lines]))] if lines else []
