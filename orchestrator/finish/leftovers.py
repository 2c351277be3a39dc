"""Clearing away the half-written files of a run that was killed, and sparing those of one that still runs."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.system.files import is_partial

_LONGEST_TRANSFER = 3600
"""In seconds. Where a folder cannot be locked, only its age shows that a file was abandoned."""


@contextmanager
def clearing_partials(folder: Path) -> Iterator[None]:
    """Delete the abandoned temporary files in `folder`. No other run deletes those that the block makes."""
    if sys.platform == "win32":
        _delete_partials(folder, _LONGEST_TRANSFER)
        yield
        return
    import fcntl

    # The lock is on the folder itself, so it leaves no file, and it ends with the process however that ends.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _delete_partials(folder)
        except OSError:
            # Another run is writing, or this is a network's file system.
            _delete_partials(folder, _LONGEST_TRANSFER)
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def _delete_partials(folder: Path, least_age: float | None = None) -> None:
    for path in folder.iterdir():
        with suppress(OSError):
            # A link has the modification time of its source. The change time tells when it was made.
            if is_partial(path.name) and (least_age is None or time.time() - path.lstat().st_ctime > least_age):
                path.unlink()
