"""split-build: ship a large native library once, and a thin wheel for each Python.

The names in `__all__` are the public Python API. Every other module may change.
"""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from orchestrator.base.errors import SplitBuildError
from orchestrator.base.findings import Finding
from orchestrator.base.version import VERSION as __version__

__all__ = ["Finding", "SplitBuildError", "__version__", "check_wheels", "split_wheels"]

_Path = str | PathLike[str]

# The imports below are late because every command imports this package, and start-up time counts.


def check_wheels(wheels: Iterable[_Path], *, for_pypi: bool = False) -> list[Finding]:
    """Return the findings of `split-build check`, errors first. Raise SplitBuildError if a file is no wheel."""
    from orchestrator.audit.check import static
    from orchestrator.base.files import scratch_folder
    from orchestrator.formats.wheels.names import wheel_paths
    from orchestrator.formats.wheels.read import read_wheels
    from orchestrator.formats.wheels.sets import WheelSet

    with scratch_folder() as scratch:
        given = WheelSet(read_wheels(wheel_paths(wheels), scratch))
        return static.check_wheels(given, for_pypi=for_pypi).findings


def split_wheels(wheels: Iterable[_Path], out: _Path, *, recipe: _Path | None = None) -> list[Path]:
    """Do what `split-build split` does, and return the new wheels, each native one before its thin ones.

    Raise SplitBuildError, with nothing written, if they cannot be split or would not load.
    """
    from orchestrator.base.files import scratch_folder
    from orchestrator.base.progress import Progress
    from orchestrator.formats.wheels.names import wheel_paths
    from orchestrator.recipe.loading import recipe_for_wheel
    from orchestrator.split.cutting.splitting import Splitter
    from orchestrator.split.finish.standard import Standard

    choice = str(recipe) if recipe else None
    with scratch_folder() as scratch:
        splitter = Splitter(
            recipe_for=lambda name: recipe_for_wheel(name, choice), scratch=scratch, progress=Progress()
        )
        outcome = splitter.split(wheel_paths(wheels), Path(out), Standard())
    return [wheel.path for wheel in outcome.wheels]
