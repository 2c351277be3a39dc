"""What wheels have to pass before they are delivered."""

from dataclasses import dataclass

from orchestrator.finish.known_binaries import KnownBinaries
from orchestrator.finish.verdicts import Verdicts
from orchestrator.verify.running import InstallTest


@dataclass(frozen=True)
class Standard:
    """How strictly wheels are judged. The static checks always run."""

    test: InstallTest | None = None
    """None for the static checks alone."""
    for_pypi: bool = False
    verdicts: Verdicts | None = None
    """Where passes are remembered, if anywhere."""
    known_binaries: KnownBinaries | None = None
    """Where readings of built wheels are remembered, if anywhere."""
