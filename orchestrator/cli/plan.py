"""`plan`: show every job, and build nothing."""

import os
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from orchestrator.base.errors import InputError
from orchestrator.base.secrets import masker
from orchestrator.build.backend.environment import build_variables
from orchestrator.build.jobs.withheld import warn_in_plan
from orchestrator.build.planning.plan import JobSpec, enforce_rules, jobs_reached, option_states, plan_jobs
from orchestrator.cli import flags
from orchestrator.cli.common import cache_url, console, with_flags
from orchestrator.cli.report.output import show, to_json
from orchestrator.cli.report.plan import as_shown, job_fields, job_text, option_text, reached_text
from orchestrator.cli.source import (
    add_building_flags,
    add_configure_only,
    add_one_build_flags,
    load,
    opened,
    source_folder,
    stamp,
)
from orchestrator.publish.nightly.github import Workflow
from orchestrator.publish.nightly.versions import nightly_versions
from orchestrator.recipe.loading import named_recipe
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.validation import did_you_mean
from orchestrator.recipe.variables import option_names
from orchestrator.recipe.variants import select_variants, variants_of
from orchestrator.recipe.version import version_file

SHARED_FLAGS = flags.ALL_SHARED_FLAGS


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_building_flags(parser)
    add_one_build_flags(parser)
    flags.add_relocate(parser)
    add("--option", metavar="NAME", help="show where this option is on, and why")
    add("--against", metavar="OLD_RECIPE", help="show the jobs that differ from that recipe's")
    add("--format", choices=["text", "json", "github"], default="text", help="github: job matrices for Actions")
    add("--nightly", action="store_true", help="give the jobs nightly versions")
    flags.add_date(parser)
    add(
        "--index", metavar="DIR|URL", help="with --nightly: jobs keep the layout that this index has, and publish there"
    )
    add_configure_only(parser)


@dataclass(frozen=True)
class _View:
    fields: dict[str, object]
    text: str


def run(args: Namespace) -> int:
    if args.configure_only:
        # Imported late: planning alone needs nothing that builds.
        from orchestrator.cli import build

        return build.configure(args)
    if args.index and not args.nightly:
        raise InputError("--index is for a nightly's jobs.", "Add --nightly.")
    args.date = args.date or datetime.now(UTC).date()
    recipe = load(args).recipe
    jobs = _jobs(args, recipe, select_variants(recipe, args.variant, every_by_default=True))
    if args.option:
        view = _option_view(recipe, jobs, args.option)
    elif args.against:
        view = _edit_view(args, recipe, jobs)
    else:
        enforce_rules(jobs)
        warn_in_plan(source_folder(args), recipe, jobs, console(args))
        view = _jobs_view(args, recipe, jobs)
    if args.json or args.format != "text":
        enforce_rules(jobs)
        show(to_json(**view.fields))
    else:
        # The other two views are how one finds the cause of a broken rule, so people get them before the error.
        show(view.text)
        enforce_rules(jobs)
    return 0


def _jobs(args: Namespace, recipe: Recipe, variants: list[str]) -> list[JobSpec]:
    versions = dict.fromkeys(variants, stamp(args))
    if args.nightly:
        base = _base_version(args, recipe, variants)
        versions.update(nightly_versions(recipe, variants, base, args.date, args.serial or 1))
    own_python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return plan_jobs(recipe, versions, args.python or [own_python], os.environ)


def _base_version(args: Namespace, recipe: Recipe, variants: list[str]) -> str:
    if declared := version_file(recipe, source_folder(args)):
        return declared.written
    # Imported late, as above.
    from orchestrator.publish.nightly.base_version import base_version

    with opened(args, replace(load(args), recipe=recipe)) as project:
        return base_version(project, variants)


def _jobs_view(args: Namespace, recipe: Recipe, jobs: list[JobSpec]) -> _View:
    if args.format == "github":
        workflow = Workflow(_shared_arguments(args, recipe), args.out.as_posix(), _nightly_flags(args, recipe))
        return _View(workflow.matrices(jobs), "")
    fields, texts = [], []
    for job in jobs:
        variables = as_shown(build_variables(job, args.in_place), recipe)
        fields.append(job_fields(job, recipe, variables))
        texts.append(job_text(job, recipe, variables))
    return _View({"jobs": fields}, "\n".join(texts))


def _option_view(recipe: Recipe, jobs: list[JobSpec], name: str) -> _View:
    known = set(option_names(recipe)).union(*(job.settings for job in jobs))
    if name not in known:
        raise InputError(f"No job sets {name}, and no rule names it.", did_you_mean(name, sorted(known)))
    states = option_states(recipe, jobs, name)
    return _View({"option": name, "states": states}, option_text(name, states))


def _edit_view(args: Namespace, recipe: Recipe, jobs: list[JobSpec]) -> _View:
    old = with_flags(named_recipe(args.against).recipe, args)
    selected = {job.variant for job in jobs}
    old_variants = [name for name in variants_of(old) if not args.variant or name in selected]
    reached = jobs_reached(old, _jobs(args, old, old_variants), recipe, jobs)
    return _View({"reached": reached}, reached_text(reached))


def _nightly_flags(args: Namespace, recipe: Recipe) -> list[str]:
    """`all` would let `auto` choose afresh every night."""
    if not args.index or recipe.build.mode != "whole" or recipe.split.relocate != "auto":
        return []
    return [f"--index={args.index}", f"--date={args.date}", f"--serial={args.serial or 1}"]


def _shared_arguments(args: Namespace, recipe: Recipe) -> list[str]:
    """Return the arguments that every job of a workflow repeats."""
    source = args.source.as_posix()
    arguments = [f"./{source}" if source.startswith("-") else source]
    if args.recipe:
        arguments.append(f"--recipe={args.recipe}")
    if args.plat:
        arguments.append(f"--plat={args.plat}")
    # A build in two phases has one layout, and `native` has no flag for it.
    if args.relocate and recipe.build.mode == "whole":
        arguments.append(f"--relocate={args.relocate}")
    arguments += [f"--shared-from={args.shared_from}"] if args.shared_from else []
    arguments += ["--merge"] if args.merge else []
    if args.extract is not None:
        arguments.append("--extract" if args.extract else "--no-extract")
    url = cache_url(args)
    # A URL with credentials in it must reach the jobs through SPLIT_BUILD_CACHE_URL instead.
    if url and masker()(url) == url:
        arguments.append(f"--cache-url={url}")
    return arguments
