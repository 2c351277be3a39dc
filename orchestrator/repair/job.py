"""What every part of one repair needs to know."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.binaries.names import base_name
from orchestrator.recipe.globs import any_of
from orchestrator.recipe.model import External, Recipe


@dataclass(frozen=True)
class RepairJob:
    recipe: Recipe
    scratch: Path
    finished: bool
    """The input was a released wheel: it loads and its tags are true, so we change only what the cut breaks."""

    def external(self, name: str) -> External | None:
        return next((rule for rule in self.recipe.repair.external if any_of(rule.libraries)(base_name(name))), None)
