"""`publish`: add finished wheels to a static index."""

from argparse import ArgumentParser, Namespace

from orchestrator.cli import flags
from orchestrator.errors import InputError
from orchestrator.index.index import publish
from orchestrator.index.storage import open_storage
from orchestrator.recipe.validation import DEFAULT_VARIANT, is_variant_name
from orchestrator.report.output import show, to_json
from orchestrator.system.files import scratch_folder
from orchestrator.wheels.read import read_sound_wheel

SHARED_FLAGS = ("--variant",)


def add_flags(parser: ArgumentParser) -> None:
    flags.add_wheels(parser)
    flags.add_index(parser)


def run(args: Namespace) -> int:
    variant, *more = args.variant or [DEFAULT_VARIANT]
    if not args.index or more or not is_variant_name(variant):
        raise InputError("publish needs an index, and one variant's name.", "Give --index and --variant.")
    with scratch_folder() as scratch:
        wheels = [read_sound_wheel(path, scratch) for path in args.wheels]
        added = publish(open_storage(args.index), variant, wheels, args.keep, None)
    text = "\n".join(f"published {name}" for name in added) or "Everything was published already."
    show(to_json(published=added) if args.json else "" if args.quiet else text)
    return 0
