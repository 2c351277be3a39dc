"""Where one file goes when the bindings are relocated."""

from typing import NamedTuple

from orchestrator.binaries.names import base_name
from orchestrator.wheels.paths import folder_of, join


class Placement(NamedTuple):
    path: str
    """In the bindings wheel."""
    stub: str | None = None
    """The .py file of the native wheel that loads it, if it is a module that Python does not find by itself."""
    has_forwarder: bool = False
    """Whether the native wheel has a forwarder at its old path."""


def module_key(path: str) -> str:
    """Return a module's path without its suffix, which is the same for every Python."""
    return join(folder_of(path), base_name(path).partition(".")[0])
