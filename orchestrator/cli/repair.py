"""`repair`: make the two phases' wheels, or an extension, load."""

from argparse import ArgumentParser, Namespace
from functools import partial

from orchestrator.base.files import scratch_folder
from orchestrator.cli import flags
from orchestrator.cli.common import console, finish, wheel_recipe
from orchestrator.cli.install_test import standard_of
from orchestrator.split.cutting.repairing import FileRepair
from orchestrator.split.finish.delivery import check_out_folder

SHARED_FLAGS = ("--out", "--recipe", "--python", "--cache-dir")


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    flags.add_wheels(parser)
    add("--against", action=flags.Wheels, nargs="+", default=[], metavar="WHEEL", help="load from and pin these")
    add("--exclude", action="append", default=[], metavar="GLOB", help="libraries that must not be bundled")
    add("--add-path", action="append", default=[], metavar="DIR", help="where to find libraries to bundle")
    flags.add_plat(parser)
    flags.add_checking(parser)
    flags.add_optional_verify(parser)


def run(args: Namespace) -> int:
    check_out_folder(args.out)
    standard = standard_of(args)
    with scratch_folder() as scratch:
        repair = FileRepair(partial(wheel_recipe, args), scratch, console(args))
        outcome = repair.run(args.wheels, args.against, args.out, standard)
    return finish(args, outcome)
