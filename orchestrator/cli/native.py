"""`native`: build the native wheel alone."""

from argparse import ArgumentParser, Namespace

from orchestrator.build.jobs import matrix
from orchestrator.build.jobs.native_source import NativeSource
from orchestrator.cli import build, flags, source
from orchestrator.cli.common import finish
from orchestrator.split.finish.shipment import Outcome

SHARED_FLAGS = flags.ALL_SHARED_FLAGS


def add_flags(parser: ArgumentParser) -> None:
    source.add_building_flags(parser)
    source.add_one_build_flags(parser)
    source.add_configure_only(parser)


def run(args: Namespace) -> int:
    with build.planned(args, every_variant=args.configure_only) as (_, plans):
        natives = [plan.native_only() for plan in plans]
        if args.configure_only:
            matrix.configure(natives)
            return finish(args, Outcome())
        outcome = matrix.build(natives, args.out, "full", NativeSource())
    return finish(args, outcome)
