"""Which symbols are Python's own."""

from functools import cache
from pathlib import Path

from orchestrator.formats.binaries.names import read_list

API_PREFIXES = ("Py", "_Py", "PY_")

_LIST = Path(__file__).parent / "data/python.txt"
_PYPY_PREFIXES = ("PyPy", "_PyPy")


def is_python_symbol(name: str) -> bool:
    """Whether the name belongs to Python's C API. `PyramidDown` and `PyTorchFileReader` do not.

    It goes by the first word, as in `PyLong_`, so that the new functions of a later Python count too.
    """
    if not name.startswith(API_PREFIXES):
        return False
    return name.startswith(_PYPY_PREFIXES) or _first_word(name) in _first_words()


def pythons_with(name: str) -> list[str]:
    """Return the ABI tags, such as cp313t, of the listed Pythons that export this symbol on Linux."""
    return _pythons_by_symbol().get(name, [])


@cache
def listed_pythons() -> frozenset[str]:
    return frozenset(abi for section in read_list(_LIST) for abi in section.labels)


def _first_word(name: str) -> str:
    return name.lstrip("_").partition("_")[0]


@cache
def _first_words() -> frozenset[str]:
    return frozenset(map(_first_word, _pythons_by_symbol()))


@cache
def _pythons_by_symbol() -> dict[str, list[str]]:
    pythons: dict[str, list[str]] = {}
    for section in read_list(_LIST):
        pythons.update(dict.fromkeys(section.names, section.labels))
    return pythons
