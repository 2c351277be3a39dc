"""Writing values as TOML."""

import json
import re
from collections.abc import Mapping


def toml_value(value: object) -> str:
    """Write text, a number, a list or a mapping on one line."""
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{_key(key)} = {toml_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}"
    # JSON's strings and arrays are TOML's too.
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)
