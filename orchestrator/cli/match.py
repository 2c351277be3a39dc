"""`match`: find the library wheels that an extension can load against."""

from argparse import ArgumentParser, Namespace

from orchestrator.audit.check.inspecting import match
from orchestrator.base.files import scratch_folder
from orchestrator.cli import flags
from orchestrator.cli.report.libraries import match_text
from orchestrator.cli.report.output import fields_of, show, to_json

SHARED_FLAGS = ()


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("extension", type=flags.user_path, metavar="EXTENSION", help="the wheel that links a library")
    parser.add_argument(
        "candidates", nargs="+", action=flags.Wheels, metavar="CANDIDATE", help="wheels of that library"
    )


def run(args: Namespace) -> int:
    with scratch_folder() as scratch:
        result = match(args.extension, args.candidates, scratch)
    show(to_json(**fields_of(result)) if args.json else match_text(result, args.verbose))
    return 0 if result.pin else 1
