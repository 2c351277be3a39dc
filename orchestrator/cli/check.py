"""`check`."""

from argparse import Namespace

from orchestrator.cli.common import project_of, wheel_recipe
from orchestrator.files import scratch_folder
from orchestrator.findings import has_errors
from orchestrator.report.findings import findings_text, tally
from orchestrator.report.libraries import tree_text
from orchestrator.report.output import show, to_json
from orchestrator.verify.static import check_wheels
from orchestrator.wheels.read import read_wheels


def run(args: Namespace) -> int:
    with scratch_folder() as scratch:
        wheels = read_wheels(args.wheels, scratch)
        checked = check_wheels(wheels, wheel_recipe(args, project_of(wheels)).accepted, args.for_pypi)
    findings = checked.findings
    if args.json:
        show(to_json(findings=findings, **({"binaries": checked.binaries} if args.tree else {})))
    else:
        show(tree_text(checked.binaries) if args.tree else "")
        show(findings_text([f for f in findings if f.severity == "error" or not args.quiet], args.verbose))
        show("" if args.quiet else tally(findings))
    return int(has_errors(findings))
