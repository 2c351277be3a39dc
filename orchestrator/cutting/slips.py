"""Likely slips in a recipe's `[split]` table, seen from what its globs did to one wheel."""

from collections.abc import Iterator

from orchestrator.cutting.relocation import Cut, Rule
from orchestrator.findings import Finding
from orchestrator.findings.splitting import MODULE_MOVED, UNUSED_GLOBS
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Split
from orchestrator.wheels.paths import folder_of, join


def slips_in(rules: Split, cut: Cut) -> list[Finding]:
    if cut.layout != "libraries":
        return []
    return [*_unused_globs(rules, cut), *_moved_modules(cut)]


def _unused_globs(rules: Split, cut: Cut) -> Iterator[Finding]:
    """One glob of several may be meant for another platform, so only a whole list that matches nothing is named."""
    for key, globs in {"move": rules.move, "keep": rules.keep, "drop": rules.drop}.items():
        if globs and not any(map(matcher(globs), cut.source.files)):
            message = f"`split.{key}` matches no file: {', '.join(globs)}."
            yield UNUSED_GLOBS.finding(message, "`--dry-run -v` lists the files.", wheel=cut.source.label)


def _moved_modules(cut: Cut) -> Iterator[Finding]:
    for item in cut.relocations.values():
        if item.reason.rule is not Rule.RECIPE_MOVES or not item.path.endswith(".py"):
            continue
        init = cut.relocations.get(join(folder_of(item.path), "__init__.py"))
        if init and init.side == "thin":
            message = f"`split.move` takes {item.path} out of its package, so it cannot be imported."
            hint = "List it under `split.keep`."
            yield MODULE_MOVED.finding(message, hint, wheel=cut.source.label, file=item.path)
