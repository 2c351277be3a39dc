"""Arithmetic on paths under site-packages, and on the search paths that lead to them."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.wheels.file import DATA

# In a POSIX prefix, site-packages is lib/pythonX.Y/site-packages.
_SCHEMES = {"scripts": "../../../bin/", "data": "../../../", "headers": "../../../include/"}
_SITE = "/prefix/lib/python/site-packages"
_BACK_INTO_SITE = re.compile(r"^(\.\./)+(lib(64)?/)?(python[\d.t]+/)?site-packages(/|$)")
# glibc replaces $ORIGIN unless more of a name follows, so `$ORIGIN.libs` is a folder beside the file's own.
_ORIGIN = re.compile(r"\$ORIGIN(?!\w)|\$\{ORIGIN\}|@loader_path(?=/|$)")
_TEST_FOLDERS = frozenset({"test", "tests", "testing"})
_TEST_FILE = re.compile(r"(^|_)tests?([_.]|$)|[a-z]Test$")


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def folders_above(path: str) -> Iterator[str]:
    """Yield the folders that hold it, the innermost first."""
    while path := folder_of(path):
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    """Return every folder that holds one of `paths`, however deep."""
    folders: set[str] = set()
    for path in paths:
        folder = path.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return folders


def join(folder: str, name: str) -> str:
    """Join and normalise. The root of site-packages is the empty string."""
    path = posixpath.normpath(f"{folder or '.'}/{name}")
    path = _BACK_INTO_SITE.sub("", path)
    return "" if path == "." else path


def relative(target: str, start: str) -> str:
    """Return the way from the folder `start` to `target`."""
    return posixpath.relpath(f"{_SITE}/{target}", f"{_SITE}/{start}")


def installed_path(file: str) -> str:
    """Return where installers put a wheel's file, seen from site-packages."""
    if not file.startswith(DATA):
        return file
    scheme, _, rest = file.removeprefix(DATA).partition("/")
    return _SCHEMES.get(scheme, _SCHEMES["data"]) + rest


def expand_origin(entry: str, path: str, executable: bool = False) -> str | None:
    """Return where a search-path entry of the file at `path` leads. None if it is not relative to the file."""
    if executable:
        entry = entry.replace("@executable_path", "@loader_path")
    origin = _ORIGIN.match(entry)
    if origin is None:
        return None
    own_folder = folder_of(path) or "../site-packages"
    return join("", own_folder + entry[origin.end() :])


def search_folders(binary: Binary, path: str) -> list[str]:
    """Return the folders that the binary's relative search paths lead to when it lies at `path`."""
    folders = (expand_origin(entry, path, binary.executable) for entry in binary.search)
    return [folder for folder in folders if folder is not None]


def is_machine_path(entry: str) -> bool:
    """Whether an entry names a folder of the build machine, absolutely or from the working folder."""
    return not _ORIGIN.match(entry) and not entry.startswith(("@", "/usr/lib/swift", "/System/"))


def search_entry(binary: Binary, path: str, folder: str) -> str:
    """Return the entry that leads from the file at `path` to `folder`."""
    origin = "@loader_path" if binary.format == "macho" else "$ORIGIN"
    way = relative(folder, folder_of(path))
    return origin if way == "." else f"{origin}/{way}"


def is_vendored(path: str) -> bool:
    """Whether auditwheel, delvewheel or delocate put the file there."""
    return folder_of(path).endswith((".libs", ".dylibs"))


def is_test_path(path: str) -> bool:
    """Whether the file belongs to the project's own tests. A top-level package is none, whatever its name."""
    *folders, name = path.split("/")
    if not _TEST_FOLDERS.isdisjoint(folders[1:]):
        return True
    # A module such as speed_test.py may be the product itself. pytest's own are named test_*.py.
    return name.startswith("test_") if name.endswith(".py") else _TEST_FILE.search(name) is not None
