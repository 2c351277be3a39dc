"""The cache: its folder, the store of wheels in it, and a store that machines share."""

import glob
import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from filelock import FileLock, Timeout

from orchestrator.base import records
from orchestrator.base.errors import InputError
from orchestrator.base.files import (
    empty_folder,
    is_partial,
    link_or_copy,
    local_folder,
    new_folder,
    open_url,
    partial_name,
    remove,
    sha256_of,
    write_whole,
)
from orchestrator.base.progress import Progress

# A cache that machines share, in a folder or at an fsspec URL. When it fails, the build goes on without it.


class _LocalFiles:
    """The three calls of fsspec that we use, so that a plain folder needs no extra."""

    def cat_file(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def get_file(self, path: str, target: str) -> None:
        shutil.copyfile(path, target)

    def put_file(self, source: str, path: str) -> None:
        # Other machines may be reading it, or writing the same entry.
        partial = Path(f"{path}.{os.urandom(8).hex()}")
        partial.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, partial)
        partial.replace(path)


class Remote:
    def __init__(self, url: str, progress: Progress) -> None:
        self._url, self._progress = url, progress
        folder = local_folder(url)
        self._files: Any
        self._files, root = (_LocalFiles(), str(folder)) if folder else open_url(url)
        self._root = f"{root}/store-v1"
        self._down = False

    def download(self, name: str, folder: Path) -> bool:
        """Fetch an entry into `folder`, for the caller to check. A damaged or absent one is a miss."""
        if self._down:
            return False
        with self._surviving(), suppress(FileNotFoundError, json.JSONDecodeError, KeyError):
            text = self._files.cat_file(f"{self._root}/{name}/entry.json")
            entry = json.loads(text)
            empty_folder(folder)
            if entry["filename"] and entry["sha256"].isalnum():
                self._files.get_file(f"{self._root}/{name}/{entry['sha256']}", str(folder / entry["sha256"]))
            (folder / "entry.json").write_bytes(text)
            return True
        return False

    def upload(self, name: str, folder: Path, wheel_name: str | None) -> None:
        if self._down:
            return
        # A wheel is stored under its own hash, and first, so racing writers cannot mix their halves.
        with self._surviving():
            for file in filter(None, (wheel_name, "entry.json")):
                self._files.put_file(str(folder / file), f"{self._root}/{name}/{file}")

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each fsspec backend raises its own kinds
            self._down = True
            self._progress.warn(f"The shared cache at {self._url} is unavailable ({error}); building locally.")


# The content-addressed store: one folder an entry, under its kind and key.

STORE_FOLDER = "store-v1"
ENTRY_FILE = "entry.json"

Notes = TypeVar("Notes")


