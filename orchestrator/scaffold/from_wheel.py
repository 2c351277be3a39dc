"""`init` for a finished wheel."""

from pathlib import Path

from orchestrator.cutting.cut import cut
from orchestrator.recipe.loading import bundled_recipe_for
from orchestrator.recipe.model import Project, Recipe
from orchestrator.scaffold.toml import toml_value
from orchestrator.wheels.read import read_sound_wheel


def recipe_for_wheel_file(path: Path, scratch: Path) -> str:
    wheel = read_sound_wheel(path, scratch)
    if bundled := bundled_recipe_for(wheel.name):
        return bundled.path.read_text(encoding="utf-8")
    result = cut(wheel, Recipe(project=Project(name=wheel.name)))
    assert result.native.manifest
    decided = [(file, result.decisions[file]) for file in wheel.binaries]
    held = [
        f"#   {toml_value('/' + file)},  # {choice.reason!a}\n"
        for file, choice in decided
        if choice.side == "thin" and choice.reason != "depends on Python"
    ]
    return f"""\
schema = 1

[project]
name = {toml_value(wheel.name)}

[native]
# Register this name on the index before you publish to it.
name = {toml_value(result.native.name)}
package = {toml_value(result.native.manifest.package)}

[split]
# Files that move by default: {len(result.placed)}.
# `move`, `keep` and `drop` take globs; `split --dry-run` shows the result.
""" + (f"# These stay to be safe:\n# move = [\n{''.join(held[:20])}# ]\n" if held else "")
