"""The files of a source tree, and a hash of each."""

import hashlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from orchestrator.errors import SplitBuildError
from orchestrator.system import process, records
from orchestrator.system.files import cores

Snapshot = dict[str, str]
"""By relative path: `file:` or `exec:` and a SHA-256, or `link:` and a target."""

_SKIPPED_FOLDERS = {".git", ".hg", ".svn", "__pycache__"}
_MARKS_OF_OUTPUT = {"CMakeCache.txt", "pyvenv.cfg", "CACHEDIR.TAG", "meson-private", "conda-meta", ".split-build-index"}
# A file changed twice within one tick of the file system's clock keeps its times.
_CLOCK_TICK_NS = 2 * 10**9


def take_snapshot(source: Path, excluded: Callable[[str], bool], memo_path: Path) -> Snapshot:
    """Hash every source file. `memo_path` remembers the hashes of files that provably have not changed."""
    memo = records.load(memo_path, dict[str, tuple[str, str]]) or {}
    # Unlike the modification time, the change time cannot be set back. Windows does not report one.
    settled_before = 0 if sys.platform == "win32" else time.time_ns() - _CLOCK_TICK_NS
    snapshot: Snapshot = {}
    fresh: dict[str, tuple[str, str]] = {}
    unknown = []
    for path, found in _files(source, "", excluded, (source,)):
        if isinstance(found, str):
            snapshot[path] = f"link:{found}"
        elif (known := memo.get(path)) and known[0] == signature(found):
            snapshot[path], fresh[path] = known[1], known
        else:
            unknown.append((path, found))

    def describe(item: tuple[str, os.stat_result]) -> str:
        with (source / item[0]).open("rb") as file:
            kind = "exec" if item[1].st_mode & stat.S_IXUSR else "file"
            return f"{kind}:{hashlib.file_digest(file, 'sha256').hexdigest()}"

    with ThreadPoolExecutor(cores()) as pool:
        for (path, status), value in zip(unknown, pool.map(describe, unknown), strict=True):
            snapshot[path] = value
            if status.st_ctime_ns < settled_before:
                fresh[path] = (signature(status), value)
    if fresh != memo:
        records.save(memo_path, fresh)
    return dict(sorted(snapshot.items()))


def signature(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} {status.st_mode}"


def git(source: Path, *arguments: str | Path) -> str | None:
    """None where there is no git, or no repository."""
    try:
        return process.capture(["git", "--no-optional-locks", "-c", "safe.directory=*", "-C", source, *arguments])
    except SplitBuildError:
        return None


def _files(
    source: Path, prefix: str, excluded: Callable[[str], bool], parents: tuple[Path, ...]
) -> Iterator[tuple[str, os.stat_result | str]]:
    """Each file with its status, or each link with its target."""
    root = f"{source}/"
    names = list(_names(source / prefix))
    for name in names:
        path = prefix + name.rstrip("/")
        if excluded(path):
            continue
        try:
            status = os.lstat(root + path)
        except (FileNotFoundError, NotADirectoryError):
            continue  # tracked, and deleted
        real = source / path if stat.S_ISDIR(status.st_mode) else None
        if stat.S_ISLNK(status.st_mode):
            real = Path(os.path.realpath(root + path))
            if not real.exists():
                continue
            inner = real.relative_to(source / prefix).as_posix() if real.is_relative_to(source / prefix) else None
            if inner and (inner == "." or any(f"{other}/".startswith(f"{inner}/") for other in names)):
                # Made relative, so that a build cannot write through the mirror's link into the checkout.
                yield path, Path(os.path.relpath(real, (source / path).parent)).as_posix()
                continue
            status = real.stat()
        if stat.S_ISREG(status.st_mode):
            yield path, status
        elif real and stat.S_ISDIR(status.st_mode) and not any(parent.is_relative_to(real) for parent in parents):
            # A submodule, or a link to a folder elsewhere.
            yield from _files(source, f"{path}/", excluded, (*parents, real))


def _names(folder: Path) -> Iterator[str]:
    """What git tracks or would track. Without git, all but build folders and environments."""
    if tracked := git(folder, "ls-files", "-z", "--cached"):
        untracked = (git(folder, "ls-files", "-z", "--others", "--exclude-standard") or "").split("\0")
        marked = [name.rpartition("/") for name in untracked]
        outputs = tuple(f"{parent}/" for parent, _, name in marked if parent and name in _MARKS_OF_OUTPUT)
        yield from filter(None, dict.fromkeys(tracked.split("\0")))
        yield from (name for name in untracked if name and not name.startswith(outputs) and "__pycache__/" not in name)
        return
    start = len(str(folder))
    for parent, folders, files in os.walk(folder):
        prefix = f"{parent[start:].replace(os.sep, '/')}/".lstrip("/")
        if prefix and _MARKS_OF_OUTPUT & {*folders, *files}:
            folders.clear()
            continue
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        folders[:] = [name for name in folders if name not in _SKIPPED_FOLDERS]
        yield from (prefix + name for name in (*files, *links) if name != ".git")
