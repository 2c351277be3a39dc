"""The content-addressed store: one folder an entry, under its kind and key."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from filelock import FileLock

from orchestrator.cache.remote import Remote
from orchestrator.system import records
from orchestrator.system.files import empty_folder, link_or_copy, new_folder, remove, sha256_of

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
