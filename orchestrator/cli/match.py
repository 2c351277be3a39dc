"""`match`."""

from argparse import Namespace

from orchestrator.files import scratch_folder
from orchestrator.pipeline.inspecting import match
from orchestrator.report.output import fields_of, show, to_json
from orchestrator.report.tables import match_text


def run(args: Namespace) -> int:
    with scratch_folder() as scratch:
        result = match(args.extension, args.candidates, scratch)
    show(to_json(**fields_of(result)) if args.json else match_text(result, args.verbose))
    return 0 if result.pin else 1
