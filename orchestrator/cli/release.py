"""`release`: make all the files of one version fit together, ready to upload."""

from argparse import ArgumentParser, Namespace
from functools import partial

from orchestrator.cli import flags
from orchestrator.cli.common import console, wheel_recipe
from orchestrator.cli.report.output import show, to_json
from orchestrator.cli.report.release import release_fields, release_text
from orchestrator.publish.release.assembly import assemble
from orchestrator.publish.release.sorting import distribution_paths
from orchestrator.split.finish.delivery import check_out_folder
from orchestrator.split.finish.standard import Standard

SHARED_FLAGS = ("--out", "--recipe")


def add_flags(parser: ArgumentParser) -> None:
    what = "pairs, whole wheels, the source package and any earlier native wheel that is pinned, or folders of them"
    parser.add_argument("files", nargs="+", type=flags.user_path, metavar="FILE|DIR", help=what)
    published = "files of this version that are uploaded already, and so must not change; repeatable"
    parser.add_argument(
        "--published", action="append", default=[], type=flags.user_path, metavar="FILE|DIR", help=published
    )
    flags.add_checking(parser)


def run(args: Namespace) -> int:
    check_out_folder(args.out)
    standard = Standard(for_pypi=args.for_pypi)
    files = distribution_paths(args.files)
    published = distribution_paths(args.published) if args.published else []
    release = assemble(files, args.out, partial(wheel_recipe, args), standard, console(args), published)
    if args.json:
        show(to_json(**release_fields(release)))
    elif not args.quiet:
        show(release_text(release, args.verbose))
    return 0
