"""The files that the user gives, and the groups in which their wheels are checked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.findings import Finding, in_order
from orchestrator.finish.proof import examine
from orchestrator.finish.standard import Standard
from orchestrator.recipe.model import Recipe
from orchestrator.system.progress import Progress
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.names import SDIST_SUFFIX, wheel_paths
from orchestrator.wheels.read import read_sound_wheel
from orchestrator.wheels.sdist import SourcePackage, read_sdist
from orchestrator.wheels.sets import WheelSet

HOW_TO_ACCEPT = "Mend the errors above, or pass a harmless one with --accept CODE."


@dataclass(frozen=True)
class Distributions:
    wheels: Sequence[StoredWheel]
    sdists: Sequence[SourcePackage]


def distribution_paths(arguments: Iterable[Path]) -> list[Path]:
    return wheel_paths(arguments, sdists=True)


def read_distributions(paths: Sequence[Path], scratch: Path, progress: Progress) -> Distributions:
    """Read every file whole. Raise InputError if one is damaged."""
    with progress.step("read"):
        sdists = [read_sdist(path) for path in paths if path.name.endswith(SDIST_SUFFIX)]
        wheels = [read_sound_wheel(path, scratch) for path in paths if not path.name.endswith(SDIST_SUFFIX)]
    return Distributions(wheels, sdists)


def check_in_groups(wheels: Sequence[StoredWheel], recipe: Recipe, standard: Standard) -> list[Finding]:
    """Check each native wheel with its thin wheels, and every other wheel alone: no machine installs them all."""
    everything = WheelSet(wheels)
    groups = []
    for native in everything.natives:
        thins = everything.thins_of(native)
        other_natives = [other for thin in thins for other in everything.natives_of(thin) if other.key != native.key]
        groups.append(WheelSet([native, *other_natives, *thins]))
    grouped = {wheel for group in groups for wheel in group}
    groups += [WheelSet([wheel]) for wheel in everything if wheel not in grouped]
    findings: list[Finding] = []
    for group in groups:
        findings += examine(group, recipe, standard).findings
    return in_order(findings)
