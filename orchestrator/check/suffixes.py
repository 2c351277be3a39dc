"""What an extension module's file name says, and which interpreters will import a file of that name."""

import re
from typing import NamedTuple

from orchestrator.wheels.model import PythonTag

STABLE_ABIS = ("abi3", "abi3t")
_FIRST_FREE_THREADED = 13
FIRST_WITH_NEW_NAMES = 15
"""Python 3.15 adds `.abi3t.so`, a platform in the stable suffixes, and the entry point `PyModExport_`."""

_CPYTHON = re.compile(r"(?:cpython-|cp)(3\d+[a-z]*)(?:-(.+))?")
_PYPY = re.compile(r"(pypy\d+-pp\d+)(?:-(.+))?")
_GRAALPY = re.compile(r"(graalpy\d+-\d+-native)(?:-(.+))?")


class Suffix(NamedTuple):
    """The middle of a name such as `_C.cpython-312-x86_64-linux-gnu.so`."""

    abi: str | None = None
    """As a wheel's tag spells it. None for a plain `.so` or `.pyd`, which any Python imports."""
    platform: str | None = None


def parse_suffix(file_name: str) -> Suffix | None:
    """Return None for a name that no Python imports, such as `libcore.so.1`."""
    _module, *middle, ending = file_name.split(".") if "." in file_name else (file_name, "")
    if ending not in ("so", "pyd") or len(middle) > 1:
        return None
    if not middle:
        return Suffix()
    abi, _, platform = middle[0].partition("-")
    if abi in STABLE_ABIS:
        return Suffix(abi, platform or None)
    found = _CPYTHON.fullmatch(middle[0])
    if found:
        return Suffix(f"cp{found[1]}", found[2])
    found = _PYPY.fullmatch(middle[0]) or _GRAALPY.fullmatch(middle[0])
    return Suffix(found[1].replace("-", "_"), found[2]) if found else None


def is_free_threaded(abi: str) -> bool:
    return re.fullmatch(r"cp3\d+td?|abi3t", abi) is not None


def has_free_threaded_build(tag: PythonTag) -> bool:
    return tag.python.startswith("cp") and tag.minor >= _FIRST_FREE_THREADED


def same_abi(one: str, other: str) -> bool:
    """Before Python 3.8 the tags end in "m", which file names on Windows leave out. A debug build imports both."""
    return one.rstrip("mud") == other.rstrip("mud")


def imports(tag: PythonTag, suffix: Suffix) -> bool:
    """Whether the usual interpreter that installs a wheel of this tag looks for this suffix."""
    if suffix.abi is None:
        return True
    if suffix.abi in STABLE_ABIS:
        if suffix.abi == "abi3" and is_free_threaded(tag.abi) and tag.minor >= FIRST_WITH_NEW_NAMES:
            return False
        is_new_name = suffix.abi == "abi3t" or suffix.platform is not None
        return tag.python.startswith(("cp", "py")) and (tag.minor >= FIRST_WITH_NEW_NAMES or not is_new_name)
    if tag.abi not in ("none", *STABLE_ABIS):
        return same_abi(tag.abi, suffix.abi)
    # Such a tag names only a version. For PyPy it is pp310, where the suffix has pypy310.
    return same_abi(tag.python, suffix.abi) or suffix.abi.startswith(f"pypy{tag.python.removeprefix('pp')}_")
