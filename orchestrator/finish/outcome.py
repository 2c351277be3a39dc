"""What a run reports. These fields are those of `--json`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from orchestrator.findings import Finding, in_order
from orchestrator.linkage.resolved import Linked

Origin = Literal["built", "cached", "updated", "restamped", "given"]


@dataclass(frozen=True)
class Delivered:
    """A wheel that has reached the output folder."""

    path: Path
    role: str | None
    name: str
    version: str
    size: int
    sha256: str | None = None
    variant: str | None = None
    origin: Origin = "built"
    seconds: float = 0.0
    gpu_arch: str | None = None
    """The GPU architecture whose folder it is in, or whose variant it is."""


@dataclass(frozen=True)
class ObjectCount:
    """What one Python's whole build compiled, and what it took from other builds."""

    variant: str
    python: str
    compiled: int | None
    """None if nothing counted them."""
    reused: int
    why_none_reused: str | None = None


@dataclass
class Outcome:
    wheels: list[Delivered] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    verified: list[str] = field(default_factory=list)
    """What was run, and what was only checked statically."""
    binaries: list[Linked] = field(default_factory=list)
    bytes_saved: int = 0
    """Against whole wheels. Negative if the cut wheels are larger."""
    objects: list[ObjectCount] = field(default_factory=list)

    def add(self, other: "Outcome") -> None:
        """Take in another outcome. What both say about a native wheel that they share is kept once."""
        self.wheels += other.wheels
        self.findings = in_order([*self.findings, *other.findings])
        self.verified += other.verified
        binaries = {(binary.wheel, binary.path): binary for binary in (*self.binaries, *other.binaries)}
        self.binaries = list(binaries.values())
        self.bytes_saved += other.bytes_saved
        self.objects += other.objects
