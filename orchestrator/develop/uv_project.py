"""uv replaces any editable that it did not build itself, and removes what its lock file lacks."""

import os
from pathlib import Path

from orchestrator.recipe.loading import read_toml


def uv_advice(checkout: Path, python: Path) -> str | None:
    """Return what to set, if `uv run` or `uv sync` in the checkout would manage this environment."""
    path = checkout / "pyproject.toml"
    pyproject = read_toml(path) if path.is_file() else {}
    settings = pyproject.get("tool", {}).get("uv")
    if "project" not in pyproject or os.environ.get("UV_NO_SYNC") or (settings and settings.get("managed") is False):
        return None
    is_locked = any((folder / "uv.lock").exists() for folder in (checkout, *checkout.parents))
    is_its_environment = python.parent.parent == checkout / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")
    if settings is None and not is_locked and not is_its_environment:
        return None
    return (
        "`uv run` and `uv sync` would replace this editable with a full build of their own. Set UV_NO_SYNC=1, or use "
        "`uv run --no-sync`. Install requirements with `uv sync --inexact --no-install-project`."
    )
