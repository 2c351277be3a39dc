"""`split`: cut finished wheels in two."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator.base.files import scratch_folder
from orchestrator.cli import flags
from orchestrator.cli.common import console, finish, wheel_recipe
from orchestrator.cli.install_test import standard_of
from orchestrator.cli.report.libraries import gpu_sizes_text
from orchestrator.cli.report.output import findings_text, show, to_json
from orchestrator.cli.report.splitting import cut_text, gain_text, module_savings_text, options_text, placement_fields
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.split.cutting.advice import module_savings
from orchestrator.split.cutting.released import SplitPlan
from orchestrator.split.cutting.reuse import EarlierNatives
from orchestrator.split.cutting.splitting import Splitter
from orchestrator.split.finish.delivery import check_out_folder
from orchestrator.split.gpu.pruning import preview_gpu_code

SHARED_FLAGS = ("--out", "--recipe", "--python", "--cache-dir")


def add_flags(parser: ArgumentParser) -> None:
    flags.add_wheels(parser)
    parser.add_argument("--dry-run", action="store_true", help="show what goes where and why; write nothing")
    flags.add_relocate(parser, takes_wheels=True)
    flags.add_reusable_natives(parser)
    flags.add_gpu_arch(parser)
    flags.add_shrinking(parser)
    flags.add_plat(parser)
    flags.add_checking(parser)
    flags.add_optional_verify(parser)


def run(args: Namespace) -> int:
    check_out_folder(args.out)
    standard = standard_of(args)
    with scratch_folder() as scratch:
        splitter = _splitter(args, scratch)
        if args.dry_run:
            return _dry_run(args, splitter.plan(args.wheels), scratch)
        outcome = splitter.split(args.wheels, args.out, standard)
    return finish(args, outcome, closing=gain_text(args.wheels, outcome, args.out))


def _splitter(args: Namespace, scratch: Path) -> Splitter:
    splitter = Splitter(
        recipe_for=partial(wheel_recipe, args),
        scratch=scratch,
        progress=console(args),
        shared_from=args.supplying_wheels,
    )
    if args.reuse_native:
        return replace(splitter, earlier=EarlierNatives.read(args.native_wheel, scratch))
    return replace(splitter, given=[read_sound_wheel(path, scratch) for path in args.native_wheel])


def _dry_run(args: Namespace, plans: list[SplitPlan], scratch: Path) -> int:
    cuts = [cut for plan in plans for cut in plan.cuts]
    findings = [finding for plan in plans for finding in plan.findings]
    gpu_code = []
    for wheel in (wheel for plan in plans for wheel in plan.wheels):
        preview = preview_gpu_code([wheel], wheel_recipe(args, wheel.name), scratch)
        gpu_code += preview.code
        findings += preview.findings
    savings = [saving for cut in cuts for saving in module_savings(cut)]
    options = [option for plan in plans for option in plan.options]
    if args.json:
        files = [fields for cut in cuts for fields in placement_fields(cut)]
        show(to_json(files=files, findings=findings, gpu_code=gpu_code, module_savings=savings, options=options))
    else:
        show("\n".join(cut_text(cut, args.verbose) for cut in cuts))
        show(module_savings_text(savings, args.verbose))
        show(gpu_sizes_text(gpu_code))
        show(findings_text(findings, args.verbose))
        show(options_text(options))
    return 0
