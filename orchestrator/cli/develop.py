"""`develop`: install the pair as an editable."""

from argparse import ArgumentParser, Namespace

from orchestrator.base.errors import InputError
from orchestrator.build.develop.editable import Editable, develop, environment_python
from orchestrator.build.jobs.matrix import prepare
from orchestrator.build.planning.project import Settings, open_project
from orchestrator.cli import flags, source
from orchestrator.cli.common import cache_dir, cache_url, console
from orchestrator.cli.report.output import fields_of, show, to_json
from orchestrator.recipe.variants import select_variants

SHARED_FLAGS = ("--cache-dir", "--recipe", "--python", "--variant")


def add_flags(parser: ArgumentParser) -> None:
    flags.add_source(parser)
    flags.add_native_wheel(parser)
    parser.add_argument("--debug", action="store_true", help="compile for a debugger, in trees of their own")
    parser.add_argument("--cache-url", metavar="URL", help="a shared cache (or SPLIT_BUILD_CACHE_URL)")
    parser.add_argument("--force", action="store_true", help="build from clean trees")


def run(args: Namespace) -> int:
    loaded = source.load(args)
    python = environment_python(args.python)
    variants = select_variants(loaded.recipe, args.variant, every_by_default=False)
    if len(variants) > 1:
        raise InputError("develop installs one variant.", f"Choose from {', '.join(variants)} with --variant.")
    if args.native_wheel and loaded.recipe.build.mode == "whole":
        hint = "This project builds whole wheels. Its recipe needs `[native.cmake]` or the like, or the two flags."
        raise InputError("--native-wheel serves a build in two phases.", hint)
    settings = Settings(cache_dir(args), cache_url(args), force=args.force)
    with open_project(source.source_folder(args), loaded, settings, console(args)) as project:
        (plan,) = prepare(project, dict.fromkeys(variants), [python])
        editable = develop(plan, args.native_wheel, args.debug)
    if args.json:
        show(to_json(**fields_of(editable)))
    elif not args.quiet:
        show(_summary(editable))
    return 0


def _summary(editable: Editable) -> str:
    lines = [f"{part.name} {part.version}: {part.action}" for part in editable.parts]
    lines.append(f"Edits to the .py files in {editable.source} are live in {editable.python}.")
    if editable.patched:
        lines.append("The recipe patches these, so run `split-build develop` again after editing one:")
        lines += [f"  {path}" for path in editable.patched]
    if editable.resolving_to_checkout:
        lines.append("In these, `Path(__file__).resolve()` leads to the checkout, which lacks the built files.")
        lines.append("If one needs those, list it under `develop.copy` in the recipe:")
        lines += [f"  {path}" for path in editable.resolving_to_checkout]
    if editable.compile_commands:
        lines.append(f"For clangd and editors: {editable.compile_commands}")
    return "\n".join(lines)
