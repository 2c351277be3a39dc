"""`cache`: list or prune the cache."""

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from orchestrator.base.errors import InputError
from orchestrator.cli import flags
from orchestrator.cli.common import cache_dir
from orchestrator.cli.report.output import show, size_text, table, to_json
from orchestrator.host.cache import CacheItem, list_items, prune
from orchestrator.recipe.sizes import quantity_of

SHARED_FLAGS = ("--cache-dir",)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400, "w": 604800}


def _age(text: str) -> int:
    seconds = quantity_of(text, _SECONDS)
    if seconds is None:
        raise ArgumentTypeError(f"{text!r} is not like 12h or 30d")
    return seconds


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list", "prune"], default="list")
    parser.add_argument("--max-size", type=flags.size, metavar="SIZE", help="prune until the rest fits, such as 20GB")
    parser.add_argument("--max-age", type=_age, metavar="AGE", help="prune what was last used longer ago, such as 30d")


def run(args: Namespace) -> int:
    folder = cache_dir(args)
    has_limit = args.max_size is not None or args.max_age is not None
    if has_limit != (args.action == "prune"):
        raise InputError("`cache prune` goes with --max-size or --max-age.", "`cache prune --max-size 0` empties it.")
    if args.action == "prune":
        items, field, heading = prune(folder, args.max_size, args.max_age), "removed", "Removed"
    else:
        items, field, heading = list_items(folder), "entries", "Total:"
    total = sum(item.size for item in items)
    if args.json:
        show(to_json(folder=folder, size=total, **{field: items}))
    elif not args.quiet:
        show(table([_row(item) for item in items]))
        show(f"{heading} {size_text(total)} in {len(items)} entries, in {folder}")
    return 0


def _row(item: CacheItem) -> list[str]:
    last_used = time.strftime("%Y-%m-%d %H:%M", time.localtime(item.last_used))
    return [item.kind, size_text(item.size), last_used, item.label]
