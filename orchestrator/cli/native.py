"""`native`: build the native wheel alone."""

from argparse import ArgumentParser, Namespace

from orchestrator.building import steps
from orchestrator.cli import build, flags, source
from orchestrator.cli.common import finish
from orchestrator.finish.outcome import Outcome

SHARED_FLAGS = flags.ALL_SHARED_FLAGS


def add_flags(parser: ArgumentParser) -> None:
    source.add_building_flags(parser)
    source.add_one_build_flags(parser)
    source.add_configure_only(parser)


def run(args: Namespace) -> int:
    with build.planned(args, every_variant=args.configure_only) as (_, plans):
        natives = [plan.native_only() for plan in plans]
        if args.configure_only:
            steps.configure(natives)
            return finish(args, Outcome())
        outcome = steps.build(natives, args.out, "full", steps.NativeChoice())
    return finish(args, outcome)
