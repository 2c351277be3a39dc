"""`init`: a first recipe, from a look at a source tree or a wheel."""

import json
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.recipe.loading import bundled_recipe_for, project_name
from orchestrator.recipe.model import Build
from orchestrator.wheels.packages import identifier

_BUILD_FILES = ("setup.py", "CMakeLists.txt", "pyproject.toml", "meson.build")
_NOT_PACKAGES = {"tests", "test", "docs", "tools", "scripts", "examples", "benchmarks", "cmake"}


def _toml(value: object) -> str:
    """JSON's strings and arrays are TOML's too."""
    return json.dumps(value, ensure_ascii=False)


def recipe_for_tree(source: Path) -> str:
    if not any((source / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise InputError(f"{source} has no pyproject.toml or setup.py.", "Give a Python project's folder, or a wheel.")
    name = project_name(source)
    if name and (bundled := bundled_recipe_for(name)):
        return bundled.path.read_text(encoding="utf-8")
    folders = [
        path.parent for glob in ("*", "src/*", "python/*") for path in sorted(source.glob(f"{glob}/__init__.py"))
    ]
    packages = [folder.relative_to(source).as_posix() for folder in folders if folder.name not in _NOT_PACKAGES]
    name = name or (packages[0].rpartition("/")[2] if packages else identifier(source.resolve().name))
    globs = _toml([f"/{package}/**/*.py" for package in packages])
    scripts = "".join(
        (source / file).read_text("utf-8", "replace") for file in _BUILD_FILES if (source / file).is_file()
    )
    text = f"schema = 1\n\n[project]\nname = {_toml(name)}\n"
    if Build().native_flag in scripts:
        return f"""{text}\
# Edits to these cannot change the native wheel. Every other file is a native input.
python-only = {globs}
# If the build only copies them, an edit needs no build at all:
# verbatim = {globs}

# The project reads {Build().native_flag}, so the defaults serve.
"""
    return f"""{text}
[build]
# The project has no switch for building its library alone, so build a wheel for each Python and cut them.
# Its libraries must be shared ones.
mode = "whole"

# To compile the library only once, remove `mode` and describe it here. The bindings then
# find it through CMAKE_PREFIX_PATH and PKG_CONFIG_PATH.
# [native.cmake]
# source = {_toml(_cmake_folder(source))}
"""


def _cmake_folder(source: Path) -> str:
    found = (path for glob in ("*", "*/*", "*/*/*") for path in sorted(source.glob(f"{glob}/CMakeLists.txt")))
    return next((path.parent.relative_to(source).as_posix() for path in found), ".")
