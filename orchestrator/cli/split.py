"""`split`: cut finished wheels in two."""

from argparse import ArgumentParser, Namespace
from functools import partial

from orchestrator.cli import flags
from orchestrator.cli.common import console, finish, standard_of, wheel_recipe
from orchestrator.cutting.splitting import placements, read_releases, split_releases
from orchestrator.finish.delivery import check_out_folder
from orchestrator.report.output import show, to_json
from orchestrator.report.tables import placements_text
from orchestrator.system.files import scratch_folder
from orchestrator.wheels.read import read_sound_wheel

SHARED_FLAGS = ("--out", "--recipe", "--python", "--cache-dir")


def add_flags(parser: ArgumentParser) -> None:
    flags.add_wheels(parser)
    parser.add_argument("--dry-run", action="store_true", help="show what goes where and why; write nothing")
    flags.add_native_wheel(parser)
    flags.add_gpu_arch(parser)
    flags.add_plat(parser)
    flags.add_checking(parser)
    flags.add_optional_verify(parser)


def run(args: Namespace) -> int:
    check_out_folder(args.out)
    recipe_for, progress, standard = partial(wheel_recipe, args), console(args), standard_of(args)
    with scratch_folder() as scratch:
        releases = read_releases(args.wheels, scratch, progress)
        if args.dry_run:
            files = placements(releases, recipe_for)
            show(to_json(files=files, findings=[]) if args.json else placements_text(files, args.verbose))
            return 0
        given = read_sound_wheel(args.native_wheel, scratch) if args.native_wheel else None
        outcome = split_releases(releases, recipe_for, args.out, scratch, progress, standard, given)
    return finish(args, outcome)
