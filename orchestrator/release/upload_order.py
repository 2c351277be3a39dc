"""The order in which a release's files are to be uploaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestrator.check.pypi import FILE_LIMIT
from orchestrator.finish.shipment import Built
from orchestrator.system.files import sha256_of
from orchestrator.wheels.pins import is_pinned, is_stand_in
from orchestrator.wheels.sdist import SourcePackage

# A wheel that is visible before the one that it pins cannot be installed.
_PINNED_STEP = 1
_NAMED_STEP = 2
# Earlier, installers would build it while the wheels are on their way. Also, PyPI's JSON API, which Poetry reads,
# gives the requirements of a version's first upload, and a source package has no pins.
_SOURCE_STEP = 3


@dataclass(frozen=True)
class ReleasedFile:
    path: Path
    role: Literal["native", "thin", "stand-in", "whole", "source"]
    name: str
    version: str
    size: int
    sha256: str
    step: int
    """Its place in the order of upload."""

    @property
    def is_over_limit(self) -> bool:
        return self.size > FILE_LIMIT


def in_upload_order(wheels: Sequence[Built], sdist: SourcePackage | None, out: Path) -> list[ReleasedFile]:
    files = [_released_wheel(built, out) for built in wheels] + ([_released_sdist(sdist, out)] if sdist else [])
    return sorted(files, key=lambda file: file.step)


def _released_wheel(built: Built, out: Path) -> ReleasedFile:
    wheel = built.wheel
    return ReleasedFile(
        path=out / wheel.label,
        role="stand-in" if is_stand_in(wheel) else (wheel.role or "whole"),
        name=wheel.key,
        version=wheel.version,
        size=wheel.size,
        sha256=built.sha256,
        step=_PINNED_STEP if is_pinned(wheel) else _NAMED_STEP,
    )


def _released_sdist(sdist: SourcePackage, out: Path) -> ReleasedFile:
    return ReleasedFile(
        path=out / sdist.path.name,
        role="source",
        name=sdist.key,
        version=str(sdist.version),
        size=sdist.path.stat().st_size,
        sha256=sha256_of(sdist.path),
        step=_SOURCE_STEP,
    )
