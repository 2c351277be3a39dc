"""Where each file of a finished wheel goes and why, and what the two layouts have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from orchestrator.base.errors import InputError
from orchestrator.base.findings import Finding
from orchestrator.formats.wheels.manifest import Layout
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.sbom import with_share_of_sbom

Side = Literal["native", "thin", "dropped"]


class Rule(Enum):
    """A reason for a file's side. In the text, {} stands for the other file that it concerns."""

    RECIPE_DROPS = "the recipe drops it"
    RECIPE_KEEPS = "the recipe keeps it"
    RECIPE_MOVES = "the recipe moves it"
    DEPENDS_ON_PYTHON = "depends on Python"
    NEEDS_NO_PYTHON = "needs no Python"
    NOT_A_LIBRARY = "not a library"
    IMPORT_LIBRARY = "the import library of a DLL that moves"
    OUTSIDE_SITE_PACKAGES = "installed outside site-packages"
    HAS_NAMESAKE = "{} has the same name, and the loader must still choose between them"
    MAY_BE_RUN = "{} may run it"
    STANDALONE_PROGRAM = "a program that needs no library of the wheel"
    HAS_NO_LAUNCHER = "a program for Windows, where no launcher can stand in for it"
    MAY_BE_READ = "{} may copy or read it"
    NEEDS_OTHER_WHEEL = "a program that takes {} from another distribution"
    MAY_NEED_BINDINGS = "a program that may look for the bindings from its own place"
    NAMED_FOR_BUILDS = "{} leads other builds to it"
    MAY_BE_OPENED = "{} may open it by path"
    UNLINKED = "nothing links it, so it is opened by path"
    UNDERLINKED = "takes symbols from {} without linking it, so it cannot be loaded alone"
    NEEDED_BY_PROGRAM = "the program {} needs it"
    NEEDED_BY_PLUGIN = "the plug-in {} needs it, and may be opened before it is loaded"
    NEEDS_WHAT_STAYS = "needs {}, which stays"
    LOOKS_FOR = "may look for {} beside itself"
    GOES_WITH = "must lie near {}, which stays"
    LOOKED_FOR = "{} may look for it"
    COPIED = "{} may look for it; a copy stays"
    DIFFERS = "differs between Pythons"
    LOOKS_FOR_WHAT_DIFFERS = "may read {}, which differs between Pythons"
    LOOKS_FOR_TOO_MUCH = "may read the files around it, such as {}, which are too large to copy"
    NEEDS_WHAT_DIFFERS = "needs a library that differs between Pythons"
    HAS_TRAILER = "has data appended to it, so it cannot be edited"
    NEEDED_BY_UNEDITED = "{} needs it, and cannot be edited because data is appended to it"


class Reason(NamedTuple):
    rule: Rule
    other: str = ""

    def __str__(self) -> str:
        return self.rule.value.format(self.other)


class Relocation(NamedTuple):
    path: str
    new_path: str | None
    """None for a file that is dropped."""
    side: Side
    reason: Reason

    @property
    def is_copy(self) -> bool:
        """Whether the file also stays at its old path, in the wheel that keeps the project's name."""
        return self.reason.rule is Rule.COPIED

    @property
    def moves(self) -> bool:
        return self.new_path is not None and self.new_path != self.path


@dataclass(frozen=True)
class Cut:
    """The plan for one wheel."""

    source: Wheel
    layout: Layout
    relocations: Mapping[str, Relocation]
    """One for every file, by its old path."""
    new_name: str
    """The distribution that takes the files which move."""
    package: str
    """Its import package."""

    @cached_property
    def moved(self) -> dict[str, str]:
        """The old and the new path of each file that moves or is copied."""
        return {item.path: item.new_path for item in self.relocations.values() if item.new_path and item.moves}

    @property
    def moved_binaries(self) -> dict[str, str]:
        return {
            old: new
            for old, new in self.moved.items()
            if old in self.source.binaries and not self.relocations[old].is_copy
        }

    @property
    def remainder(self) -> Wheel:
        """The source with only the files that stay at their paths."""
        staying = [item.path for item in self.relocations.values() if item.new_path == item.path or item.is_copy]
        remainder = self.source.with_files(self.source.files[path] for path in staying)
        return with_share_of_sbom(remainder, self.source, staying)

    @property
    def unshared_binaries(self) -> list[Relocation]:
        """The binaries that every Python's wheel keeps although they do not depend on Python, largest first."""
        thin = [self.relocations[path] for path in self.source.binaries if self.relocations[path].side == "thin"]
        unshared = [item for item in thin if item.reason.rule is not Rule.DEPENDS_ON_PYTHON]
        return sorted(unshared, key=lambda item: -self.source.files[item.path].size)

    def packed_size(self, side: Side) -> int:
        """Return how many of the source's compressed bytes go to one side."""
        return sum(self.source.files[item.path].packed_size for item in self.relocations.values() if item.side == side)


# What the two layouts have in common. Nothing below a layout asks which one it serves.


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
