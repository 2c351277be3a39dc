"""The files that the user gives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.system.progress import Progress
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.names import SDIST_SUFFIX, wheel_paths
from orchestrator.wheels.read import read_sound_wheel
from orchestrator.wheels.sdist import SourcePackage, read_sdist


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
