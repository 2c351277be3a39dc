"""Whether the build tool would run a compiler again, if a file that the compiler has read were edited."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.build.freshness.reads import DEPFILE_SUFFIXES

# Automake renames this one once the compiler has succeeded.
_DEPFILES = (*DEPFILE_SUFFIXES, ".Tpo")


class BuildToolRun(NamedTuple):
    program: str
    folder: list[str]
    """The working folder of its process, which `-C` changes after it has started."""


@dataclass
class Compilation:
    """One run of a compiler or of ccache, with all the programs that it starts."""

    is_step_of_the_build: bool
    """The outermost build tool started it. That tool takes a nested build for one step, and does not look inside."""
    has_depfile: bool = False
    read: set[str] = field(default_factory=set)

    @classmethod
    def under(cls, tools: Sequence[BuildToolRun]) -> "Compilation":
        # CMake's Makefiles run Make again for each target, always in the same folder.
        builds = {(tool.program.endswith("make"), tool.folder[0]) for tool in tools}
        return cls(is_step_of_the_build=len(builds) == 1)

    def note_written(self, path: str) -> None:
        self.has_depfile |= path.endswith(_DEPFILES)

    @property
    def is_followed(self) -> bool:
        return self.is_step_of_the_build and self.has_depfile
