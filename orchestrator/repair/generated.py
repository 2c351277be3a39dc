"""Copies of the modules in `runtime/`, with their settings filled in."""

import re
from pathlib import Path

from orchestrator import runtime
from orchestrator.wheels.file import WheelFile

_SETTINGS = re.compile(r"# BEGIN SETTINGS\n.*# END SETTINGS\n", re.S)


def generate(path: str, module: str, **settings: object) -> WheelFile:
    source = Path(runtime.__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    # ascii() makes any name or path a harmless literal.
    block = "".join(f"{name} = {value!a}\n" for name, value in settings.items())
    return WheelFile.of(path, _SETTINGS.sub(lambda _: block, source))
