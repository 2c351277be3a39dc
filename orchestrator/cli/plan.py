"""`plan`: show every job, and build nothing."""

import os
import sys
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime

from orchestrator.building.plan import Job, enforce_rules, jobs_reached, option_states, plan_jobs
from orchestrator.cli import flags
from orchestrator.cli.common import cache_url, with_flags
from orchestrator.cli.source import (
    add_building_flags,
    add_configure_only,
    add_one_build_flags,
    load,
    source_folder,
    stamp,
)
from orchestrator.errors import InputError
from orchestrator.nightly.github import matrices
from orchestrator.nightly.versions import nightly_versions
from orchestrator.recipe.loading import named_recipe
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.validation import did_you_mean
from orchestrator.recipe.variables import option_names
from orchestrator.recipe.variants import select_variants, variants_of
from orchestrator.recipe.version import version_file
from orchestrator.report.output import show, to_json
from orchestrator.report.plan import job_fields, jobs_text, option_text, reached_text
from orchestrator.system.secrets import masker

SHARED_FLAGS = flags.ALL_SHARED_FLAGS


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_building_flags(parser)
    add_one_build_flags(parser)
    add("--option", metavar="NAME", help="show where this option is on, and why")
    add("--against", metavar="OLD_RECIPE", help="show the jobs that the edit since then reaches")
    add("--format", choices=["text", "json", "github"], default="text", help="github: job matrices for Actions")
    add("--nightly", action="store_true", help="give the jobs nightly versions")
    flags.add_date(parser)
    add_configure_only(parser)


def run(args: Namespace) -> int:
    if args.configure_only:
        from orchestrator.cli import build

        return build.configure(args)
    recipe = load(args).recipe
    jobs = _jobs(args, recipe, select_variants(recipe, args.variant, every_by_default=True))
    if args.option:
        fields, text = _option(recipe, jobs, args.option)
    elif args.against:
        old = with_flags(named_recipe(args.against).recipe, args)
        selected = {job.variant for job in jobs}
        old_jobs = _jobs(args, old, [name for name in variants_of(old) if not args.variant or name in selected])
        reached = jobs_reached(old, old_jobs, recipe, jobs)
        fields, text = {"reached": reached}, reached_text(reached)
    else:
        enforce_rules(jobs)
        fields, text = {"jobs": [job_fields(job, recipe) for job in jobs]}, jobs_text(jobs, recipe)
        if args.format == "github":
            fields = matrices(jobs, _shared_arguments(args), args.out.as_posix())
    as_json = args.json or args.format != "text"
    # The two views are how one finds the cause of a broken rule, so people get them before the error.
    show("" if as_json else text)
    enforce_rules(jobs)
    show(to_json(**fields) if as_json else "")
    return 0


def _jobs(args: Namespace, recipe: Recipe, variants: list[str]) -> list[Job]:
    versions = dict.fromkeys(variants, stamp(args))
    if args.nightly:
        declared = version_file(recipe, source_folder(args))
        if not declared:
            raise InputError("The source declares no version to date.", "Set `project.version-file` in the recipe.")
        versions.update(
            nightly_versions(recipe, variants, declared[1], args.date or datetime.now(UTC).date(), args.serial or 1)
        )
    return plan_jobs(recipe, versions, args.python or ["{}.{}".format(*sys.version_info)], os.environ)


def _option(recipe: Recipe, jobs: list[Job], name: str) -> tuple[dict[str, object], str]:
    known = {*option_names(recipe), *(variable for job in jobs for variable in job.settings)}
    if name not in known:
        raise InputError(f"No job sets {name}, and no rule names it.", did_you_mean(name, sorted(known)))
    states = option_states(recipe, jobs, name)
    return {"option": name, "states": states}, option_text(name, states)


def _shared_arguments(args: Namespace) -> list[str]:
    url = cache_url(args)
    # A URL with credentials in it must reach the jobs through SPLIT_BUILD_CACHE_URL instead.
    flags = {"recipe": args.recipe, "plat": args.plat, "cache-url": url if url and masker()(url) == url else None}
    source = args.source.as_posix()
    return [f"./{source}" if source.startswith("-") else source, *(f"--{k}={v}" for k, v in flags.items() if v)]
