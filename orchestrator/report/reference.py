"""The recipe's JSON Schema and reference tables, both made from its model."""

import json
from collections.abc import Iterator

import msgspec
from msgspec import inspect

from orchestrator.recipe.model import Recipe


def json_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Recipe)}
    return json.dumps(schema, indent=1)


def reference_markdown() -> str:
    root = inspect.type_info(Recipe)
    assert isinstance(root, inspect.StructType)
    return "\n".join(_tables(root, "", ""))


def _tables(table: inspect.StructType, path: str, heading: str) -> Iterator[str]:
    yield from [
        f"### `{heading}`" if heading else "### Top level",
        "",
        "| Key | Default | Meaning |",
        "|---|---|---|",
    ]
    nested = []
    for field in table.fields:
        kind = field.type
        if isinstance(field.type, inspect.Metadata):
            kind, meaning = field.type.type, (field.type.extra_json_schema or {})["description"]
            shown = (
                "required"
                if field.required
                else f"`{json.dumps(field.default)}`"
                if _is_worth_showing(field.default)
                else ""
            )
            yield f"| `{field.encode_name}` | {shown} | {meaning} |"
        nested += _nested(kind, f"{path}{field.encode_name}")
    yield ""
    for inner, inner_path, inner_heading in nested:
        yield from _tables(inner, f"{inner_path}.", inner_heading)


def _is_worth_showing(default: object) -> bool:
    return default is False or (default is not msgspec.NODEFAULT and bool(default))


def _nested(kind: inspect.Type, path: str) -> list[tuple[inspect.StructType, str, str]]:
    if isinstance(kind, inspect.UnionType):
        return [table for choice in kind.types for table in _nested(choice, path)]
    if isinstance(kind, inspect.VarTupleType) and isinstance(kind.item_type, inspect.StructType):
        return [(kind.item_type, path, f"[[{path}]]")]
    if isinstance(kind, inspect.DictType):
        return _nested(kind.value_type, f"{path}.NAME")
    return [(kind, path, f"[{path}]")] if isinstance(kind, inspect.StructType) else []
