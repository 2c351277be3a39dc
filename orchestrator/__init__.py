"""split-build: ship a large native library once, and a thin wheel for each Python.

The names in `__all__` are the public Python API. Every other module may change.
"""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from orchestrator.errors import SplitBuildError
from orchestrator.findings import Finding
from orchestrator.system.version import VERSION as __version__

__all__ = ["Finding", "SplitBuildError", "__version__", "check_wheels", "split_wheels"]

_Path = str | PathLike[str]

# The imports below are late because every command imports this package, and start-up time counts.


def check_wheels(wheels: Iterable[_Path], *, for_pypi: bool = False) -> list[Finding]:
    """The findings of `split-build check`, errors first."""
    from orchestrator.check import static
    from orchestrator.system.files import scratch_folder
    from orchestrator.wheels.read import read_wheel
    from orchestrator.wheels.sets import WheelSet

    with scratch_folder() as scratch:
        given = WheelSet(read_wheel(Path(wheel), scratch) for wheel in wheels)
        return static.check_wheels(given, for_pypi=for_pypi).findings


def split_wheels(wheels: Iterable[_Path], out: _Path, *, recipe: _Path | None = None) -> list[Path]:
    """Do what `split-build split` does, and return the new wheels, each native one before its thin ones."""
    from orchestrator.cutting.splitting import read_releases, split_releases
    from orchestrator.finish.proof import Standard
    from orchestrator.recipe.loading import recipe_for_wheel
    from orchestrator.system.files import scratch_folder
    from orchestrator.system.progress import Progress

    choice = str(recipe) if recipe else None
    with scratch_folder() as scratch:
        releases = read_releases([Path(wheel) for wheel in wheels], scratch, Progress())
        outcome = split_releases(
            releases, lambda name: recipe_for_wheel(name, choice), Path(out), scratch, Progress(), Standard()
        )
    return [wheel.path for wheel in outcome.wheels]
