"""What the two layouts have in common. Nothing below a layout asks which one it serves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from orchestrator.cutting.relocation import Cut
from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.wheels.model import StoredWheel, Wheel


@dataclass(frozen=True)
class CutWheels:
    made: Sequence[Wheel]
    """The native wheel unless one is kept, then a thin wheel for each cut."""
    kept: Sequence[StoredWheel] = ()
    """A native wheel that exists already, and that the thin wheels are made for."""
    findings: Sequence[Finding] = ()


LEAVE_IT_WHOLE = "Ship it whole. If other platforms' wheels are split, give it to `split-build release` with them."


class NothingToMoveError(InputError):
    """A cut would leave one of the two wheels without any binary."""


class Cutter(Protocol):
    """Cuts wheels in one of the two layouts."""

    def plan(self, wheels: Sequence[Wheel]) -> list[Cut]:
        """Say where each file goes. The wheels are one release's, for one platform; the first gives the libraries."""

    def assemble(self, cuts: Sequence[Cut]) -> CutWheels:
        """Make the wheels, with the loader code that this layout needs. Raise InputError if it cannot be right."""


def check_package_is_free(wheel: Wheel, package: str, hint: str) -> None:
    taken = (f"{package}/", f"{package}.py", f"{package}.cp", f"{package}.abi3", f"{package}.so")
    if any(path.startswith(taken) for path in wheel.files):
        raise InputError(f"{wheel.label} already has a package {package}.", hint)
