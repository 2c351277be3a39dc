"""The version that a source tree declares, read without running its code."""

import re
from pathlib import Path

from packaging.version import InvalidVersion, Version

from orchestrator.recipe.loading import read_toml
from orchestrator.recipe.model import Recipe


def version_file(recipe: Recipe, source: Path) -> tuple[str, str] | None:
    """The file that holds the version, and the version as it is written there."""
    named = recipe.project.version_file
    for name in [named] if named else ["pyproject.toml", "PKG-INFO"]:
        path = source / name
        if not path.is_file():
            continue
        if name == "pyproject.toml":
            written = str(read_toml(path).get("project", {}).get("version", ""))
        else:
            text = path.read_text("utf-8-sig", "replace")
            found = re.search(r"""(?<![\w-])_*version_*["']?\s*[=:]\s*["']?(\d[\w.+!-]*)""", text, re.I)
            written = found[1] if found else text.strip()
        if normal_version(written):
            return name, written
    return None


def normal_version(text: str) -> str | None:
    try:
        return str(Version(text))
    except InvalidVersion:
        return None
