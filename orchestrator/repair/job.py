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

    def external(self, name: str) -> External | None:
        """Return the recipe's rule for a needed library that must not be bundled, if it has one."""
        rules = self.recipe.repair.external
        return next((rule for rule in rules if any_of(rule.libraries)(base_name(name))), None)

    def external_folders(self, names: list[str]) -> list[str]:
        """Return the folders under site-packages in which the recipe says that these libraries lie."""
        rules = [self.external(name) for name in names]
        return [rule.folder.strip("/") for rule in rules if rule and rule.folder]
