"""Putting a set of files in place: all of them, or none."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base.errors import InputError
from orchestrator.base.files import have_same_bytes, is_partial, partial_name

# Clearing away the half-written files of a run that was killed, and sparing those of one that still runs.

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


# Putting a set of files in place: all of them, or none.


@dataclass(frozen=True)
class Transfer:
    source: Path
    target: Path
    may_move: bool = False
    """The source is a scratch file that nothing will change, so the target may share its bytes."""

    def replaces(self, path: Path) -> bool:
        """Whether the target is the file at `path`, or the link that `path` is, even where case is ignored."""
        folder = self.target.parent.resolve()
        places = (path.parent.resolve() / path.name, path.resolve())
        return any(place.parent == folder and place.name.lower() == self.target.name.lower() for place in places)

    def is_done(self) -> bool:
        """Whether an earlier run has put these bytes there. Comparing them is faster than hashing them."""
        return not self.may_move and self.target.is_file() and have_same_bytes(self.source, self.target)


def transfer_all(wanted: Sequence[Transfer], inputs: Collection[Path] = ()) -> None:
    """Write every target. On any failure or interruption, leave the folders as they were.

    All that needs disk space is done first, under temporary names. Only renames follow.
    Raise InputError if a target is one of `inputs`, as a thin wheel has the name of the wheel that it was made from.
    """
    transfers = [transfer for transfer in wanted if not transfer.is_done()]
    for path in sorted(inputs):
        if any(transfer.replaces(path) for transfer in transfers):
            raise InputError(f"The output would replace the input {path}.", "Give another folder with --out.")
    for transfer in transfers:
        if transfer.target.is_dir():
            raise InputError(f"{transfer.target} is a folder.", "Remove it, or give another folder with --out.")
    with ExitStack() as in_use, ExitStack() as undo:
        for folder in sorted({transfer.target.parent for transfer in wanted}):
            _make_folder(folder, undo)
            in_use.enter_context(clearing_partials(folder))
        partials = [_write_partial(transfer, undo) for transfer in transfers]
        previous = [_rename(partial, item.target, undo) for partial, item in zip(partials, transfers, strict=True)]
        undo.pop_all()
        for path in previous:
            path.unlink(missing_ok=True)


def _write_partial(transfer: Transfer, undo: ExitStack) -> Path:
    partial = partial_name(transfer.target)
    undo.callback(partial.unlink, missing_ok=True)
    if transfer.may_move:
        # Links do not cross file systems, and some file systems have none.
        with suppress(OSError):
            partial.hardlink_to(transfer.source)
            return partial
    try:
        shutil.copyfile(transfer.source, partial)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            # The error would name the source, which is on the disk that is not full.
            raise OSError(error.errno, error.strerror, str(transfer.target)) from error
        raise
    return partial


def _make_folder(folder: Path, undo: ExitStack) -> None:
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    for path in reversed(missing):
        path.mkdir(exist_ok=True)
        undo.callback(_remove_if_empty, path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _rename(partial: Path, target: Path, undo: ExitStack) -> Path:
    """Give `partial` its name. Return the temporary name of the file that had it, if one did."""
    previous = partial_name(target)
    if target.exists() or target.is_symlink():
        undo.callback(_restore, previous, target)
        try:
            # A second name, so that `target` is never absent, even if we are killed.
            previous.hardlink_to(target)
        except OSError:
            target.replace(previous)
    else:
        undo.callback(target.unlink, missing_ok=True)
    partial.replace(target)
    return previous


def _restore(previous: Path, target: Path) -> None:
    with suppress(FileNotFoundError):
        previous.replace(target)
    # Renaming one name of a file over another does nothing.
    previous.unlink(missing_ok=True)
