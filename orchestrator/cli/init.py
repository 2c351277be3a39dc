"""`init`: write a first recipe."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from orchestrator.cli import flags
from orchestrator.errors import InputError
from orchestrator.recipe.loading import RECIPE_FILE, own_recipe
from orchestrator.recipe.model import json_schema
from orchestrator.report.output import show, to_json
from orchestrator.scaffold.from_wheel import recipe_for_wheel_file
from orchestrator.scaffold.recipes import recipe_for_tree
from orchestrator.system.files import scratch_folder, write_whole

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
    if not args.source.exists():
        raise InputError(f"{args.source}: no such folder or wheel.", "Give a source tree or a .whl file.")
    is_tree = args.source.is_dir()
    target = args.source / RECIPE_FILE if is_tree else Path(RECIPE_FILE)
    if not args.print and (existing := own_recipe(target.parent)):
        raise InputError(
            f"A recipe exists already, in {existing}.", "Move it away, or see what would be written with --print."
        )
    with scratch_folder() as scratch:
        text = recipe_for_tree(args.source) if is_tree else recipe_for_wheel_file(args.source, scratch)
    if not args.print:
        write_whole(target, text.encode())
    command = f"all {args.source}" if is_tree else f"split {args.source} --recipe {target}"
    message = text.rstrip() if args.print else f"Wrote {target}. Next: split-build {command}"
    show(to_json(path=None if args.print else target, recipe=text) if args.json else message)
    return 0
