"""Writing values as TOML."""

import json
import re
from collections.abc import Mapping

_LONGEST_LINE = 100


def toml_value(value: object) -> str:
    """Write text, a number, a list or a mapping. A long list gets a line for each item."""
    if isinstance(value, list) and len(_one_line(value)) > _LONGEST_LINE:
        items = "".join(f"    {_one_line(item)},\n" for item in value)
        return f"[\n{items}]"
    return _one_line(value)


def _one_line(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{_key(key)} = {_one_line(item)}" for key, item in value.items())
        return f"{{ {pairs} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_one_line, value))}]"
    # JSON's strings, numbers and truth values are TOML's too.
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _one_line(name)
