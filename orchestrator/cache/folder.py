"""The cache folder: its layout, each run's scratch space, and listing and pruning."""

import glob
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.cache.store import ENTRY_FILE, STORE_FOLDER, Entry, entry_lock
from orchestrator.system import records
from orchestrator.system.files import remove, write_whole

_STATE_SUFFIX = ".state.json"
OWN_FOLDERS = ("scratch", "trees", STORE_FOLDER)
_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n# Made by split-build. Safe to delete when no build runs.\n"


@dataclass(frozen=True)
class Item:
    kind: str
    label: str
    size: int
    last_used: float
    path: Path


def project_folder(cache_dir: Path, project: str, source: Path) -> Path:
    """Stable for one checkout, because compilers, Ninja and ccache all remember absolute paths."""
    return cache_dir / "trees" / f"{project}-{hashlib.sha256(os.fsencode(source)).hexdigest()[:8]}"


def tree_lock(tree: Path) -> FileLock:
    return FileLock(tree.with_name(f"{tree.name}.lock"))


@contextmanager
def run_scratch(cache_dir: Path) -> Iterator[Path]:
    """A folder on the cache's file system. Those that killed runs left behind are removed."""
    parent = cache_dir / "scratch"
    for folder in (cache_dir / name for name in OWN_FOLDERS):
        if not (folder / "CACHEDIR.TAG").exists():
            write_whole(folder / "CACHEDIR.TAG", _TAG)
    for old in parent.glob("run-*/"):
        with suppress(Timeout), tree_lock(old).acquire(timeout=0):
            _discard(old)
    own = parent / f"run-{os.urandom(6).hex()}"
    with tree_lock(own):
        own.mkdir()
        try:
            yield own
        finally:
            _discard(own)


def _discard(scratch: Path) -> None:
    with suppress(OSError):
        remove(scratch)
        Path(tree_lock(scratch).lock_file).unlink()


def list_items(cache_dir: Path) -> list[Item]:
    """The least recently used first."""
    items = []
    for folder in (cache_dir / STORE_FOLDER).glob("*/*/"):
        with suppress(FileNotFoundError):
            entry = records.load(folder / ENTRY_FILE, Entry)
            used = (folder / ENTRY_FILE if entry else folder).stat().st_mtime
            if folder.is_dir():
                items.append(
                    Item(folder.parent.name, entry.label if entry else "(unfinished)", _size(folder), used, folder)
                )
    # A build in place has an environment here, and no mirror.
    marks = [*(cache_dir / "trees").glob("*/*/*.env"), *(cache_dir / "trees").glob(f"*/*/*{_STATE_SUFFIX}")]
    last_used = {mark.with_name(mark.name.partition(".")[0]): mark.stat().st_mtime for mark in marks}
    for tree, used in last_used.items():
        label = tree.relative_to(cache_dir / "trees").as_posix()
        items.append(Item("tree", label, sum(map(_size, _parts(tree))), used, tree))
    return sorted(items, key=lambda item: item.last_used)


def prune(cache_dir: Path, max_size: int | None, max_age: float | None) -> list[Item]:
    """Remove what is too old, then the least recently used until the rest fits. Trees in use stay."""
    items = list_items(cache_dir)
    total = sum(item.size for item in items)
    removed = []
    for item in items:
        too_old = max_age is not None and time.time() - item.last_used >= max_age
        if too_old or (max_size is not None and total > max_size):
            is_tree = item.kind == "tree"
            with suppress(Timeout), tree_lock(item.path).acquire(timeout=0) if is_tree else entry_lock(item.path):
                for part in _parts(item.path) if is_tree else [item.path]:
                    remove(part)
                total -= item.size
                removed.append(item)
    return removed


def _parts(tree: Path) -> list[Path]:
    """Return the tree and all that lies beside it. Its state comes first, so that half a tree is never trusted."""
    beside = [path for path in tree.parent.glob(f"{glob.escape(tree.name)}.*") if path.suffix != ".lock"]
    return [tree.with_name(tree.name + _STATE_SUFFIX), *beside, tree]


def _size(path: Path) -> int:
    total = 0
    for parent, _, names in os.walk(path):
        with suppress(FileNotFoundError):
            total += sum(os.lstat(os.path.join(parent, name)).st_size for name in names)
    return total
