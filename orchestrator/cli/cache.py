"""`cache`."""

import time
from argparse import Namespace

from orchestrator.cache.folder import list_items, prune
from orchestrator.cli.common import cache_dir
from orchestrator.errors import InputError
from orchestrator.report.output import show, size_text, table, to_json


def run(args: Namespace) -> int:
    folder, pruning = cache_dir(args), args.action == "prune"
    if pruning != (args.max_size is not None or args.max_age is not None):
        raise InputError("`cache prune` goes with --max-size or --max-age.", "`cache prune --max-size 0` empties it.")
    items = prune(folder, args.max_size, args.max_age) if pruning else list_items(folder)
    total = sum(item.size for item in items)
    if args.json:
        show(to_json(folder=folder, size=total, **{"removed" if pruning else "entries": items}))
    elif not args.quiet:
        show(
            table(
                [
                    [i.kind, size_text(i.size), time.strftime("%Y-%m-%d %H:%M", time.localtime(i.last_used)), i.label]
                    for i in items
                ]
            )
        )
        show(f"{'Removed' if pruning else 'Total:'} {size_text(total)} in {len(items)} entries, in {folder}")
    return 0
