"""The version that a source tree declares, read without running its code."""

import re
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from orchestrator.recipe.loading import read_toml
from orchestrator.recipe.model import Recipe

# As in `__version__ = "1.0"` or `Version: 1.0`, but not `Metadata-Version: 2.4`.
_ASSIGNMENT = re.compile(r"""(?<![\w-])_*version_*["']?\s*[=:]\s*["']?(\d[\w.+!-]*)""", re.I)


class DeclaredVersion(NamedTuple):
    file: str
    written: str
    """As that file spells it."""

    @property
    def normal(self) -> str:
        return str(Version(self.written))


def version_file(recipe: Recipe, source: Path) -> DeclaredVersion | None:
    named = recipe.project.version_file
    candidates = [named] if named else ["pyproject.toml", "PKG-INFO"]
    for name in candidates:
        written = _version_in(source / name) if (source / name).is_file() else ""
        if normal_version(written):
            return DeclaredVersion(name, written)
    return None


def normal_version(text: str) -> str | None:
    try:
        return str(Version(text))
    except InvalidVersion:
        return None


def _version_in(path: Path) -> str:
    if path.name == "pyproject.toml":
        return str(read_toml(path).get("project", {}).get("version", ""))
    text = path.read_text("utf-8-sig", "replace")
    found = _ASSIGNMENT.search(text)
    return found[1] if found else text.strip()
