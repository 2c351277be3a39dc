"""Finding and parsing a recipe."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect
from packaging.utils import canonicalize_name

from orchestrator.base.errors import InputError
from orchestrator.recipe.model import RECIPE_SCHEMA, Build, Project, Recipe, Split
from orchestrator.recipe.validation import did_you_mean, validate

# Telling the user which key of a recipe is unknown or has the wrong type.


class _UnknownKey(NamedTuple):
    table: str
    """The way to it, such as `overrides[0].`. Empty at the top."""
    key: str
    known_keys: list[str]


def explain(path: Path, document: object, error: msgspec.ValidationError) -> InputError:
    """Return msgspec's complaint in the words of TOML."""
    unknown = next(_unknown_keys(document, inspect.type_info(Recipe), ""), None)
    if unknown:
        line = _line_of(path, unknown)
        place = f"{path}:{line}" if line else str(path)
        hint = did_you_mean(unknown.key, unknown.known_keys)
        return InputError(f"{place}: unknown key `{unknown.table}{unknown.key}`.", hint)
    # msgspec gives the key only inside its message.
    problem, _, key = str(error).removesuffix("`").partition(" - at `$.")
    problem = f"`{key}`: {problem}" if key else str(error)
    problem = problem.replace("Object missing required field", "missing key").replace("`object`", "a table")
    return InputError(f"{path}: {problem}.", "The recipe reference lists every key and its type.")


def _unknown_keys(value: object, kind: inspect.Type, table: str) -> Iterator[_UnknownKey]:
    """Walk the document and the model side by side."""
    if isinstance(kind, inspect.Metadata):
        yield from _unknown_keys(value, kind.type, table)
    elif isinstance(kind, inspect.UnionType):
        for choice in kind.types:
            yield from _unknown_keys(value, choice, table)
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key, item in value.items():
            if key in fields:
                yield from _unknown_keys(item, fields[key], f"{table}{key}.")
            else:
                yield _UnknownKey(table, key, list(fields))
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            yield from _unknown_keys(item, kind.value_type, f"{table}{key}.")
    elif isinstance(kind, inspect.VarTupleType) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown_keys(item, kind.item_type, f"{table.removesuffix('.')}[{index}].")


def _line_of(path: Path, unknown: _UnknownKey) -> int | None:
    """tomllib keeps no positions, so look for the key after its table's header."""
    text = path.read_text(encoding="utf-8-sig")
    table = re.sub(r"\[\d+\]", "", unknown.table).rstrip(".")
    header = re.search(rf"^\s*\[+(tool\.split-build\.)?{re.escape(table)}[\].]", text, re.M)
    # Outside a comment, perhaps in quotes, and before `=` or as a part of a header.
    key = re.compile(rf"^[^#\n]*?(?<![\w-])[\"']?{re.escape(unknown.key)}[\"']?\s*[=\].]", re.M)
    found = key.search(text, header.start() if header else 0)
    return text.count("\n", 0, found.end()) + 1 if found else None


# Finding and parsing a recipe.

RECIPE_FILE = "split-build.toml"

_NAME_FIELD = re.compile(r"^name *[:=] *(\S+)", re.M | re.I)
# The value reaches to the next keyword argument, or to the end of the line.
_NAME_ASSIGNMENT = re.compile(r"\b(?:package_|pkg_|project_)?name *= *(.*?)(?=, *\w+ *=|$)", re.M | re.I)
_QUOTED_WORD = re.compile(r"""["']([A-Za-z][\w-]*)["']""")


@dataclass(frozen=True)
class LoadedRecipe:
    recipe: Recipe
    path: Path
    is_default: bool = False
    """There is no such file. The project's name is then only a label, until its build tells the real one."""


def bundled_folder() -> Path:
    """The recipes lie inside an installed package, and beside it in a checkout."""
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


