"""`all`, `native`, `clean` and `python`."""

from argparse import Namespace

from orchestrator.cli.common import finish
from orchestrator.cli.source import load, opened, stamp
from orchestrator.errors import InputError
from orchestrator.pipeline import building
from orchestrator.pipeline.installing import install, install_target
from orchestrator.pipeline.results import Outcome
from orchestrator.pipeline.verifying import Depth
from orchestrator.recipe.variants import select_variants


def run(args: Namespace) -> int:
    loaded = load(args)
    variants = select_variants(loaded.recipe, args.variant, every_by_default=bool(args.configure_only))
    if args.native_wheel and (len(variants) > 1 or loaded.recipe.build.mode == "whole"):
        raise InputError("--native-wheel serves one variant of a build in two phases.", "Choose it with --variant.")
    outcome = Outcome()
    with opened(args, loaded) as project:
        plans = building.prepare(project, dict.fromkeys(variants, stamp(args)), args.python)
        if args.command == "native":
            plans = [building.native_only(plan) for plan in plans]
        if args.configure_only:
            building.configure(plans)
        elif args.command == "clean":
            building.clean(plans)
        else:
            target = install_target(plans) if args.install else None
            outcome = building.build(plans, args.out, _depth(args), args.command != "python", args.native_wheel)
            if target:
                install(project, target, outcome.wheels)
    return finish(args, outcome)


def _depth(args: Namespace) -> Depth:
    if args.command != "python" or args.verify:
        return "full"
    return "none" if args.no_verify else "import"
