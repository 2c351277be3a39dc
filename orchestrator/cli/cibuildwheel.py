"""`cibuildwheel`: build with the project's own cibuildwheel set-up, and cut the result."""

from argparse import ArgumentParser, Namespace

from orchestrator.build.containers.cibuildwheel import Cibuildwheel
from orchestrator.cli import flags, source
from orchestrator.cli.common import finish
from orchestrator.cli.install_test import install_test
from orchestrator.split.cutting.splitting import Splitter
from orchestrator.split.finish.standard import Standard

SHARED_FLAGS = ("--out", "--recipe", "--python", "--cache-dir")


def add_flags(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [SOURCE] [-- ARGUMENT...]"
    parser.epilog = "What follows -- goes to cibuildwheel."
    flags.add_source(parser)
    flags.add_relocate(parser)
    flags.add_gpu_arch(parser)
    flags.add_shrinking(parser)
    flags.add_checking(parser)
    parser.add_argument("--no-verify", action="store_true", help="do not verify")
    parser.set_defaults(cache_url=None, force=False, in_place=False, index=None, runner=None)


def run(args: Namespace) -> int:
    test = None if args.no_verify else install_test(args)
    with source.opened(args, source.load(args)) as project:
        splitter = Splitter(
            recipe_for=project.recipe_for,
            scratch=project.scratch,
            progress=project.progress,
            built_from=project.source_id,
        )
        outcome = Cibuildwheel(project, args.passed, splitter, Standard(test, args.for_pypi), args.out).run()
    return finish(args, outcome)
