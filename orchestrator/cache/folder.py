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

from orchestrator.cache.store import ENTRY_FILE, STORE_FOLDER, CacheEntry, entry_lock
from orchestrator.system import records
from orchestrator.system.files import partial_name, remove, write_whole

_TREE = "tree"
_STATE_SUFFIX = ".state.json"
_OBJECTS = "objects"
_OBJECTS_FOLDER = "objects-v1"
OWN_FOLDERS = ("scratch", "trees", STORE_FOLDER, _OBJECTS_FOLDER)
_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n# Made by split-build. Safe to delete when no build runs.\n"


@dataclass(frozen=True)
class CacheItem:
    kind: str
    label: str
    size: int
    last_used: float
    path: Path


def project_folder(cache_dir: Path, project: str, source: Path) -> Path:
    """Stable for one checkout, because compilers, Ninja and ccache all remember absolute paths."""
    return cache_dir / "trees" / f"{project}-{hashlib.sha256(os.fsencode(source)).hexdigest()[:8]}"


def use_objects(cache_dir: Path, project: str) -> Path:
    """Return the folder in which ccache keeps a project's objects, and mark it as used now."""
    folder = cache_dir / _OBJECTS_FOLDER / project
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    return folder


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


def list_items(cache_dir: Path) -> list[CacheItem]:
    """Return the store's entries, the trees and each project's objects, the least recently used first."""
    return sorted([*_entries(cache_dir), *_trees(cache_dir), *_objects(cache_dir)], key=lambda item: item.last_used)


def prune(cache_dir: Path, max_size: int | None, max_age: float | None) -> list[CacheItem]:
    """Remove what is too old, then the least recently used until the rest fits. Trees in use stay."""
    items = list_items(cache_dir)
    total = sum(item.size for item in items)
    removed = []
    for item in items:
        is_too_old = max_age is not None and time.time() - item.last_used >= max_age
        is_too_much = max_size is not None and total > max_size
        if (is_too_old or is_too_much) and _remove_unless_in_use(item):
            total -= item.size
            removed.append(item)
    return removed


def _remove_unless_in_use(item: CacheItem) -> bool:
    if item.kind == _OBJECTS:
        # A ccache that is running makes the folder anew. It only misses what was there.
        with suppress(FileNotFoundError):
            remove(item.path.rename(partial_name(item.path)))
        return True
    if item.kind != _TREE:
        with entry_lock(item.path):
            remove(item.path)
        return True
    try:
        with tree_lock(item.path).acquire(timeout=0):
            for part in _parts(item.path):
                remove(part)
    except Timeout:
        return False
    return True


def _entries(cache_dir: Path) -> Iterator[CacheItem]:
    for folder in (cache_dir / STORE_FOLDER).glob("*/*/"):
        # Another run may remove an entry at any time.
        with suppress(FileNotFoundError):
            entry = records.load(folder / ENTRY_FILE, CacheEntry)
            label = entry.label if entry else "(unfinished)"
            touched = folder / ENTRY_FILE if entry else folder
            yield CacheItem(folder.parent.name, label, _size(folder), touched.stat().st_mtime, folder)


def _trees(cache_dir: Path) -> Iterator[CacheItem]:
    root = cache_dir / "trees"
    last_used = {}
    # A build in place has an environment here, and no mirror with a state.
    for suffix in (".env", _STATE_SUFFIX):
        for mark in root.glob(f"*/*/*{suffix}"):
            last_used[mark.with_name(mark.name.removesuffix(suffix))] = mark.stat().st_mtime
    for tree, time_used in last_used.items():
        size = sum(_size(part) for part in _parts(tree))
        yield CacheItem(_TREE, tree.relative_to(root).as_posix(), size, time_used, tree)


def _objects(cache_dir: Path) -> Iterator[CacheItem]:
    for folder in (cache_dir / _OBJECTS_FOLDER).glob("*/"):
        with suppress(FileNotFoundError):
            yield CacheItem(_OBJECTS, folder.name, _size(folder), folder.stat().st_mtime, folder)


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
