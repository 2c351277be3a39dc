"""`split`."""

from argparse import Namespace
from functools import partial

from orchestrator.cli.common import console, finish, wheel_recipe
from orchestrator.files import scratch_folder
from orchestrator.pipeline.cutting import Runner, placements, read_releases, split_releases
from orchestrator.pipeline.results import check_out_folder
from orchestrator.report.output import show, to_json
from orchestrator.report.tables import placements_text
from orchestrator.wheels.read import read_sound_wheel


def runner(args: Namespace) -> Runner | None:
    if not (args.verify or args.runner):
        return None
    from orchestrator.cli.verify import install_test

    return install_test(args).run


def run(args: Namespace) -> int:
    check_out_folder(args.out)
    recipe_for, progress, test = partial(wheel_recipe, args), console(args), runner(args)
    with scratch_folder() as scratch:
        releases = read_releases(args.wheels, scratch, progress)
        if args.dry_run:
            files = placements(releases, recipe_for)
            show(to_json(files=files, findings=[]) if args.json else placements_text(files, args.verbose))
            return 0
        given = read_sound_wheel(args.native_wheel, scratch) if args.native_wheel else None
        outcome = split_releases(releases, recipe_for, args.out, scratch, progress, given, test, args.for_pypi)
    return finish(args, outcome)
