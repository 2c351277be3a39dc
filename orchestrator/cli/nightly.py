"""`nightly`: build, verify and publish the whole matrix."""

import os
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.cli import build, flags
from orchestrator.cli.source import add_building_flags, add_configure_only, load, opened
from orchestrator.errors import InputError
from orchestrator.index.storage import open_storage
from orchestrator.nightly.run import Request, run_nightly
from orchestrator.recipe.variants import select_variants
from orchestrator.report.nightly import manifest_fields, summary_markdown
from orchestrator.report.output import show, to_json
from orchestrator.system.files import write_whole
from orchestrator.system.secrets import masker

SHARED_FLAGS = flags.ALL_SHARED_FLAGS


def add_flags(parser: ArgumentParser) -> None:
    add_building_flags(parser)
    at_once = "builds at once (default: the cores, up to 4)"
    parser.add_argument("--jobs", "-j", type=flags.count, metavar="N", help=at_once)
    flags.add_date(parser)
    flags.add_index(parser)
    add_configure_only(parser)


def run(args: Namespace) -> int:
    if args.configure_only:
        return build.configure(args)
    if args.keep and not args.index:
        raise InputError("--keep prunes an index, and none was given.", "Add --index.")
    loaded = load(args)
    request = Request(
        variants=select_variants(loaded.recipe, args.variant, every_by_default=True),
        pythons=args.python,
        out=args.out,
        day=args.date or datetime.now(UTC).date(),
        serial=args.serial,
        parallel=args.jobs,
        index=open_storage(args.index) if args.index else None,
        keep=args.keep,
    )
    with opened(args, loaded) as project:
        night = run_nightly(project, request)
    manifest, summary = map(masker(), (to_json(**manifest_fields(night)), summary_markdown(night)))
    write_whole(args.out / "nightly-manifest.json", f"{manifest}\n".encode())
    write_whole(args.out / "nightly-summary.md", summary.encode())
    if job_page := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(job_page).open("a", encoding="utf-8") as page:
            page.write(summary)
    show(manifest if args.json else "" if args.quiet else summary.partition("\n### Libraries")[0])
    return int(any(job.status != "ok" for job in night.jobs))
