"""Files: whole or not at all, in scratch space, and at an fsspec URL."""

import hashlib
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from orchestrator.base.errors import InputError

_PARTIAL_NAME = re.compile(r"(^|/)\.[0-9a-f]{12}\.partial(/|$)")
_COMPARED_AT_ONCE = 256 << 10


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def have_same_bytes(one: str | Path, other: str | Path) -> bool:
    """`filecmp` reads 8 KiB at a time, which takes three times as long on a wheel."""
    with open(one, "rb") as first, open(other, "rb") as second:
        while (chunk := first.read(_COMPARED_AT_ONCE)) == second.read(_COMPARED_AT_ONCE):
            if not chunk:
                return True
    return False


def is_writable(folder: Path) -> bool:
    """Whether files can be made in `folder`. It is created if that is possible."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK | os.X_OK)


def private_temporary_folder() -> Path:
    """Return this user's own lasting folder under TMPDIR, for caches that cannot go in the home folder."""
    user = os.getuid() if sys.platform != "win32" else 0
    folder = Path(tempfile.gettempdir()).resolve() / f"split-build-of-{user}"
    folder.mkdir(mode=0o700, exist_ok=True)
    # Anyone could have made it first, and filled it with wheels of their own.
    if folder.is_symlink() or folder.stat().st_uid != user:
        raise InputError(f"{folder} belongs to another user.", "Give --cache-dir, and set UV_CACHE_DIR.")
    return folder


def partial_name(path: Path) -> Path:
    """A name beside `path` that no installer or glob takes for the finished file."""
    return path.with_name(f".{os.urandom(6).hex()}.partial")


def is_partial(path: str) -> bool:
    """Whether a path has a name that `partial_name` gave. A user's own file may end in .partial too."""
    return ".partial" in path and _PARTIAL_NAME.search(path) is not None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def move_whole(source: Path, target: Path) -> None:
    """Move a file so that `target` is never seen half written, even across file systems."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError:
        copy_whole(source, target)


def copy_whole(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)


def link_or_copy(source: Path, target: Path) -> Path:
    """For files that are never changed in place."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)
    return target


def remove(path: Path) -> None:
    """Delete a file, link or folder if it exists, even where a build left it read-only."""

    def unlock(_action: Callable[..., object], name: str, _error: object) -> None:
        locked = Path(name)
        locked.parent.chmod(stat.S_IRWXU)
        if locked.is_dir() and not locked.is_symlink():
            locked.chmod(stat.S_IRWXU)
            shutil.rmtree(locked, onerror=unlock)
        elif os.path.lexists(locked):
            if not locked.is_symlink():
                locked.chmod(stat.S_IRWXU)
            locked.unlink()

    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, onerror=unlock)
    elif os.path.lexists(path):
        path.unlink()


def empty_folder(path: Path) -> Path:
    remove(path)
    path.mkdir(parents=True)
    return path


def new_folder(parent: Path) -> Path:
    """A new, empty folder inside `parent`, which its owner deletes."""
    return Path(tempfile.mkdtemp(dir=parent))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="split-build-", ignore_cleanup_errors=True) as name:
        yield Path(name).resolve()


# Opening an fsspec URL, for the shared cache and the index.


def is_url(place: str) -> bool:
    return "://" in place


def local_folder(place: str) -> Path | None:
    """Return the folder that a plain path or a file:// URL names, or None for another URL."""
    if place.startswith("file://"):
        # Imported late, because it brings all of Python's HTTP code.
        from urllib.request import url2pathname

        return Path(url2pathname(urlsplit(place).path))
    return None if is_url(place) else Path(place).expanduser().absolute()


def open_url(url: str) -> tuple[Any, str]:
    """The file system, and the URL's path in it."""
    protocol = url.partition("://")[0]
    options: dict[str, dict[str, object]] = {
        # The defaults retry a dead server for minutes.
        "s3": {"config_kwargs": {"connect_timeout": 10, "retries": {"max_attempts": 1}}},
    }
    try:
        import fsspec

        files, root = fsspec.url_to_fs(url, **options.get(protocol, {}))
    except (ImportError, ValueError) as error:
        hint = (
            "Install split-build's `s3` extra for S3; otherwise its `remote` extra and the protocol's fsspec backend."
        )
        raise InputError(f"Cannot open {protocol}:// URLs: {error}.", hint) from error
    return files, root.rstrip("/")
