"""`headers`: find macros that sources define again."""

from argparse import ArgumentParser, Namespace

from orchestrator.audit.check.inspecting import macro_clashes
from orchestrator.base.files import scratch_folder
from orchestrator.base.findings import has_errors
from orchestrator.cli import flags
from orchestrator.cli.report.output import findings_text, show, tally, to_json

SHARED_FLAGS = ()


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    parser.epilog = "Anything after -- goes to the preprocessor as it is."
    add("files", nargs="+", type=flags.user_path, metavar="FILE")
    add("--against", action=flags.Wheels, nargs="+", required=True, metavar="WHEEL", help="the library's wheels")
    add("--compile-commands", "-p", type=flags.user_path, metavar="PATH", help="a compile_commands.json, or its folder")
    for flag, value in (("-I", "DIR"), ("-D", "NAME[=VALUE]"), ("-U", "NAME"), ("-std=", "STANDARD")):
        # One list, with each flag put back before its value, because the preprocessor minds their order.
        add(flag.rstrip("="), dest="flags", action="append", default=[], type=flag.__add__, metavar=value)


def run(args: Namespace) -> int:
    with scratch_folder() as scratch:
        findings = macro_clashes(args.files, args.against, [*args.flags, *args.passed], args.compile_commands, scratch)
    if args.json:
        show(to_json(findings=findings))
    else:
        show(findings_text(findings, whole=True))
        show("" if args.quiet else tally(findings))
    return int(has_errors(findings))
