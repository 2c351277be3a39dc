"""`check`: say whether a set of wheels will load."""

from argparse import ArgumentParser, Namespace

from orchestrator.check.static import check_wheels
from orchestrator.cli import flags
from orchestrator.cli.common import wheel_recipe
from orchestrator.findings import has_errors
from orchestrator.report.findings import findings_text, tally
from orchestrator.report.libraries import tree_text
from orchestrator.report.output import show, to_json
from orchestrator.system.files import scratch_folder
from orchestrator.wheels.read import read_wheels
from orchestrator.wheels.sets import WheelSet

SHARED_FLAGS = ("--recipe",)


def add_flags(parser: ArgumentParser) -> None:
    flags.add_wheels(parser)
    parser.add_argument("--tree", action="store_true", help="draw where each library resolves")
    flags.add_checking(parser)


def run(args: Namespace) -> int:
    with scratch_folder() as scratch:
        wheels = WheelSet(read_wheels(args.wheels, scratch))
        checked = check_wheels(wheels, wheel_recipe(args, wheels.project).accepted, args.for_pypi)
    findings = checked.findings
    if args.json:
        show(to_json(findings=findings, **({"binaries": checked.binaries} if args.tree else {})))
    else:
        show(tree_text(checked.binaries) if args.tree else "")
        show(findings_text([f for f in findings if f.severity == "error" or not args.quiet], args.verbose))
        show("" if args.quiet else tally(findings))
    return int(has_errors(findings))
