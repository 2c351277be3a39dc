"""`repair`."""

from argparse import Namespace
from functools import partial

from orchestrator.cli.common import console, finish, wheel_recipe
from orchestrator.cli.split import runner
from orchestrator.files import scratch_folder
from orchestrator.pipeline.repairing import repair_files
from orchestrator.pipeline.results import check_out_folder


def run(args: Namespace) -> int:
    check_out_folder(args.out)
    recipe_for, test = partial(wheel_recipe, args), runner(args)
    with scratch_folder() as scratch:
        outcome = repair_files(
            args.wheels, args.against, recipe_for, args.out, scratch, console(args), test, args.for_pypi
        )
    return finish(args, outcome)
