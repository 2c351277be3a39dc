"""`all`: build, repair and verify a pair."""

from argparse import ArgumentParser, Namespace

from orchestrator.cli import build, flags, source

SHARED_FLAGS = flags.ALL_SHARED_FLAGS


def add_flags(parser: ArgumentParser) -> None:
    source.add_building_flags(parser)
    source.add_one_build_flags(parser)
    source.add_install(parser)
    flags.add_native_wheel(parser)
    source.add_configure_only(parser)


def run(args: Namespace) -> int:
    if args.configure_only:
        return build.configure(args)
    return build.build_pairs(args, "full", may_build_native=True)
