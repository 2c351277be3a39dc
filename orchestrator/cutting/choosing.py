"""`--relocate auto`: make the release in each layout, and keep the smallest that passes the static checks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.cutting.layout import CutWheels
from orchestrator.cutting.relocation import Cut
from orchestrator.errors import SplitBuildError
from orchestrator.findings import Finding
from orchestrator.findings.splitting import LAYOUT_CHOSEN, LEFT_WHOLE
from orchestrator.finish.examining import static_errors
from orchestrator.finish.shipment import Shipment
from orchestrator.recipe.model import Recipe
from orchestrator.wheels.manifest import Layout
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.write import stage

WORTHWHILE_SHARE = 0.1
"""A second name pays if each further Python costs this much less than a whole wheel."""


@dataclass(frozen=True)
class PlatformCut:
    """One platform's wheels, cut in one layout."""

    wholes: Sequence[StoredWheel]
    cuts: Sequence[Cut]
    wheels: CutWheels


CutRelease = Callable[[Layout], Sequence[PlatformCut]]
"""Cuts every platform's wheels in a layout. Raises SplitBuildError if the layout refuses one."""


@dataclass(frozen=True)
class LayoutChoice:
    layout: Layout | None
    """None if the wheels stay whole."""
    platforms: Sequence[PlatformCut]
    """Empty if the wheels stay whole."""
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class _Written:
    """The release in one layout, in scratch files."""

    layout: Layout
    platforms: Sequence[PlatformCut]
    made: Sequence[Sequence[StoredWheel]]
    """For each platform."""

    @property
    def size(self) -> int:
        return sum(wheel.size for wheels in self.made for wheel in wheels)

    @property
    def needs_second_name(self) -> bool:
        return any(wheel.role for wheels in self.made for wheel in wheels)

    @property
    def reuses_native(self) -> bool:
        return any(platform.wheels.kept for platform in self.platforms)


@dataclass(frozen=True)
class LayoutChooser:
    """Chooses one layout for all platforms, because a project's wheels must agree on what they require."""

    platforms: Sequence[Sequence[StoredWheel]]
    """One project's whole wheels, by platform."""
    recipe: Recipe
    scratch: Path

    def choose(self, layouts: Sequence[Layout], cut_release: CutRelease) -> LayoutChoice:
        """Of two layouts that give the same size, the earlier wins."""
        written = []
        reasons: dict[Layout, str] = {}
        hints: list[str] = []
        for layout in layouts:
            try:
                written.append(self._write(layout, cut_release(layout)))
            except SplitBuildError as refusal:
                reasons[layout] = f"is refused: {refusal.message}"
        written.sort(key=lambda release: release.size)
        reasons |= {release.layout: f"gives {self._comparison(release)}." for release in written}
        for release in written:
            fault = self._lack_of_gain(release) or self._failed_check(release)
            if not fault:
                return self._chosen(release, reasons)
            reasons[release.layout] = fault
        return self._left_whole(_lines(reasons), " ".join(hints))

    def whole_for_one_python(self) -> LayoutChoice | None:
        """With one wheel for each platform there is nothing to share, so no layout need be tried."""
        if self._repeated_size:
            return None
        reason = "\n  Each platform has only one wheel, so there is nothing to share."
        return self._left_whole(reason, "If the release has wheels for more Pythons, give them all together.")

    def _write(self, layout: Layout, platforms: Sequence[PlatformCut]) -> _Written:
        made = [[stage(wheel, self.scratch) for wheel in platform.wheels.made] for platform in platforms]
        written = [
            PlatformCut(platform.wholes, platform.cuts, CutWheels(wheels, platform.wheels.kept))
            for platform, wheels in zip(platforms, made, strict=True)
        ]
        return _Written(layout, written, made)

    @property
    def _whole_size(self) -> int:
        return sum(wheel.size for wheels in self.platforms for wheel in wheels)

    @property
    def _repeated_size(self) -> int:
        """The most that sharing can save: all but one wheel of each platform."""
        return sum(wheel.size for wheels in self.platforms for wheel in wheels[1:])

    def _comparison(self, release: _Written) -> str:
        return f"{release.size:,} bytes, against {self._whole_size:,} whole"

    def _lack_of_gain(self, release: _Written) -> str | None:
        saved = self._whole_size - release.size
        # A reused native wheel has its name already.
        is_free = release.reuses_native or not release.needs_second_name
        least = 0 if is_free else self._repeated_size * WORTHWHILE_SHARE
        if saved <= 0:
            return f"saves nothing: {self._comparison(release)}."
        if saved < least or not (is_free or self._repeated_size):
            return f"saves too little to be worth a second name: {self._comparison(release)}."
        if self.recipe.split.gpu_arch and saved - _size_of_unpruned_cuda(release) < least:
            return "leaves CUDA code in the thin wheels, which are not pruned."
        return None

    def _failed_check(self, release: _Written) -> str | None:
        for platform, made in zip(release.platforms, release.made, strict=True):
            beside, wholes = platform.wheels.kept, platform.wholes
            shipment = Shipment(recipe=self.recipe, folder=self.scratch, beside=beside, cut_from=wholes)
            for error in static_errors(made, shipment):
                return f"fails the check {error.code}: {error.message}"
        return None

    def _chosen(self, release: _Written, reasons: Mapping[Layout, str]) -> LayoutChoice:
        others = {layout: reason for layout, reason in reasons.items() if layout != release.layout}
        message = f"{self._title} is cut with `{release.layout}`: {self._comparison(release)}.{_lines(others)}"
        hint = f"To keep this layout in later releases, use `--relocate {release.layout}`."
        return LayoutChoice(release.layout, release.platforms, [LAYOUT_CHOSEN.finding(message, hint)])

    def _left_whole(self, reasons: str, hint: str) -> LayoutChoice:
        return LayoutChoice(None, (), [LEFT_WHOLE.finding(f"{self._title} stays whole.{reasons}", hint or None)])

    @property
    def _title(self) -> str:
        return self.platforms[0][0].title


def _size_of_unpruned_cuda(release: _Written) -> int:
    """The most that pruning could take from whole wheels and cannot take from these."""
    return sum(
        cut.source.files[path].packed_size
        for platform in release.platforms
        for cut in platform.cuts
        for path, binary in cut.source.binaries.items()
        if binary.gpu_sections and cut.relocations[path].side == "thin"
    )


def _lines(reasons: Mapping[Layout, str]) -> str:
    indented = {layout: reason.replace("\n", "\n  ") for layout, reason in reasons.items()}
    return "".join(f"\n  `{layout}` {reason}" for layout, reason in indented.items())
