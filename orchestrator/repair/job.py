"""What every part of one repair needs to know."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.binaries.names import base_name
from orchestrator.recipe.model import External, Recipe


@dataclass(frozen=True)
class RepairJob:
    recipe: Recipe
    scratch: Path
    finished: bool
    """The input was a released wheel: it loads and its tags are true, so we change only what the cut breaks."""

    def external(self, name: str) -> External | None:
        rules = self.recipe.repair.external
        return next(
            (rule for rule in rules if any(fnmatchcase(base_name(name), glob) for glob in rule.libraries)),
            None,
        )
