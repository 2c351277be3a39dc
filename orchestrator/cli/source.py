"""What the commands that take a SOURCE share."""

import os
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import msgspec

from orchestrator.base.errors import InputError
from orchestrator.base.files import is_url
from orchestrator.build.planning.project import Settings, SourceProject, open_project
from orchestrator.cli import flags
from orchestrator.cli.common import cache_dir, cache_url, console, with_flags
from orchestrator.host.compilers import installed_languages
from orchestrator.recipe.loading import LoadedRecipe, bundled_recipes, recipe_for_source
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.version import normal_version
from orchestrator.split.finish.delivery import check_out_folder


def add_building_flags(parser: ArgumentParser) -> None:
    flags.add_source(parser)
    flags.add_plat(parser)
    parser.add_argument("--cache-url", metavar="URL", help="a shared cache (or SPLIT_BUILD_CACHE_URL)")
    parser.add_argument("--force", action="store_true", help="ignore the cache, and build from clean trees")
    parser.set_defaults(in_place=False, set_version=None, index=None)


def add_one_build_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--in-place", action="store_true", help="build and clean in the checkout, not in a mirror")
    parser.add_argument("--set-version", metavar="VERSION", help="stamp the wheels with this version")


def add_configure_only(parser: ArgumentParser) -> None:
    parser.add_argument("--configure-only", action="store_true", help="only configure, every variant by default")


def add_install(parser: ArgumentParser) -> None:
    parser.add_argument("--install", action="store_true", help="install the result into the active environment")


def source_folder(args: Namespace) -> Path:
    source: Path = args.source
    if source.is_dir():
        return source
    # An installed tool has the example too.
    example = bundled_recipes().get(source.as_posix().removeprefix("recipes/"))
    if example and example.with_name("setup.py").exists():
        return example.parent
    hint = (
        "To cut a finished wheel, use `split-build split`."
        if source.suffix == ".whl"
        else "Give the project's source folder. Unpack a source package first."
    )
    raise InputError(f"{source} is not a folder.", hint)


def load(args: Namespace) -> LoadedRecipe:
    loaded = recipe_for_source(source_folder(args), args.recipe)
    recipe = _as_pip_builds(loaded.recipe) if loaded.is_default else loaded.recipe
    recipe = with_flags(recipe, args)
    if recipe.split.merge and recipe.build.mode != "whole":
        raise InputError(
            "Merging needs whole wheels, and two phases make a pair.", 'Set `mode = "whole"` under `[build]`.'
        )
    return replace(loaded, recipe=recipe)


def _as_pip_builds(recipe: Recipe) -> Recipe:
    """pip demands no compiler that the build does not run."""
    build = msgspec.structs.replace(recipe.build, compilers=installed_languages(recipe.build.compilers, os.environ))
    return msgspec.structs.replace(recipe, build=build)


def opened(args: Namespace, loaded: LoadedRecipe) -> AbstractContextManager[SourceProject]:
    check_out_folder(args.out)
    indexes = [Path(args.index)] if args.index and not is_url(args.index) else []
    settings = Settings(cache_dir(args), cache_url(args), indexes, bool(args.in_place), bool(args.force), args.out)
    return open_project(source_folder(args), loaded, settings, console(args))


def stamp(args: Namespace) -> str | None:
    if args.set_version and not normal_version(args.set_version):
        raise InputError(f"--set-version {args.set_version} is not a version.", "Write it like 2.6.0.dev20250101+cpu.")
    return normal_version(args.set_version) if args.set_version else None
