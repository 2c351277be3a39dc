"""`python`: build thin wheels against the native wheel."""

from argparse import ArgumentParser, Namespace

from orchestrator.build.jobs.native_source import NativeSource
from orchestrator.cli import build, flags, source
from orchestrator.cli.common import finish

SHARED_FLAGS = flags.ALL_SHARED_FLAGS


def add_flags(parser: ArgumentParser) -> None:
    source.add_building_flags(parser)
    source.add_one_build_flags(parser)
    source.add_install(parser)
    flags.add_relocate(parser)
    flags.add_native_wheel(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--verify", dest="depth", action="store_const", const="full", help="verify fully, not only by import")
    add("--no-verify", dest="depth", action="store_const", const="none", help="do not verify")


def run(args: Namespace) -> int:
    with build.planned(args) as (_, plans):
        prebuilt = build.one_prebuilt_native([args.native_wheel] if args.native_wheel else [], plans)
        native = NativeSource(may_build=False, prebuilt=prebuilt)
        outcome = build.build_pairs(args, plans, args.depth or "import", native)
    return finish(args, outcome)
