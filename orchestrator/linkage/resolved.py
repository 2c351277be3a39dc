"""Where each binary's libraries are found, as reports show it."""

from dataclasses import dataclass
from enum import StrEnum


class How(StrEnum):
    """How a needed library is found. The values appear in `check --tree --json`."""

    SEARCH_PATH = "search path"
    ALREADY_LOADED = "already loaded"
    SYSTEM = "system"
    MISSING = "missing"


@dataclass(frozen=True)
class Resolved:
    """One needed library, and where it is found under site-packages."""

    name: str
    how: How
    path: str | None


@dataclass(frozen=True)
class Linked:
    """One binary and its needs."""

    wheel: str
    path: str
    root: bool
    """It is opened by Python or by the user, not as another binary's need."""
    bindings: bool
    needs: list[Resolved]
