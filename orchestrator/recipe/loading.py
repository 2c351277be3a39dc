"""Finding and parsing a recipe."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.recipe.model import RECIPE_SCHEMA, Project, Recipe
from orchestrator.recipe.validation import explain, validate

RECIPE_FILE = "split-build.toml"


@dataclass(frozen=True)
class LoadedRecipe:
    recipe: Recipe
    path: Path


def bundled_folder() -> Path:
    """Inside an installed package; beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / "bundled" if (package / "bundled").is_dir() else package.parent / "recipes"


def bundled_recipes() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(bundled_folder().glob(f"*/{RECIPE_FILE}"))}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8, as TOML requires.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.", "Correct that line.") from error


def load_recipe(path: Path) -> LoadedRecipe:
    document = read_toml(path)
    if path.name == "pyproject.toml":
        name = document.get("project", {}).get("name")
        document = document.get("tool", {}).get("split-build", {})
        if name and isinstance(document.setdefault("project", {}), dict):
            document["project"].setdefault("name", name)
    # Before the keys are read, because a newer format has keys that we do not know.
    schema = document.get("schema")
    if isinstance(schema, int) and schema > RECIPE_SCHEMA:
        raise InputError(f"{path}: schema {schema} is for a newer split-build.", "Upgrade split-build.")
    try:
        recipe = msgspec.convert(document, Recipe)
    except msgspec.ValidationError as error:
        raise explain(path, document, error) from error
    validate(path, recipe)
    return LoadedRecipe(recipe, path)


def named_recipe(choice: str) -> LoadedRecipe:
    """What `--recipe` means: a file, a bundled recipe's name, or a folder that holds a recipe."""
    bundled = bundled_recipes()
    for path in (Path(choice), bundled.get(choice), Path(choice, RECIPE_FILE)):
        if path and path.is_file():
            return load_recipe(path)
    if found := bundled_recipe_for(choice):
        return found
    raise InputError(f"There is no recipe {choice!r}.", f"Give a TOML file, or one of: {', '.join(bundled)}.")


def bundled_recipe_for(project: str) -> LoadedRecipe | None:
    for path in bundled_recipes().values():
        if canonicalize_name(read_toml(path)["project"]["name"]) == canonicalize_name(project):
            return load_recipe(path)
    return None


def own_recipe(source: Path) -> Path | None:
    """The file in a source tree that holds its recipe."""
    if (source / RECIPE_FILE).exists():
        return source / RECIPE_FILE
    pyproject = source / "pyproject.toml"
    return pyproject if pyproject.is_file() and "split-build" in read_toml(pyproject).get("tool", {}) else None


def recipe_for_source(source: Path, choice: str | None) -> LoadedRecipe:
    if choice:
        return named_recipe(choice)
    if path := own_recipe(source):
        return load_recipe(path)
    name = project_name(source)
    if name and (found := bundled_recipe_for(name)):
        return found
    raise InputError(f"{source} has no recipe.", "Run `split-build init` there to write one, or give --recipe.")


def recipe_for_wheel(project: str, choice: str | None) -> Recipe:
    """The chosen recipe, the one bundled for this project, or the defaults."""
    found = named_recipe(choice) if choice else bundled_recipe_for(project)
    return found.recipe if found else Recipe(project=Project(name=project))


def project_name(source: Path) -> str | None:
    """The name that a source tree declares, read without running its code."""
    pyproject = source / "pyproject.toml"
    if pyproject.is_file() and (name := read_toml(pyproject).get("project", {}).get("name")):
        return str(name)

    def text_of(file: str) -> str:
        return (source / file).read_text("utf-8-sig", "replace") if (source / file).is_file() else ""

    if found := re.search(r"^name *[:=] *(\S+)", text_of("PKG-INFO") + text_of("setup.cfg"), re.M | re.I):
        return found[1]
    # A setup.py may choose between the project's name and a longer one for its native wheel.
    assignments = re.findall(
        r"(?i)\b(?:package_|pkg_|project_)?name *= *(.*?)(?=, *\w+ *=|$)", text_of("setup.py"), re.M
    )
    literals = (name for text in assignments for name in re.findall(r"""["']([A-Za-z][\w-]*)["']""", text))
    return min((name for name in literals if not name.isupper()), key=len, default=None)
