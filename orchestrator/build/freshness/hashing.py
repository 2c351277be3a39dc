"""Hashing files, with a memory that spares reading those that cannot have changed."""

import os
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from orchestrator.base import records
from orchestrator.base.files import cores, sha256_of

# A file changed twice within one tick of the file system's clock keeps its times.
_CLOCK_TICK_NS = 2 * 10**9


class _Known(msgspec.Struct, frozen=True, array_like=True):
    signature: str
    sha256: str


class _Memory(msgspec.Struct):
    files: dict[str, _Known]
    schema: int = 2


def signature(status: os.stat_result) -> str:
    """Return a text that changes whenever the file does."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} {status.st_mode}"


def signature_at(path: str | Path) -> str:
    """Return the signature of a file or link, or "" if there is none."""
    try:
        return signature(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return ""


def hash_files(root: Path, statuses: Mapping[str, os.stat_result], memory_path: Path) -> dict[str, str]:
    """Return the SHA-256 of each file. `memory_path` keeps the hashes of these files, and of no others."""
    memory = records.load(memory_path, _Memory) or _Memory({})
    hashes: dict[str, str] = {}
    kept: dict[str, _Known] = {}
    unknown = []
    for path, status in statuses.items():
        known = memory.files.get(path)
        if known and known.signature == signature(status):
            hashes[path] = known.sha256
            kept[path] = known
        else:
            unknown.append(path)

    # Unlike the modification time, the change time cannot be set back. Windows does not report one.
    settled_before = 0 if sys.platform == "win32" else time.time_ns() - _CLOCK_TICK_NS
    with ThreadPoolExecutor(cores()) as pool:
        for path, sha256 in zip(unknown, pool.map(lambda path: sha256_of(root / path), unknown), strict=True):
            hashes[path] = sha256
            if statuses[path].st_ctime_ns < settled_before:
                kept[path] = _Known(signature(statuses[path]), sha256)
    if kept != memory.files:
        records.save(memory_path, _Memory(kept))
    return hashes
