"""`--relocate auto`: make the release in each layout, and keep the smallest that passes the static checks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from orchestrator.base.errors import SplitBuildError
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import LAYOUT_CHOSEN, LEFT_WHOLE
from orchestrator.formats.wheels.manifest import Layout
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.narrowing import fewest_tag_sets, is_wide
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.formats.wheels.write import stage
from orchestrator.recipe.model import Recipe
from orchestrator.split.cutting.advice import WORTHWHILE_SHARE
from orchestrator.split.cutting.relocation import Cut, Cutter, CutWheels
from orchestrator.split.finish.examining import static_errors
from orchestrator.split.finish.shipment import Shipment


@dataclass(frozen=True)
class PlatformCut:
    """One platform's wheels, cut in one layout."""

    wholes: Sequence[StoredWheel]
    cuts: Sequence[Cut]
    wheels: CutWheels
    staged: Sequence[StoredWheel] = ()
    """The wheels that were made, in scratch files. Empty until they are `written`."""

    def written(self, scratch: Path) -> "PlatformCut":
        return replace(self, staged=self.staged or [stage(wheel, scratch) for wheel in self.wheels.made])

    @property
    def size(self) -> int:
        """The bytes to upload. A native wheel that is kept costs none."""
        # A shared wheel is uploaded again for each group of Pythons that needs other systems.
        copies = len(fewest_tag_sets([wheel.tags for wheel in self.staged if wheel.role == "thin"]))
        return sum(wheel.size * (copies if is_wide(wheel) else 1) for wheel in self.staged)


def cut_platform(cutter: Cutter, wheels: Sequence[Wheel], wholes: Sequence[StoredWheel]) -> PlatformCut:
    """Cut `wheels`. `wholes` are what would be released in their place."""
    cuts = cutter.plan(wheels)
    return PlatformCut(wholes, cuts, cutter.assemble(cuts))


CutRelease = Callable[[Layout], Sequence[PlatformCut]]
"""Cuts every platform's wheels in a layout. Raises SplitBuildError if the layout refuses one."""


@dataclass(frozen=True)
class LayoutChoice:
    layout: Layout | None
    """None if the wheels stay whole."""
    platforms: Sequence[PlatformCut] = ()
    findings: Sequence[Finding] = ()
    refusals: Sequence[SplitBuildError] = ()
    """Those of the layouts that were tried and not chosen."""

    @property
    def size(self) -> int:
        return sum(platform.size for platform in self.platforms)

    @property
    def all_findings(self) -> list[Finding]:
        """With what the layout says about each platform."""
        return [*self.findings, *(finding for platform in self.platforms for finding in platform.wheels.findings)]


