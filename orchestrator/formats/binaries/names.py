"""What the names of libraries and symbols say, and the lists of names that ship as data."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_LIBRARY = re.compile(r"\.(so(\.\d\w*)*|dylib|dll|pyd)$", re.I)
# auditwheel adds 8 hex digits, once a repair; delvewheel adds 32.
_HASH = re.compile(r"(-[0-9a-f]{8})+(?=[.-]|$)|-[0-9a-f]{32}(?=\.)")
_PYTHON_SUFFIX = re.compile(r"\.(cpython-3|cp3|pypy3|graalpy)\d+[\w-]*(?=\.(so|pyd|dylib|dll)\b)")
_ITANIUM_SCOPE = re.compile(r"_Z(?:T[VTISWH]|GV)?N[rVKRO]*(\d{1,3})")


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def is_library_name(name: str) -> bool:
    return _LIBRARY.search(name) is not None


def is_hashed(name: str) -> bool:
    """Whether a bundling tool gave the library a name that only its own wheel can have."""
    return _HASH.search(name) is not None


def unhashed(name: str) -> str:
    return _HASH.sub("", name)


def names_a_python(name: str) -> bool:
    return _PYTHON_SUFFIX.search(name) is not None


def common_name(name: str) -> str:
    """Return the name without what differs from build to build: a bundling tool's hash, and a Python's suffix."""
    return _PYTHON_SUFFIX.sub(".python", unhashed(name))


def library_stem(name: str) -> str:
    """`libgomp-a34b3233.so.1.0.0` gives `gomp`."""
    return unhashed(base_name(name)).partition(".")[0].lower().removeprefix("lib")


def symbol_family(symbol: str) -> str:
    """The outermost C++ namespace, or a C name's first word: a guess at whose symbol this is."""
    # A mangled name gives the length of each part, and then the part.
    scope = _ITANIUM_SCOPE.match(symbol)
    if scope:
        return symbol[scope.end() : scope.end() + int(scope[1])]
    return symbol.lstrip("_").partition("_")[0]


def demangle(symbol: str) -> str:
    import pycxxfilt

    try:
        return pycxxfilt.demangle(symbol) or symbol
    except ValueError:
        return symbol


# Lists of names that ship as data. `scripts/maintenance/update-system-lists` writes them.
#
# A line in square brackets gives labels, such as a version or processors, to the names on the lines below it.


class NameList(NamedTuple):
    labels: list[str]
    names: list[str]


@cache
def read_list(path: Path) -> list[NameList]:
    _comment, *sections = path.read_text(encoding="utf-8").split("\n[")
    parts = [section.partition("]") for section in sections]
    return [NameList(heading.split(), body.split()) for heading, _, body in parts]
