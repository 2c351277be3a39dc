"""From shared flags to the values that the pipeline takes, and from results to output."""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.findings import has_errors
from orchestrator.pipeline.results import Outcome
from orchestrator.recipe.loading import recipe_for_wheel
from orchestrator.recipe.model import Accept, External, Recipe
from orchestrator.recipe.validation import check_code
from orchestrator.report.findings import findings_text
from orchestrator.report.outcome import outcome_text
from orchestrator.report.output import fields_of, show, to_json
from orchestrator.report.progress import Console
from orchestrator.urls import is_url
from orchestrator.wheels.model import Wheel


def console(args: Namespace) -> Console:
    return Console(args.verbose, args.quiet)


def cache_dir(args: Namespace) -> Path:
    from platformdirs import user_cache_path

    given = next(
        (place for place in (args.cache_dir, os.environ.get("SPLIT_BUILD_CACHE_DIR")) if place and not is_url(place)),
        None,
    )
    return (Path(given).expanduser() if given else user_cache_path("split-build", appauthor=False)).resolve()


def cache_url(args: Namespace) -> str | None:
    as_folder = args.cache_dir if args.cache_dir and is_url(args.cache_dir) else None
    return args.cache_url or as_folder or os.environ.get("SPLIT_BUILD_CACHE_URL") or None


def with_flags(recipe: Recipe, args: Namespace) -> Recipe:
    """Flags that have a recipe key add to it, so that the pipeline reads one place."""
    accepted = [
        Accept(code=code, pattern=glob or "*") for code, _, glob in (text.partition(":") for text in args.accept)
    ]
    for rule in accepted:
        check_code(rule.code, "--accept")
    excluded = [External(libraries=tuple(args.exclude))] if args.exclude else []
    repair = replace(
        recipe.repair,
        plat=args.plat or recipe.repair.plat,
        external=(*recipe.repair.external, *excluded),
        search=(*recipe.repair.search, *map(os.path.abspath, args.add_path)),
    )
    return replace(recipe, repair=repair, check=replace(recipe.check, accept=(*recipe.check.accept, *accepted)))


def wheel_recipe(args: Namespace, project: str) -> Recipe:
    return with_flags(recipe_for_wheel(project, args.recipe), args)


def finish(args: Namespace, outcome: Outcome) -> int:
    if args.json:
        show(to_json(**fields_of(outcome)))
    elif args.quiet:
        show(findings_text([finding for finding in outcome.findings if finding.severity == "error"]))
    else:
        show(outcome_text(outcome, args.verbose))
    return int(has_errors(outcome.findings))


def project_of(wheels: Sequence[Wheel]) -> str:
    """Whose recipe applies to a set: the first pair's, or else the first wheel's."""
    return next((wheel.manifest.project for wheel in wheels if wheel.manifest), wheels[0].name)
