"""Telling the user where a recipe is wrong, and how to mend it."""

import difflib
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import inspect
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.findings.catalogue import KINDS
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Recipe

DEFAULT_VARIANT = "default"


def is_variant_name(word: str) -> bool:
    """It becomes a folder's name, and a version's local label."""
    return re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", word) is not None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    known = list(choices)
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(known)}."


def explain(path: Path, document: object, error: msgspec.ValidationError) -> InputError:
    for where, key, known in _unknown_keys(document, inspect.type_info(Recipe), ""):
        place = f"{path}{_line_of(path, where, key)}"
        return InputError(f"{place}: unknown key `{where}{key}`.", did_you_mean(key, known))
    problem, _, where = str(error).partition(" - at `$.")
    problem = problem.replace("Object missing required field", "missing key").replace("`object`", "a table")
    place = f"`{where.rstrip('`')}`: " if where else ""
    return InputError(f"{path}: {place}{problem}.", "The recipe reference lists every key and its type.")


def _unknown_keys(value: object, kind: inspect.Type, where: str) -> Iterator[tuple[str, str, list[str]]]:
    if isinstance(kind, inspect.Metadata):
        yield from _unknown_keys(value, kind.type, where)
    elif isinstance(kind, inspect.UnionType):
        for choice in kind.types:
            yield from _unknown_keys(value, choice, where)
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key, item in value.items():
            if key in fields:
                yield from _unknown_keys(item, fields[key], f"{where}{key}.")
            else:
                yield where, key, list(fields)
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            yield from _unknown_keys(item, kind.value_type, f"{where}{key}.")
    elif isinstance(kind, inspect.VarTupleType) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown_keys(item, kind.item_type, f"{where[:-1]}[{index}].")


def _line_of(path: Path, where: str, key: str) -> str:
    """tomllib keeps no positions, so look for the key after its table's header."""
    text = path.read_text(encoding="utf-8-sig")
    table = re.sub(r"\[\d+\]", "", where).rstrip(".")
    header = re.search(rf"^\s*\[+(tool\.split-build\.)?{re.escape(table)}[\].]", text, re.M)
    pattern = re.compile(rf"^[^#\n]*?(?<![\w-])[\"']?{re.escape(key)}[\"']?\s*[=\].]", re.M)
    found = pattern.search(text, header.start() if header else 0)
    return f":{text.count(chr(10), 0, found.end()) + 1}" if found else ""


def check_code(code: str, where: object) -> None:
    if code not in KINDS:
        raise InputError(f"{where}: no finding has the code {code!r}.", did_you_mean(code, KINDS))


def validate(path: Path, recipe: Recipe) -> None:
    for problem, hint in _problems(recipe):
        raise InputError(f"{path}: {problem}", hint)
    for rule in recipe.check.accept:
        check_code(rule.code, path)


def _problems(recipe: Recipe) -> Iterator[tuple[str, str]]:
    native, project = recipe.native, recipe.project
    if sum(map(bool, (native.command, native.cmake, native.meson, native.install))) > 1:
        yield "[native] has more than one of `command`, `cmake`, `meson` and `install`.", "Keep one."
    if native.name and canonicalize_name(native.name) == canonicalize_name(project.name):
        yield "`native.name` is the project's own name.", "Give the native wheel a name of its own."
    yield from _variant_problems(recipe)
    folders = {"python.copy-libraries": recipe.python.copy_libraries, "project.version-file": project.version_file}
    folders["native.cmake.source"] = native.cmake.source if native.cmake else None
    folders["native.meson.source"] = native.meson.source if native.meson else None
    for key, folder in folders.items():
        if folder and (PurePosixPath(folder).is_absolute() or ".." in PurePosixPath(folder).parts):
            yield (
                f"`{key}` leads outside the source tree.",
                "Builds see only SOURCE. Link the folder into it, and give that path.",
            )
    externals = [external.requirement for external in recipe.repair.external if external.requirement]
    for line in (*native.requires, *recipe.python.requires, *recipe.verify.requires, *externals):
        try:
            Requirement(line)
        except InvalidRequirement:
            yield f"{line!r} is not a requirement.", "Write it as pip would take it, such as `numpy>=2`."
    source_globs = (project.python_only, project.shared_sources, project.verbatim, project.exclude)
    for globs in (*source_globs, recipe.split.move, recipe.split.keep, recipe.split.drop):
        try:
            matcher(globs)
        except (ValueError, re.error):
            yield f"one of {list(globs)} is not a glob.", "Write it as in .gitignore, with forward slashes."
    for index, patch in enumerate(recipe.patches):
        try:
            SpecifierSet(patch.versions)
            if patch.regex:
                re.compile(patch.find).sub(patch.replace, "")
        except (InvalidSpecifier, re.error, IndexError) as error:
            yield f"`patches[{index}]` is invalid: {error}.", "Correct its `find`, `replace` or `versions`."


def _variant_problems(recipe: Recipe) -> Iterator[tuple[str, str]]:
    names = list(recipe.variants) or [DEFAULT_VARIANT]
    for name, variant in recipe.variants.items():
        for word in filter(None, (name, variant.local)):
            if not is_variant_name(word):
                yield f"{word!r} cannot name a variant.", "Use letters and digits, joined by `-`, `_` or `.`."
        if "native" not in variant.phases:
            yield f"variant {name} has no native phase.", 'Use `phases = ["native"]`, or leave `phases` out.'
    default = recipe.project.default_variant
    if default and default not in names:
        yield f"`project.default-variant` is {default!r}, which is no variant.", did_you_mean(default, names)
    for index, override in enumerate(recipe.overrides):
        if not any(fnmatchcase(name, override.select) for name in names):
            problem = f"`overrides[{index}].select` ({override.select!r}) matches no variant."
            yield problem, f"A selector matches whole names. {did_you_mean(override.select, names)}"