def table_at(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Return a table inside a TOML document, or an empty one if something else is there."""
    table = document
    for key in keys:
        inner = table.get(key)
        table = inner if isinstance(inner, dict) else {}
    return table


def pyproject_table(source: Path, *keys: str) -> dict[str, Any]:
    """Return a table of the folder's pyproject.toml, or an empty one."""
    path = source / "pyproject.toml"
    return table_at(read_toml(path), *keys) if path.is_file() else {}


def pyproject_without_recipe(source: Path) -> dict[str, Any]:
    """Return all that the folder's pyproject.toml says to other tools than split-build."""
    document = pyproject_table(source)
    tools = {name: table for name, table in table_at(document, "tool").items() if name != "split-build"}
    return document | {"tool": tools}


def load_recipe(path: Path) -> LoadedRecipe:
    """Read a recipe file, or the recipe in a pyproject.toml. Raise InputError if it is wrong."""
    document = read_toml(path)
    if path.name == "pyproject.toml":
        document = _recipe_inside(document)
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


def _recipe_inside(pyproject: dict[str, Any]) -> dict[str, Any]:
    """There the recipe need not repeat the project's name."""
    recipe = table_at(pyproject, "tool", "split-build")
    name = table_at(pyproject, "project").get("name")
    own = recipe.get("project", {})
    if name and isinstance(own, dict):
        return recipe | {"project": {"name": name} | own}
    return recipe


def named_recipe(choice: str) -> LoadedRecipe:
    """Load what `--recipe` names: a file, a bundled recipe, or a folder that holds a recipe."""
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
    """Return the file in a source tree that holds its recipe."""
    if (source / RECIPE_FILE).exists():
        return source / RECIPE_FILE
    if "split-build" in pyproject_table(source, "tool"):
        return source / "pyproject.toml"
    return None


def recipe_for_source(source: Path, choice: str | None) -> LoadedRecipe:
    """Return the chosen recipe, the source's own, the one bundled for it, or else the defaults.

    Raise InputError if the folder has no recipe and is no Python project.
    """
    if choice:
        return named_recipe(choice)
    if path := own_recipe(source):
        return load_recipe(path)
    name = project_name(source)
    if name and (found := bundled_recipe_for(name)):
        return found
    if not _is_python_project(source):
        message = f"{source} has no recipe, and no setup.py or pyproject.toml that describes a Python project."
        raise InputError(
            message, "Give the folder that `pip wheel` would build, or write a recipe with `split-build init`."
        )
    label = "-".join(re.findall(r"[A-Za-z0-9]+", name or source.resolve().name)) or "project"
    recipe = Recipe(project=Project(name=label), build=Build(mode="whole"), split=Split(relocate="auto"))
    return LoadedRecipe(recipe, source / RECIPE_FILE, is_default=True)


def _is_python_project(source: Path) -> bool:
    """A pyproject.toml may hold nothing but a linter's settings."""
    if (source / "setup.py").is_file() or pyproject_table(source, "build-system") or pyproject_table(source, "project"):
        return True
    return (source / "pyproject.toml").is_file() and (source / "setup.cfg").is_file()


def recipe_for_wheel(project: str, choice: str | None) -> Recipe:
    """Return the chosen recipe, the one bundled for this project, or the defaults."""
    found = named_recipe(choice) if choice else bundled_recipe_for(project)
    return found.recipe if found else Recipe(project=Project(name=project))


def declared_name(source: Path) -> str | None:
    """Return the name that a source tree's metadata gives."""
    if name := pyproject_table(source, "project").get("name"):
        return str(name)
    for file in ("PKG-INFO", "setup.cfg"):
        if found := _NAME_FIELD.search(_text_of(source / file)):
            return found[1]
    return None


def project_name(source: Path) -> str | None:
    """Return the name that a source tree declares, or else that its setup.py seems to give. None of its code runs."""
    if name := declared_name(source):
        return name
    values = _NAME_ASSIGNMENT.findall(_text_of(source / "setup.py"))
    words = _QUOTED_WORD.findall("\n".join(values))
    # A word in capitals is a variable that the script asks for.
    names = [word for word in words if not word.isupper()]
    # A setup.py may choose between the project's name and a longer one for its native wheel.
    return min(names, key=len, default=None)


def _text_of(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
