"""Telling the user which key of a recipe is unknown or has the wrong type."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import inspect

from orchestrator.errors import InputError
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.validation import did_you_mean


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
