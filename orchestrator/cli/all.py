"""`all`: build, repair and verify a pair."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from orchestrator.base.findings import Finding
from orchestrator.build.jobs.native_source import NativeSource
from orchestrator.cli import build, flags, source
from orchestrator.cli.common import finish
from orchestrator.cli.report.outcome import release_next, saving_text
from orchestrator.split.finish.shipment import Outcome

SHARED_FLAGS = flags.ALL_SHARED_FLAGS


def add_flags(parser: ArgumentParser) -> None:
    source.add_building_flags(parser)
    source.add_one_build_flags(parser)
    source.add_install(parser)
    flags.add_relocate(parser)
    flags.add_reusable_natives(parser)
    flags.add_gpu_arch(parser)
    flags.add_shrinking(parser)
    source.add_configure_only(parser)
    parser.add_argument("--no-verify", action="store_true", help="do not verify")


def run(args: Namespace) -> int:
    if args.configure_only:
        return build.configure(args)
    with build.planned(args) as (project, plans):
        if args.reuse_native:
            native = NativeSource.reusing(args.native_wheel, project)
        else:
            native = NativeSource(prebuilt=build.one_prebuilt_native(args.native_wheel, plans))
        outcome = build.build_pairs(args, plans, "none" if args.no_verify else "full", native)
    outcome.findings += _about_other_wheels(outcome)
    return finish(args, outcome, closing=_closing(outcome, args.out))


def _closing(outcome: Outcome, out: Path) -> str:
    is_one_release = all(wheel.path.parent == out and not wheel.gpu_arch for wheel in outcome.wheels)
    return "\n".join(filter(None, [saving_text(outcome), release_next(out) if is_one_release else ""]))


def _about_other_wheels(outcome: Outcome) -> list[Finding]:
    """Warn of wheels of this version, already in --out, with which the new ones make no sound release."""
    paths = [wheel.path for wheel in outcome.wheels]
    folders = {path.parent for path in paths}
    has_others = any(path not in paths for folder in folders for path in folder.glob("*.whl"))
    if not has_others:
        return []
    # Imported late, because start-up time counts in a run that builds nothing.
    from orchestrator.audit.check.together import partly_split_findings

    return partly_split_findings(paths, folders)
