"""What wheels have to pass before they are delivered."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    # A plain split runs nothing, and should not pay for importing this.
    from orchestrator.verify.running import InstallTest


@dataclass(frozen=True)
class Standard:
    """How strictly wheels are judged."""

    test: "InstallTest | None" = None
    """None for the static checks alone."""
    for_pypi: bool = False
