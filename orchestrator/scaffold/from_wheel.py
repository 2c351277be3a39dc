"""`init` for a finished wheel."""

from pathlib import Path

from orchestrator.cutting.libraries import plan_libraries
from orchestrator.errors import InputError
from orchestrator.recipe.loading import bundled_recipe_for
from orchestrator.recipe.model import Project, Recipe
from orchestrator.scaffold.toml import toml_value
from orchestrator.wheels.read import read_sound_wheel

_MOST_LISTED = 20


def recipe_for_wheel_file(path: Path, scratch: Path) -> str:
    """Return a recipe's text that spells out what `split` would do. Raise InputError if there is nothing to split."""
    wheel = read_sound_wheel(path, scratch)
    bundled = bundled_recipe_for(wheel.name)
    if bundled:
        return bundled.path.read_text(encoding="utf-8")
    if wheel.role or not wheel.binaries:
        problem = "is already split" if wheel.role else "holds no native library"
        raise InputError(f"{wheel.label} {problem}.", "Give an unsplit wheel that has compiled code.")
    cut = plan_libraries(wheel, Recipe(project=Project(name=wheel.name)))
    text = f"""\
schema = 1

[project]
name = {toml_value(wheel.name)}

[native]
# Register this name on the index before you publish to it.
name = {toml_value(cut.new_name)}
package = {toml_value(cut.package)}

[split]
# Files that move by default: {len(cut.moved)}.
# `move`, `keep` and `drop` take globs; `split --dry-run` shows the result.
"""
    if not cut.moved_binaries:
        text += '# No library can move, so move the bindings instead.\nrelocate = "bindings"\n'
    if cut.unshared_binaries:
        text += "# These stay to be safe:\n# move = [\n"
        for item in cut.unshared_binaries[:_MOST_LISTED]:
            text += f"#   {toml_value('/' + item.path)},  # {str(item.reason)!a}\n"
        text += "# ]\n"
    return text
