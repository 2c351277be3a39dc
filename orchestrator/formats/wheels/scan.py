"""The one pass over an archive: inflate each member on all cores, hash it, and read it if it is a binary."""

import hashlib
import os
import stat
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple
from weakref import WeakValueDictionary

from orchestrator.base.files import cores
from orchestrator.formats.archive.format import Entry
from orchestrator.formats.archive.reader import inflated_chunks, open_archive
from orchestrator.formats.binaries import read_binary, sniff
from orchestrator.formats.binaries.elf_file import holes_in
from orchestrator.formats.binaries.model import Binary, DamagedBinaryError, Format
from orchestrator.formats.binaries.names import is_library_name
from orchestrator.formats.binaries.window import HoleError
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.metadata import encode_digest

_SMALL_MEMBER = 128 << 10
_MOST_THREADS = 8
# Neither inflating nor hashing one member can be shared out. For a large one, they at least run side by side,
# if there is a core to spare.
_HASHED_ASIDE_FROM = 64 << 20
_CHUNKS_AHEAD = 4
# Machine code packs to a third. GPU kernels are compressed already, and are read again after the scan.
_GPU_CODE_PACKS_TO = 0.45
# A release's wheels mostly hold the same libraries. They share one reading of each, by its digest, to save memory.
_BINARIES: WeakValueDictionary[str, Binary] = WeakValueDictionary()


class _Reading(NamedTuple):
    binary: Binary | None = None
    damage: str | None = None
    copy: Path | None = None


def mode_of(entry: Entry) -> int:
    # Archives made on Windows have no modes, and installers write a link as a plain file.
    mode = entry.mode & 0o777
    return mode if mode and not stat.S_ISLNK(entry.mode) else 0o644


def scan(entries: Sequence[Entry], scratch: Path) -> dict[str, WheelFile]:
    """Read every member. Raise BadWheelError if one is damaged."""
    stop = threading.Event()

    def scan_batch(batch: list[Entry]) -> list[WheelFile]:
        with open_archive(batch[0].archive) as file:
            return [_scan_member(file, entry, scratch, stop) for entry in batch if not stop.is_set()]

    pool = ThreadPoolExecutor(min(cores(), _MOST_THREADS))
    try:
        return {file.path: file for files in pool.map(scan_batch, _batches(entries)) for file in files}
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _batches(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Return the threads' jobs, the longest first.

    Reading a small member is mostly Python's work, and only one thread runs Python at a time. Threads that shared
    those members would spend their time handing over, so they are all one job.
    """
    small = [entry for entry in entries if entry.size < _SMALL_MEMBER]
    large = [entry for entry in entries if entry.size >= _SMALL_MEMBER]
    large.sort(key=lambda entry: entry.size, reverse=True)
    batches = [small, *([entry] for entry in large)]
    return [batch for batch in batches if batch]


def _scan_member(file: BinaryIO, entry: Entry, scratch: Path, stop: threading.Event) -> WheelFile:
    hashing = _Hashing(stop)
    inflated = inflated_chunks(file, entry)
    is_hashed_aside = entry.size >= _HASHED_ASIDE_FROM and cores() > 2
    chunks = hashing.aside(inflated) if is_hashed_aside else hashing.in_turn(inflated)
    head = next(chunks, b"")
    kind = sniff(head)
    if kind:
        reading = _read_member(file, entry, kind, head, chunks, scratch / os.urandom(8).hex())
    else:
        for _ in chunks:
            pass
        reading = _Reading(damage=_damage_of_non_binary(entry.name, head))
    digest = encode_digest("sha256", hashing.digest.digest())
    if reading.binary:
        reading = reading._replace(binary=_BINARIES.setdefault(digest, reading.binary))
    return WheelFile(entry.name, entry, entry.size, digest, mode_of(entry), *reading)


class _Hashing:
    """Hashes chunks as they pass. It raises InterruptedError once the scan has been given up."""

    def __init__(self, stop: threading.Event) -> None:
        self.digest = hashlib.sha256()
        self._stop = stop

    def in_turn(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._check_is_wanted()
            self.digest.update(chunk)
            yield chunk

    def aside(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Hash on another thread."""
        pending: deque[Future[None]] = deque()
        with ThreadPoolExecutor(1) as hasher:
            for chunk in chunks:
                self._check_is_wanted()
                pending.append(hasher.submit(self.digest.update, chunk))
                if len(pending) > _CHUNKS_AHEAD:
                    pending.popleft().result()
                yield chunk

    def _check_is_wanted(self) -> None:
        if self._stop.is_set():
            raise InterruptedError


def _damage_of_non_binary(name: str, head: bytes) -> str | None:
    if not is_library_name(name):
        return None
    if not head:
        return "it is empty"
    # A text file under a library's name is a linker script, or a link that a zip tool flattened.
    return "it does not start like a library" if b"\0" in head[:4096] else None


def _read_member(
    file: BinaryIO, entry: Entry, kind: Format, head: bytes, rest: Iterable[bytes], copy: Path
) -> _Reading:
    may_hold_gpu_code = entry.packed_size > entry.size * _GPU_CODE_PACKS_TO
    holes = [] if may_hold_gpu_code else holes_in(head, entry.size)
    _unpack(chain([head], rest), copy, holes)
    try:
        reading = _read_copy(copy, kind, entry, holes)
    except HoleError:
        holes = []
        _unpack(inflated_chunks(file, entry), copy, holes)
        reading = _read_copy(copy, kind, entry, holes)
    # A repair edits bindings, and pruning edits GPU code, so a whole copy of either is kept.
    if reading.binary and (reading.binary.uses_python or reading.binary.gpu_sections) and not holes:
        return reading._replace(copy=copy)
    copy.unlink()
    return reading


def _unpack(chunks: Iterable[bytes], target: Path, holes: list[range]) -> None:
    with target.open("wb") as out:
        for chunk in chunks:
            start = out.tell()
            if any(start in hole and start + len(chunk) in hole for hole in holes):
                out.seek(len(chunk), os.SEEK_CUR)
            else:
                out.write(chunk)


def _read_copy(copy: Path, kind: Format, entry: Entry, holes: list[range]) -> _Reading:
    try:
        return _Reading(binary=read_binary(copy, kind, holes))
    except DamagedBinaryError as error:
        # Any data file may start with "MZ", and test suites ship broken binaries on purpose.
        is_program = entry.name.lower().endswith(".exe") if kind == "pe" else entry.mode & stat.S_IXUSR
        return _Reading(damage=str(error)) if is_program or is_library_name(entry.name) else _Reading()
