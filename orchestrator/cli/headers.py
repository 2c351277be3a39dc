"""`headers`."""

from argparse import Namespace

from orchestrator.files import scratch_folder
from orchestrator.findings import has_errors
from orchestrator.pipeline.inspecting import macro_clashes
from orchestrator.report.findings import findings_text, tally
from orchestrator.report.output import show, to_json


def run(args: Namespace) -> int:
    with scratch_folder() as scratch:
        findings = macro_clashes(args.files, args.against, [*args.flags, *args.passed], args.compile_commands, scratch)
    if args.json:
        show(to_json(findings=findings))
    else:
        show(findings_text(findings, whole=True))
        show("" if args.quiet else tally(findings))
    return int(has_errors(findings))
