"""Wheels on their way out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.finish.outcome import Origin, Outcome
from orchestrator.recipe.model import Recipe
from orchestrator.wheels.model import StoredWheel, Wheel


@dataclass(frozen=True)
class Built:
    """A written wheel from a build, the cache or the user. Its file is not ours to move."""

    wheel: StoredWheel
    """Perhaps only peeked at, so without its binaries."""
    sha256: str
    origin: Origin
    seconds: float = 0.0
    built_as: str | None = None
    """The version that the project's build gave it, before any stamp."""

    @property
    def path(self) -> Path:
        return self.wheel.path

    @property
    def is_from_a_release(self) -> bool:
        """Whether it is the user's native wheel, cut from a finished wheel. Only such a one records no sources."""
        manifest = self.wheel.manifest
        return self.origin == "given" and manifest is not None and not manifest.sources


@dataclass(frozen=True, kw_only=True)
class Shipment:
    """Wheels that are judged together, and the folder that they go to if they pass."""

    recipe: Recipe
    folder: Path
    variant: str | None = None
    made: Sequence[Wheel] = ()
    """Wheels that are still to be written."""
    built: Sequence[Built] = ()
    beside: Sequence[StoredWheel] = ()
    """Wheels that are installed with them and are not delivered. Their own faults are not reported."""
    cut_from: Sequence[StoredWheel] = ()
    """The finished wheels that they replace. A fault that these have already is only a warning."""
    inputs: Sequence[Path] = ()
    """The user's files, which delivery must not replace."""
    gpu_arch: str | None = None
    """The GPU architecture that its native wheel has been pruned for."""

    @property
    def is_to_be_pruned(self) -> bool:
        return bool(self.recipe.split.gpu_arch) and self.gpu_arch is None


@dataclass(frozen=True)
class Passed:
    """A shipment that may be delivered."""

    shipment: Shipment
    outcome: Outcome
    written: Sequence[StoredWheel] = ()
    """The wheels of `shipment.made`, in scratch files."""
    pruned: "Sequence[Passed]" = ()
    """What is delivered in its place: one shipment for each GPU architecture."""
