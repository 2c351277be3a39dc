"""`init`: write a first recipe."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from orchestrator.base.errors import InputError
from orchestrator.base.files import scratch_folder, write_whole
from orchestrator.cli import flags
from orchestrator.cli.report.output import show, to_json
from orchestrator.cli.scaffold.recipes import FirstRecipe, recipe_for_tree, recipe_for_wheel_file
from orchestrator.recipe.loading import RECIPE_FILE, own_recipe
from orchestrator.recipe.model import json_schema

SHARED_FLAGS = ()


def add_flags(parser: ArgumentParser) -> None:
    flags.add_source(parser)
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--print", action="store_true", help="print the recipe; write nothing")
    group.add_argument("--schema", action="store_true", help="print the recipe's JSON Schema, for editors")


def run(args: Namespace) -> int:
    if args.schema:
        show(json_schema())
        return 0
    source: Path = args.source
    if not source.exists():
        raise InputError(f"{source}: no such folder or wheel.", "Give a source tree or a .whl file.")
    target = None if args.print else _free_place(source)
    recipe = _first_recipe(source)
    if target:
        write_whole(target, recipe.text.encode())
    if args.json:
        show(to_json(path=target, recipe=recipe.text, notes=recipe.notes, questions=recipe.questions))
    elif target:
        show(_summary(source, target, recipe))
    else:
        show(recipe.text.rstrip())
    return 0


def _free_place(source: Path) -> Path:
    """Return where the recipe goes. Raise InputError if there is one already."""
    folder = source if source.is_dir() else Path()
    if existing := own_recipe(folder):
        hint = "Move it away, or see what would be written with --print."
        raise InputError(f"A recipe exists already, in {existing}.", hint)
    return folder / RECIPE_FILE


def _first_recipe(source: Path) -> FirstRecipe:
    if source.is_dir():
        return recipe_for_tree(source)
    with scratch_folder() as scratch:
        return FirstRecipe(recipe_for_wheel_file(source, scratch))


def _summary(source: Path, target: Path, recipe: FirstRecipe) -> str:
    command = ["all", str(source)] if source.is_dir() else ["split", str(source), "--recipe", str(target)]
    questions = [f"Question: {question}" for question in recipe.questions]
    return "\n".join([*recipe.notes, *questions, f"Wrote {target}. Next: split-build {shlex.join(command)}"])
