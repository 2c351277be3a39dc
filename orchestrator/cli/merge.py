"""`merge`: one wheel for all the Pythons of each platform."""

from argparse import ArgumentParser, Namespace

from orchestrator.cli import flags, split

SHARED_FLAGS = split.SHARED_FLAGS


def add_flags(parser: ArgumentParser) -> None:
    flags.add_wheels(parser)
    flags.add_shared_from(parser, takes_wheels=True)
    flags.add_shrinking(parser)
    flags.add_checking(parser)
    flags.add_optional_verify(parser)
    parser.set_defaults(merge=True, dry_run=False, reuse_native=False, native_wheel=[])


def run(args: Namespace) -> int:
    return split.run(args)
