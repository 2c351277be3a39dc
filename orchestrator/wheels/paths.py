"""Arithmetic on paths under site-packages, and on the search paths that lead to them."""

import posixpath
import re

from orchestrator.binaries.model import Binary
from orchestrator.wheels.file import DATA

# In a POSIX prefix, site-packages is lib/pythonX.Y/site-packages.
_SCHEMES = {"scripts": "../../../bin/", "data": "../../../", "headers": "../../../include/"}
_BACK_INTO_SITE = re.compile(r"^(\.\./)+(lib(64)?/)?(python[\d.t]+/)?site-packages(/|$)")
_ORIGIN = re.compile(r"(\$ORIGIN|\$\{ORIGIN\}|@loader_path)(?=/|$)")


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def join(folder: str, name: str) -> str:
    """The root of site-packages is the empty string."""
    path = _BACK_INTO_SITE.sub("", posixpath.normpath(f"{folder or '.'}/{name}"))
    return "" if path == "." else path


def relative(target: str, start: str) -> str:
    root = "/prefix/lib/python/site-packages/"
    return posixpath.relpath(root + target, root + start)


def installed_path(file: str) -> str:
    if not file.startswith(DATA):
        return file
    scheme, _, rest = file.removeprefix(DATA).partition("/")
    return _SCHEMES.get(scheme, _SCHEMES["data"]) + rest


def expand_origin(entry: str, path: str, executable: bool = False) -> str | None:
    """Where a search-path entry of the file at `path` leads. None if it is not relative to the file."""
    if executable:
        entry = entry.replace("@executable_path", "@loader_path")
    origin = _ORIGIN.match(entry)
    return join(folder_of(path), "." + entry[origin.end() :]) if origin else None


def search_folders(binary: Binary, path: str) -> list[str]:
    folders = (expand_origin(entry, path, binary.executable) for entry in binary.search)
    return [folder for folder in folders if folder is not None]


def is_machine_path(entry: str) -> bool:
    """Whether an entry names a folder of the build machine, absolutely or from the working folder."""
    return not _ORIGIN.match(entry) and not entry.startswith(("@", "/usr/lib/swift", "/System/"))


def search_entry(binary: Binary, path: str, folder: str) -> str:
    """The entry that leads from the file at `path` to `folder`."""
    origin = "@loader_path" if binary.format == "macho" else "$ORIGIN"
    way = relative(folder, folder_of(path))
    return origin if way == "." else f"{origin}/{way}"


def is_vendored(path: str) -> bool:
    """Whether auditwheel, delvewheel or delocate put the file there."""
    return folder_of(path).endswith((".libs", ".dylibs"))


def is_test_path(path: str) -> bool:
    return re.search(r"(^|[/_])test(s|ing)?([/_.]|$)|[a-z]Test$", path) is not None
