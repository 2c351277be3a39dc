"""From shared flags to the values that the work takes, and from results to output."""

import os
from argparse import Namespace
from pathlib import Path

from msgspec.structs import replace

from orchestrator.base.errors import InputError
from orchestrator.base.files import is_url, is_writable, private_temporary_folder
from orchestrator.base.findings import errors_in, has_errors
from orchestrator.cli.report.outcome import outcome_text, saving_text
from orchestrator.cli.report.output import fields_of, findings_text, show, to_json
from orchestrator.cli.report.progress import Console
from orchestrator.formats.binaries.gpu_targets import EVERY_GPU, parse_gpu
from orchestrator.recipe.loading import recipe_for_wheel
from orchestrator.recipe.model import Accept, External, Recipe
from orchestrator.recipe.validation import check_code
from orchestrator.split.finish.delivery import check_out_folder
from orchestrator.split.finish.shipment import Outcome


def console(args: Namespace) -> Console:
    return Console(args.verbose, args.quiet)


def cache_dir(args: Namespace) -> Path:
    from platformdirs import user_cache_path

    for place in (args.cache_dir, os.environ.get("SPLIT_BUILD_CACHE_DIR")):
        if place and not is_url(place):
            return Path(place).expanduser().resolve()
    usual = user_cache_path("split-build", appauthor=False)
    # Containers and CI runners often have a home folder that cannot be written.
    return usual.resolve() if is_writable(usual) else private_temporary_folder() / "cache"


def cache_url(args: Namespace) -> str | None:
    as_folder = args.cache_dir if args.cache_dir and is_url(args.cache_dir) else None
    return args.cache_url or as_folder or os.environ.get("SPLIT_BUILD_CACHE_URL") or None


def with_flags(recipe: Recipe, args: Namespace) -> Recipe:
    """Flags that have a recipe key add to it, so that the work reads one place."""
    # A command has only some of these flags.
    given = vars(args)
    accepted = [_accept_rule(text) for text in given.get("accept", ())]
    excluded = [External(libraries=tuple(args.exclude))] if given.get("exclude") else []
    repair = replace(
        recipe.repair,
        plat=given.get("plat") or recipe.repair.plat,
        external=(*recipe.repair.external, *excluded),
        search=(*recipe.repair.search, *map(os.path.abspath, given.get("add_path", ()))),
    )
    debug_folder = given.get("debug_symbols") or recipe.split.debug_symbols
    merge = given.get("merge") or (recipe.split.merge and not given.get("relocate"))
    if merge and (given.get("relocate") or given.get("native_wheel") or recipe.split.optional):
        message = "Merging makes no pair, so it does not go with --relocate, --native-wheel or `split.optional`."
        raise InputError(message, "Leave one of them out.")
    extract = recipe.split.extract if given.get("extract") is None else args.extract
    # Merging needs every Python's wheel, and extracts, as `auto` does.
    relocate = "auto" if merge else given.get("relocate") or recipe.split.relocate
    if extract is None and relocate == "auto" and given.get("reuse_native"):
        extract = True  # even one Python has something to share with: the earlier release
    split = replace(
        recipe.split,
        merge=merge,
        relocate=relocate,
        extract=extract,
        shared_from=given.get("shared_from") or recipe.split.shared_from,
        gpu_arch=tuple(given.get("gpu_arch") or recipe.split.gpu_arch),
        gpu_variants=given.get("gpu_variants") or recipe.split.gpu_variants,
        max_size=recipe.split.max_size if given.get("max_size") is None else args.max_size,
        debug_symbols=os.path.abspath(debug_folder) if debug_folder else None,
    )
    if split.debug_symbols:
        check_out_folder(Path(split.debug_symbols), "--debug-symbols")
    if split.relocate == "bindings" and (split.optional or split.max_size is not None):
        asked = "`split.optional`" if split.optional else "--max-size"
        message = f"{asked} divides relocated libraries, and does not go with `--relocate bindings`."
        raise InputError(message, "Use `--relocate libraries` or `auto`.")
    if given.get("gpu_variants") and not split.gpu_arch:
        raise InputError("--gpu-variants needs to know the architectures.", "Add --gpu-arch, such as `--gpu-arch all`.")
    for word in split.gpu_arch:
        if word != EVERY_GPU:
            parse_gpu(word)  # a misspelt name must stop the run before a long build
    check = replace(recipe.check, accept=(*recipe.check.accept, *accepted))
    return replace(recipe, repair=repair, split=split, check=check)


def _accept_rule(text: str) -> Accept:
    code, _, pattern = text.partition(":")
    check_code(code, "--accept")
    return Accept(code=code, pattern=pattern or "*")


def wheel_recipe(args: Namespace, project: str) -> Recipe:
    return with_flags(recipe_for_wheel(project, args.recipe), args)


def finish(args: Namespace, outcome: Outcome, closing: str = "") -> int:
    """Report an outcome in the form that was asked for, and return the exit status."""
    if args.json:
        show(to_json(**fields_of(outcome)))
    elif args.quiet:
        show(findings_text(errors_in(outcome.findings)))
    else:
        show(outcome_text(outcome, args.verbose))
        show(closing or saving_text(outcome))
    return int(has_errors(outcome.findings))
