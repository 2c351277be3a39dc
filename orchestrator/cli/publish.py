"""`publish`: add finished wheels to a static index."""

from argparse import ArgumentParser, Namespace
from functools import partial

from orchestrator.base.errors import InputError
from orchestrator.cli import flags
from orchestrator.cli.common import console, wheel_recipe
from orchestrator.cli.report.output import fields_of, show, to_json
from orchestrator.cli.report.release import published_text
from orchestrator.publish.index.storage import Folder, open_storage
from orchestrator.publish.release.publishing import check_and_publish, paths_by_index
from orchestrator.recipe.validation import DEFAULT_VARIANT, is_variant_name
from orchestrator.split.finish.standard import Standard

SHARED_FLAGS = ("--variant", "--recipe")


def add_flags(parser: ArgumentParser) -> None:
    what = "wheels and source packages, or folders of them"
    parser.add_argument("files", nargs="+", type=flags.user_path, metavar="FILE|DIR", help=what)
    flags.add_index(parser)
    flags.add_checking(parser)


def run(args: Namespace) -> int:
    variant, *more = args.variant or [DEFAULT_VARIANT]
    if not args.index:
        raise InputError("publish needs an index.", "Give --index, with a folder or a URL.")
    if more or not is_variant_name(variant):
        raise InputError("publish takes one variant's name, and no glob.", "Give --variant once, or leave it out.")
    paths = paths_by_index(args.files, variant)
    storage = open_storage(args.index)
    result = check_and_publish(
        paths,
        storage,
        keep=args.keep,
        recipe_for=partial(wheel_recipe, args),
        standard=Standard(for_pypi=args.for_pypi),
        progress=console(args),
    )
    if args.json:
        show(to_json(**fields_of(result)))
    elif not args.quiet:
        # The address at which a bucket is served cannot be known.
        urls = [storage.url_of(index) for index in paths] if isinstance(storage, Folder) else []
        show(published_text(result, urls, args.verbose))
    return 0
