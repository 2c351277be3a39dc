"""Copies of the modules in `runtime/`, with their settings filled in."""

import re
from pathlib import Path

from orchestrator import runtime
from orchestrator.wheels.model import Member

_SETTINGS = re.compile(r"# BEGIN SETTINGS\n.*# END SETTINGS\n", re.S)


def generate(module: str, **settings: object) -> Member:
    source = Path(runtime.__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    # ascii() makes any name or path a harmless literal.
    block = "".join(f"{name} = {value!a}\n" for name, value in settings.items())
    return Member.of(_SETTINGS.sub(lambda _: block, source))
