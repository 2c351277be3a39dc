"""`nightly`: build, verify and publish the whole matrix."""

import os
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.base.errors import InputError
from orchestrator.base.secrets import masker
from orchestrator.build.jobs.native_source import NativeSource
from orchestrator.build.planning.project import SourceProject
from orchestrator.cli import build, flags
from orchestrator.cli.report.nightly import manifest_fields, summary_page, summary_text
from orchestrator.cli.report.output import show, to_json
from orchestrator.cli.source import add_building_flags, add_configure_only, load, opened
from orchestrator.publish.index.storage import open_storage
from orchestrator.publish.nightly.results import NightlyReport, NightlyRequest
from orchestrator.publish.nightly.run import run_nightly
from orchestrator.recipe.variants import select_variants
from orchestrator.split.finish.delivery import deliver_reports

SHARED_FLAGS = flags.ALL_SHARED_FLAGS


def add_flags(parser: ArgumentParser) -> None:
    add_building_flags(parser)
    at_once = "builds at once (default: the cores, up to 4; 1 with MAX_JOBS)"
    parser.add_argument("--jobs", "-j", type=flags.count, metavar="N", help=at_once)
    flags.add_date(parser)
    flags.add_index(parser)
    flags.add_relocate(parser)
    flags.add_reusable_natives(parser)
    flags.add_gpu_arch(parser)
    flags.add_shrinking(parser)
    add_configure_only(parser)


def run(args: Namespace) -> int:
    if args.configure_only:
        return build.configure(args)
    if args.keep and not args.index:
        raise InputError("--keep prunes an index, and none was given.", "Add --index.")
    if args.native_wheel and not args.reuse_native:
        raise InputError("A nightly takes --native-wheel only as an earlier one to keep.", "Add --reuse-native.")
    with opened(args, load(args)) as project:
        report = run_nightly(project, _request(args, project))
        manifest = to_json(**manifest_fields(report))
        _write_reports(args.out, manifest, report, project.scratch)
    if args.json:
        show(manifest)
    elif not args.quiet:
        show(summary_text(report))
    return int(any(job.status != "ok" for job in report.jobs))


def _request(args: Namespace, project: SourceProject) -> NightlyRequest:
    return NightlyRequest(
        variants=select_variants(project.recipe, args.variant, every_by_default=True),
        pythons=args.python,
        out=args.out,
        day=args.date or datetime.now(UTC).date(),
        serial=args.serial,
        parallel=args.jobs,
        index=open_storage(args.index) if args.index else None,
        keep=args.keep,
        native=NativeSource.reusing(args.native_wheel, project) if args.reuse_native else NativeSource(),
    )


def _write_reports(out: Path, manifest: str, report: NightlyReport, scratch: Path) -> None:
    summary = masker()(summary_page(report))
    texts = {"nightly-manifest.json": f"{manifest}\n", "nightly-summary.md": summary}
    deliver_reports(texts, out, scratch)
    if job_page := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(job_page).open("a", encoding="utf-8") as page:
            page.write(summary)
