"""`check`: say whether a set of wheels will load."""

from argparse import ArgumentParser, Namespace

from orchestrator.audit.check.static import check_wheels
from orchestrator.base.files import scratch_folder
from orchestrator.base.findings import errors_in, has_errors, in_order
from orchestrator.cli import flags
from orchestrator.cli.common import wheel_recipe
from orchestrator.cli.report.libraries import gpu_targets_text, tree_text
from orchestrator.cli.report.output import findings_text, show, tally, to_json
from orchestrator.formats.wheels.read import read_wheels
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.split.gpu.code import check_gpu_code

SHARED_FLAGS = ("--recipe",)


def add_flags(parser: ArgumentParser) -> None:
    flags.add_wheels(parser)
    parser.add_argument("--tree", action="store_true", help="draw where each library resolves")
    about = "fail if some CUDA code has nothing for this GPU architecture; repeatable"
    parser.add_argument("--gpu-arch", action="append", default=[], metavar="ARCH", help=about)
    flags.add_checking(parser)


def run(args: Namespace) -> int:
    with scratch_folder() as scratch:
        wheels = WheelSet(read_wheels(args.wheels, scratch))
        accepted = wheel_recipe(args, wheels.project).accepted
        gpu = check_gpu_code(wheels.wheels, args.gpu_arch, accepted, scratch)
        checked = check_wheels(wheels, accepted, args.for_pypi)
    findings = in_order([*checked.findings, *gpu.findings])
    if args.json:
        fields: dict[str, object] = {"findings": findings}
        if args.tree:
            fields["binaries"] = checked.binaries
        if gpu.code:
            fields["gpu_code"] = gpu.code
        show(to_json(**fields))
        return int(has_errors(findings))
    if args.tree:
        show(tree_text(checked.binaries))
    if args.quiet:
        show(findings_text(errors_in(findings), args.verbose))
    else:
        show(gpu_targets_text(gpu.code))
        show(findings_text(findings, args.verbose))
        show(tally(findings))
    return int(has_errors(findings))