class CacheEntry(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    label: str
    data: str = ""
    """Notes in JSON, whose form belongs to the entry's kind."""
    filename: str | None = None
    sha256: str = ""
    """Of the wheel; without one, of `data`."""


@dataclass(frozen=True)
class CachedWheel(Generic[Notes]):
    path: Path
    """The caller's own link to the wheel, which pruning cannot take away."""
    sha256: str
    notes: Notes


class Store:
    """An entry that fails its check, or whose notes have another form, counts as absent."""

    def __init__(self, cache_dir: Path, scratch: Path, remote: Remote | None) -> None:
        self._root = cache_dir / STORE_FOLDER
        self._scratch = scratch
        self._remote = remote

    def get(self, kind: str, key: str, form: type[Notes]) -> Notes | None:
        with self._opened(kind, key) as entry:
            return records.decode(entry.data, form) if entry else None

    def get_wheel(self, kind: str, key: str, form: type[Notes]) -> CachedWheel[Notes] | None:
        with self._opened(kind, key) as entry:
            if entry is None or entry.filename is None:
                return None
            notes = records.decode(entry.data, form)
            if notes is None:
                return None
            own = link_or_copy(self._root / kind / key / entry.sha256, new_folder(self._scratch) / entry.filename)
            return CachedWheel(own, entry.sha256, notes)

    def put(self, kind: str, key: str, label: str, notes: object) -> None:
        data = records.encode(notes).decode()
        self._write(kind, key, CacheEntry(label=label, data=data, sha256=records.digest(data)), None)

    def put_wheel(self, kind: str, key: str, wheel: Path, notes: object) -> str:
        """Store a wheel that will not be changed in place, and return its SHA-256."""
        data = records.encode(notes).decode()
        entry = CacheEntry(label=wheel.name, data=data, filename=wheel.name, sha256=sha256_of(wheel))
        self._write(kind, key, entry, wheel)
        return entry.sha256

    @contextmanager
    def _opened(self, kind: str, key: str) -> Iterator[CacheEntry | None]:
        folder = self._root / kind / key
        with entry_lock(folder):
            entry = _checked(folder)
            if entry is None and self._remote and self._remote.download(f"{kind}/{key}", folder):
                entry = _checked(folder)
            if entry:
                # Pruning goes by this time.
                os.utime(folder / ENTRY_FILE)
            else:
                remove(folder)
            yield entry

    def _write(self, kind: str, key: str, entry: CacheEntry, wheel: Path | None) -> None:
        folder = self._root / kind / key
        with entry_lock(folder):
            empty_folder(folder)
            if wheel:
                link_or_copy(wheel, folder / entry.sha256)
            # The entry exists from the moment that this file does.
            records.save(folder / ENTRY_FILE, entry)
            if self._remote:
                self._remote.upload(f"{kind}/{key}", folder, entry.sha256 if wheel else None)


def entry_lock(folder: Path) -> FileLock:
    """One lock for each of 256 groups of keys, so that lock files do not pile up."""
    return FileLock(folder.parent.parent / "locks" / folder.name[:2])


def _checked(folder: Path) -> CacheEntry | None:
    entry = records.load(folder / ENTRY_FILE, CacheEntry)
    if entry is None:
        return None
    if not entry.filename:
        return entry if records.digest(entry.data) == entry.sha256 else None
    # An entry from a shared cache must not name a file outside its folder.
    if not entry.sha256.isalnum() or Path(entry.filename).name != entry.filename:
        return None
    wheel = folder / entry.sha256
    return entry if wheel.is_file() and sha256_of(wheel) == entry.sha256 else None


# The cache folder: its layout, each run's scratch space, and listing and pruning.

_TREE = "tree"
_HEX = "[0-9a-f]"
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


def scripts_folder(cache_dir: Path) -> Path:
    """Return a lasting place for small scripts that builds remember by path. Nothing prunes it."""
    return cache_dir / "scratch"


def tree_lock(tree: Path) -> FileLock:
    return FileLock(tree.with_name(f"{tree.name}.lock"))


@contextmanager
def run_scratch(cache_dir: Path) -> Iterator[Path]:
    """A folder on the cache's file system. Those that killed runs left behind are removed."""
    parent = cache_dir / "scratch"
    _claim(cache_dir)
    for old in parent.glob(f"run-{_HEX * 12}/"):
        with suppress(Timeout), tree_lock(old).acquire(timeout=0):
            _discard(old)
    own = parent / f"run-{os.urandom(6).hex()}"
    with tree_lock(own):
        own.mkdir(mode=0o700)
        try:
            yield own
        finally:
            _discard(own)


def _claim(cache_dir: Path) -> None:
    """Mark our folders. Raise InputError if one of their names is taken by a folder of the user's."""
    folders = [cache_dir / name for name in OWN_FOLDERS]
    for folder in (folder for folder in folders if folder.name != STORE_FOLDER):
        # Another run may be writing the mark at this moment.
        if (
            not _is_ours(folder)
            and any(not is_partial(path.name) for path in folder.glob("*"))
            and not _is_ours(folder)
        ):
            message = f"{folder} was not made by split-build, and its cache needs a folder of that name."
            raise InputError(message, "Give --cache-dir a new folder, or an empty one.")
    for folder in folders:
        if not _is_ours(folder):
            write_whole(folder / "CACHEDIR.TAG", _TAG)


def _is_ours(folder: Path) -> bool:
    mark = folder / "CACHEDIR.TAG"
    return mark.is_file() and mark.read_bytes() == _TAG


def _own_paths(folder: Path, pattern: str) -> Iterator[Path]:
    return folder.glob(pattern) if _is_ours(folder) else iter(())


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
            # The store of a shared cache has no mark, so each entry has to show that it is ours.
            if entry is None and not (_is_ours(folder.parents[1]) and fnmatchcase(folder.name, _HEX * 64)):
                continue
            label = entry.label if entry else "(unfinished)"
            touched = folder / ENTRY_FILE if entry else folder
            yield CacheItem(folder.parent.name, label, _size(folder), touched.stat().st_mtime, folder)


def _trees(cache_dir: Path) -> Iterator[CacheItem]:
    root = cache_dir / "trees"
    last_used = {}
    # A build in place has an environment here, and no mirror with a state.
    for suffix in (".env", _STATE_SUFFIX):
        for mark in _own_paths(root, f"*-{_HEX * 8}/*/*{suffix}"):
            last_used[mark.with_name(mark.name.removesuffix(suffix))] = mark.stat().st_mtime
    for tree, time_used in last_used.items():
        size = sum(_size(part) for part in _parts(tree))
        yield CacheItem(_TREE, tree.relative_to(root).as_posix(), size, time_used, tree)


def _objects(cache_dir: Path) -> Iterator[CacheItem]:
    for folder in _own_paths(cache_dir / _OBJECTS_FOLDER, "*/"):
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
