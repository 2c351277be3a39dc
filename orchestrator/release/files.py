"""The files that the user gives, and the groups in which their wheels are checked."""

import glob
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.findings import Finding, in_order
from orchestrator.finish.proof import examine
from orchestrator.finish.standard import Standard
from orchestrator.recipe.model import Recipe
from orchestrator.system.progress import Progress
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.read import read_sound_wheel
from orchestrator.wheels.sdist import SDIST_SUFFIX, SourcePackage, read_sdist
from orchestrator.wheels.sets import WheelSet

HOW_TO_ACCEPT = "Mend the errors above, or pass a harmless one with --accept CODE."


@dataclass(frozen=True)
class Distributions:
    wheels: Sequence[StoredWheel]
    sdists: Sequence[SourcePackage]


def expand_patterns(arguments: Iterable[Path]) -> list[Path]:
    """Shells on Windows expand no pattern. One that matches nothing stays, so that reading it names it."""
    paths: list[Path] = []
    for argument in arguments:
        matches = [] if argument.exists() else sorted(glob.glob(str(argument)))
        paths += map(Path, matches or [str(argument)])
    return list(dict.fromkeys(paths))


def files_in(folder: Path) -> list[Path]:
    """Return the wheels and source packages that lie directly in `folder`."""
    found = [*folder.glob("*.whl"), *folder.glob(f"*{SDIST_SUFFIX}")]
    # Names with a leading dot are what macOS adds beside each file on a foreign disk.
    return sorted(path for path in found if not path.name.startswith("."))


def distribution_paths(arguments: Iterable[Path]) -> list[Path]:
    """Turn files, folders and patterns into files. Raise InputError for a folder that has none."""
    paths = []
    for path in expand_patterns(arguments):
        found = files_in(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"The folder {path} holds no wheel or source package.", "Give the folders that do.")
        paths += found
    return list(dict.fromkeys(paths))


def read_distributions(paths: Sequence[Path], scratch: Path, progress: Progress) -> Distributions:
    """Read every file whole. Raise InputError if one is damaged."""
    with progress.step("read"):
        sdists = [read_sdist(path) for path in paths if path.name.endswith(SDIST_SUFFIX)]
        wheels = [read_sound_wheel(path, scratch) for path in paths if not path.name.endswith(SDIST_SUFFIX)]
    return Distributions(wheels, sdists)


def check_in_groups(wheels: Sequence[StoredWheel], recipe: Recipe, standard: Standard) -> list[Finding]:
    """Check each native wheel with its thin wheels, and every other wheel alone: no machine installs them all."""
    everything = WheelSet(wheels)
    groups = [WheelSet([native, *everything.thins_of(native)]) for native in everything.natives]
    grouped = {wheel for group in groups for wheel in group}
    groups += [WheelSet([wheel]) for wheel in everything if wheel not in grouped]
    findings: list[Finding] = []
    for group in groups:
        findings += examine(group, recipe, standard).findings
    return in_order(findings)