@dataclass(frozen=True)
class LayoutChooser:
    """Chooses one layout for all platforms, because a project's wheels must agree on what they require."""

    platforms: Sequence[Sequence[StoredWheel]]
    """One project's whole wheels, by platform."""
    recipe: Recipe
    scratch: Path

    def choose(self, cut_release: CutRelease, reusing: bool) -> LayoutChoice:
        """`reusing` says that an earlier native wheel is at hand, which only the layout `libraries` can use."""
        if reusing or self.recipe.split.optional:
            return self._smallest_of(["libraries"], cut_release)
        if not self._repeated_size and self._fits_whole:
            reason = "\n  Each platform has only one wheel, so there is nothing to share."
            return self._left_whole(reason, "If the release has wheels for more Pythons, give them all together.")
        return self._smallest_of(get_args(Layout), cut_release)

    def _smallest_of(self, layouts: Sequence[Layout], cut_release: CutRelease) -> LayoutChoice:
        candidates = []
        refusals: dict[Layout, SplitBuildError] = {}
        for layout in layouts:
            try:
                candidates.append(LayoutChoice(layout, [cut.written(self.scratch) for cut in cut_release(layout)]))
            except SplitBuildError as refusal:
                refusals[layout] = refusal
        reasons: dict[Layout | None, str] = {key: f"is refused: {error.message}" for key, error in refusals.items()}
        reasons |= {candidate.layout: f"gives {self._comparison(candidate)}." for candidate in candidates}
        for candidate in sorted(candidates, key=lambda candidate: candidate.size):
            fault = self._lack_of_gain(candidate) or self.failed_check(candidate.platforms)
            if not fault:
                return replace(candidate, findings=[self._chosen(candidate, reasons)], refusals=[*refusals.values()])
            reasons[candidate.layout] = fault
        return replace(self._left_whole(_lines(reasons)), refusals=[*refusals.values()])

    @property
    def whole_size(self) -> int:
        return sum(wheel.size for wheels in self.platforms for wheel in wheels)

    @property
    def _repeated_size(self) -> int:
        """The most that sharing can save: all but one wheel of each platform."""
        return sum(wheel.size for wheels in self.platforms for wheel in wheels[1:])

    @property
    def worthwhile_saving(self) -> float:
        """The least for which a second name pays."""
        return self._repeated_size * WORTHWHILE_SHARE

    def _fits(self, wheels: Iterable[StoredWheel]) -> bool:
        limit = self.recipe.split.size_limit
        return limit is None or all(wheel.size <= limit for wheel in wheels)

    @property
    def _fits_whole(self) -> bool:
        return self._fits(wheel for wheels in self.platforms for wheel in wheels)

    def _comparison(self, candidate: LayoutChoice) -> str:
        return f"{candidate.size:,} bytes, against {self.whole_size:,} whole"

    def _lack_of_gain(self, candidate: LayoutChoice) -> str | None:
        written = [wheel for platform in candidate.platforms for wheel in platform.staged]
        # A native wheel of relocated libraries is divided on its way out.
        if not self._fits(wheel for wheel in written if not (wheel.role == "native" and is_pinned(wheel))):
            return "has a wheel over --max-size that cannot be divided."
        if self.recipe.split.optional or not self._fits_whole:
            return None
        saved = self.whole_size - candidate.size
        if saved <= 0:
            return f"saves nothing: {self._comparison(candidate)}."
        if _needs_new_name(candidate) and (saved < self.worthwhile_saving or not self._repeated_size):
            return f"saves too little to be worth a second name: {self._comparison(candidate)}."
        if self.recipe.split.gpu_arch and saved <= _size_of_unpruned_cuda(candidate):
            return "leaves CUDA code in the thin wheels, which are not pruned."
        return None

    def failed_check(self, platforms: Sequence[PlatformCut]) -> str | None:
        """Describe the first error that the static checks find in wheels that are written."""
        for platform in platforms:
            beside, wholes = platform.wheels.kept, platform.wholes
            shipment = Shipment(recipe=self.recipe, folder=self.scratch, beside=beside, cut_from=wholes)
            for error in static_errors(platform.staged, shipment):
                return f"fails the check {error.code}: {error.message}"
        return None

    def _chosen(self, choice: LayoutChoice, reasons: Mapping[Layout | None, str]) -> Finding:
        others = {layout: reason for layout, reason in reasons.items() if layout != choice.layout}
        message = f"{self._title} is cut with `{choice.layout}`: {self._comparison(choice)}.{_lines(others)}"
        hint = f"To keep this layout in later releases, use `--relocate {choice.layout}`."
        return LAYOUT_CHOSEN.finding(message, hint)

    def _left_whole(self, reasons: str, hint: str | None = None) -> LayoutChoice:
        return LayoutChoice(None, findings=[LEFT_WHOLE.finding(f"{self._title} stays whole.{reasons}", hint)])

    @property
    def _title(self) -> str:
        return self.platforms[0][0].title


def _needs_new_name(candidate: LayoutChoice) -> bool:
    """A reused native wheel has its name already, and one wheel that serves every Python needs none."""
    is_pair = any(wheel.role for platform in candidate.platforms for wheel in platform.staged)
    return is_pair and not any(platform.wheels.kept for platform in candidate.platforms)


def _size_of_unpruned_cuda(candidate: LayoutChoice) -> int:
    """The most that pruning could take from whole wheels and cannot take from these."""
    return sum(
        cut.source.files[path].packed_size
        for platform in candidate.platforms
        for cut in platform.cuts
        for path, binary in cut.source.binaries.items()
        if binary.gpu_sections and cut.relocations[path].side == "thin"
    )


def _lines(reasons: Mapping[Layout | None, str]) -> str:
    indented = {layout: reason.replace("\n", "\n  ") for layout, reason in reasons.items()}
    return "".join(f"\n  `{layout}` {reason}" for layout, reason in indented.items())
