"""Copies of the modules in `payload/templates/`, with their settings filled in."""

import keyword
import re
from collections.abc import Sequence
from functools import cache

from orchestrator.formats.wheels.file import WheelFile
from orchestrator.payload.templates import TEMPLATES

_SETTINGS = re.compile(r"# BEGIN SETTINGS\n.*# END SETTINGS\n", re.S)
_FOR_FREEZERS = '''

def _for_freezers():
    """Never called. PyInstaller and its kin take only the modules that an import statement names."""
'''


def generate(
    path: str, module: str, imports: Sequence[str] = (), for_nuitka: Sequence[str] = (), **settings: object
) -> WheelFile:
    """Return the template `module` as a file at `path`. `imports` are the modules that it imports by name."""
    # ascii() makes any name or path a harmless literal.
    block = "".join(f"{name} = {value!a}\n" for name, value in settings.items())
    source = _SETTINGS.sub(lambda _: block, _source_of(module))
    statements = [f"    import {name}\n" for name in imports if is_importable(name)]
    # PyInstaller does not follow this form.
    statements += [f"    __import__({name!a})\n" for name in for_nuitka]
    if statements:
        source += _FOR_FREEZERS + "".join(statements)
    return WheelFile.of(path, source)


def is_importable(dotted_name: str) -> bool:
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in dotted_name.split("."))


@cache
def _source_of(module: str) -> str:
    return (TEMPLATES / f"{module}.py").read_text(encoding="utf-8")
