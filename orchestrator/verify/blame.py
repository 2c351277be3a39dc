"""Whether a failed import is the wheels' fault."""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from orchestrator.findings import Severity
from orchestrator.findings.linkage import MISSING_LIBRARY
from orchestrator.linkage.system import is_host_library, is_system_library
from orchestrator.recipe.model import Recipe
from orchestrator.verify.imports import Attempt
from orchestrator.wheels.packages import lineage
from orchestrator.wheels.platforms import Platform


class Blame(NamedTuple):
    severity: Severity
    remark: str = ""


@dataclass(frozen=True)
class Judge:
    recipe: Recipe
    platform: Platform | None
    main_imports: Collection[str]
    """The recipe's `verify.imports`, or else the packages that hold the bindings."""
    own_libraries: Collection[str]
    """The file names of the wheels' binaries."""

    def against_unsplit(self, failure: Attempt, unsplit: Attempt) -> Blame:
        """`unsplit` is the same import, from the wheel that was cut."""
        if not unsplit.error:
            return Blame("error", "It imports from the unsplit wheel.")
        if self._fails_earlier(failure, unsplit):
            return Blame("error", f"From the unsplit wheel it loads further: {unsplit.error}")
        is_demanded = _leads_to(failure.module, self.recipe.verify.imports)
        return Blame("error" if is_demanded else "warning", "It fails unsplit too.")

    def _fails_earlier(self, failure: Attempt, unsplit: Attempt) -> bool:
        """A module that fails anyway, say for want of a GPU, must not hide a library that the split has lost."""
        if failure.loader_message and not unsplit.loader_message:
            return True
        missing = failure.missing_library
        return missing in self.own_libraries and missing != unsplit.missing_library

    def alone(self, failure: Attempt) -> Blame:
        """With nothing to compare, a module may fail for reasons of its own, such as an optional dependency."""
        if _leads_to(failure.module, self.main_imports):
            return Blame("error")
        if not failure.loader_message:
            return Blame("warning", "The system's loader did not refuse it, and there is no unsplit wheel to compare.")
        missing = failure.missing_library
        if missing and self._is_for_the_machine_to_supply(missing):
            return Blame("warning", f"The user's system is to supply {missing}, and this one does not.")
        return Blame("error")

    def _is_for_the_machine_to_supply(self, library: str) -> bool:
        if library in self.own_libraries:
            return False
        if is_host_library(library) or (self.platform and is_system_library(library, self.platform)):
            return True
        accepted = (rule for rule in self.recipe.accepted if rule.code == MISSING_LIBRARY.code)
        return any(fnmatchcase(library, rule.pattern) for rule in accepted)


def _leads_to(module: str, wanted: Collection[str]) -> bool:
    """Whether importing one of `wanted` imports `module` on the way."""
    return any(module in lineage(name) for name in wanted)
