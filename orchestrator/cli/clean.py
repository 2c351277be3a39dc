"""`clean`: clean the python phase's tree."""

from argparse import ArgumentParser, Namespace

from orchestrator.build.jobs import matrix
from orchestrator.cli import build, source
from orchestrator.cli.common import finish
from orchestrator.split.finish.shipment import Outcome

SHARED_FLAGS = ("--cache-dir", "--recipe", "--python", "--variant")


def add_flags(parser: ArgumentParser) -> None:
    source.add_building_flags(parser)
    source.add_one_build_flags(parser)


def run(args: Namespace) -> int:
    with build.planned(args) as (_, plans):
        matrix.clean(plans)
    return finish(args, Outcome())
