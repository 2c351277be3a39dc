"""What a bundling tool is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.wheels.model import Wheel
from orchestrator.wheels.platforms import Platform


@dataclass(frozen=True, kw_only=True)
class Bundling:
    wheel: Wheel
    platform: Platform
    carrier: Path
    """A small wheel that holds only the binaries which need outside libraries."""
    out: Path
    folder: str
    """Where the libraries go, under site-packages."""
    exclude: Sequence[str]
    """Globs of the libraries that must not be bundled."""
    search: Sequence[str]
    """Further folders in which to look for them."""
