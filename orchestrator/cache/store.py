"""The content-addressed store: one folder an entry, under its kind and key."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock

from orchestrator.cache.remote import Remote
from orchestrator.system import records
from orchestrator.system.files import empty_folder, link_or_copy, new_folder, remove, sha256_of

STORE_FOLDER = "store-v1"
ENTRY_FILE = "entry.json"


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    label: str
    data: str = ""
    """JSON that belongs to the entry's kind."""
    filename: str | None = None
    sha256: str = ""
    """Of the wheel; without one, of `data`."""


@dataclass(frozen=True)
class Hit:
    entry: Entry
    wheel: Path | None
    """The caller's own link to the wheel, which pruning cannot take away."""


class Store:
    def __init__(self, cache_dir: Path, scratch: Path, remote: Remote | None) -> None:
        self._root = cache_dir / STORE_FOLDER
        self._scratch = scratch
        self._remote = remote

    def get(self, kind: str, key: str) -> Hit | None:
        """An entry that fails its check is deleted, and counts as absent."""
        folder = self._root / kind / key
        with entry_lock(folder):
            entry = _checked(folder)
            if entry is None and self._remote and self._remote.download(f"{kind}/{key}", folder):
                entry = _checked(folder)
            if entry is None:
                remove(folder)
                return None
            os.utime(folder / ENTRY_FILE)
            if not entry.filename:
                return Hit(entry, None)
            return Hit(entry, link_or_copy(folder / entry.sha256, new_folder(self._scratch) / entry.filename))

    def put(self, kind: str, key: str, label: str, data: object = None, wheel: Path | None = None) -> Entry:
        text = msgspec.json.encode(data).decode()
        sha256 = sha256_of(wheel) if wheel else records.digest(text)
        entry = Entry(label=label, data=text, filename=wheel.name if wheel else None, sha256=sha256)
        folder = self._root / kind / key
        with entry_lock(folder):
            empty_folder(folder)
            if wheel:
                link_or_copy(wheel, folder / sha256)
            # The entry exists from the moment that this file does.
            records.save(folder / ENTRY_FILE, entry)
            if self._remote:
                self._remote.upload(f"{kind}/{key}", folder, sha256 if wheel else None)
        return entry


def entry_lock(folder: Path) -> FileLock:
    """One lock for each of 256 groups of keys, so that lock files do not pile up."""
    return FileLock(folder.parent.parent / "locks" / folder.name[:2])


def _checked(folder: Path) -> Entry | None:
    entry = records.load(folder / ENTRY_FILE, Entry)
    if entry is None or not entry.sha256.isalnum() or Path(entry.filename or "").name != (entry.filename or ""):
        return None
    blob = folder / entry.sha256
    actual = (blob.is_file() and sha256_of(blob)) if entry.filename else records.digest(entry.data)
    return entry if actual == entry.sha256 else None
