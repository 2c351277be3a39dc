"""The one pass over an archive: inflate each member on all cores, hash it, and read it if it is a binary."""

import hashlib
import os
import stat
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from orchestrator.archive.format import CHUNK, Entry
from orchestrator.archive.reader import inflated_chunks
from orchestrator.binaries import read_binary, sniff
from orchestrator.binaries.model import Binary, DamagedBinaryError, Format
from orchestrator.binaries.names import is_library_name
from orchestrator.binaries.sparse import holes_in
from orchestrator.binaries.window import HoleError
from orchestrator.system.files import cores
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.record import encode_digest

_BATCH_BYTES = 2 * CHUNK
_BATCH_MEMBERS = 256
_MOST_THREADS = 8


def mode_of(entry: Entry) -> int:
    # Archives made on Windows have no modes, and installers write a link as a plain file.
    return 0o644 if stat.S_ISLNK(entry.mode) else entry.mode & 0o777 or 0o644


def scan(entries: Sequence[Entry], scratch: Path) -> dict[str, WheelFile]:
    stop = threading.Event()

    def scan_batch(batch: list[Entry]) -> list[tuple[str, WheelFile]]:
        with batch[0].archive.open("rb") as file:
            return [(entry.name, _scan_member(file, entry, scratch, stop)) for entry in batch]

    pool = ThreadPoolExecutor(min(cores(), _MOST_THREADS))
    try:
        # The largest member is the longest job, so it starts first.
        batches = sorted(_batches(entries), key=lambda batch: -batch[0].size)
        return dict(chain.from_iterable(pool.map(scan_batch, batches)))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _batches(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        if entry.size >= _BATCH_BYTES:
            yield [entry]
            continue
        batch.append(entry)
        size += entry.size
        if size >= _BATCH_BYTES or len(batch) == _BATCH_MEMBERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _scan_member(file: BinaryIO, entry: Entry, scratch: Path, stop: threading.Event) -> WheelFile:
    chunks = inflated_chunks(file, entry)
    head = next(chunks, b"")
    digest = hashlib.sha256(head)

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            if stop.is_set():
                raise InterruptedError
            digest.update(chunk)
            yield chunk

    binary = damage = copy = None
    if kind := sniff(head):
        copy, holes = scratch / os.urandom(8).hex(), holes_in(head, entry.size)
        _unpack(chain([head], hashed()), copy, holes)
        try:
            binary, damage = _read(copy, kind, entry, holes)
        except HoleError:
            _unpack(inflated_chunks(file, entry), copy, holes := [])
            binary, damage = _read(copy, kind, entry, holes)
        # Bindings are the files that a repair edits.
        if holes or not (binary and binary.uses_python):
            copy.unlink()
            copy = None
    else:
        deque(hashed(), maxlen=0)
        # A text file under a library's name is a linker script, or a link that a zip tool flattened.
        if is_library_name(entry.name) and (not head or b"\0" in head[:4096]):
            damage = "it does not start like a library" if head else "it is empty"
    recorded = encode_digest("sha256", digest.digest())
    return WheelFile(entry.name, entry, entry.size, recorded, mode_of(entry), binary, damage, copy)


def _unpack(chunks: Iterable[bytes], target: Path, holes: list[range]) -> None:
    with target.open("wb") as out:
        for chunk in chunks:
            start = out.tell()
            if any(start in hole and start + len(chunk) in hole for hole in holes):
                out.seek(len(chunk), os.SEEK_CUR)
            else:
                out.write(chunk)


def _read(copy: Path, kind: Format, entry: Entry, holes: list[range]) -> tuple[Binary | None, str | None]:
    try:
        return read_binary(copy, kind, holes), None
    except DamagedBinaryError as error:
        # Any data file may start with "MZ", and test suites ship broken binaries on purpose.
        is_program = entry.name.lower().endswith(".exe") if kind == "pe" else entry.mode & stat.S_IXUSR
        return None, str(error) if is_program or is_library_name(entry.name) else None
