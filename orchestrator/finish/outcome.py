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
    """The GPU architecture whose folder it is in."""


@dataclass
class Outcome:
    wheels: list[Delivered] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    verified: list[str] = field(default_factory=list)
    """What was run, and what was only checked statically."""
    binaries: list[Linked] = field(default_factory=list)
    bytes_saved: int = 0

    def add(self, other: "Outcome") -> None:
        """Take in another outcome. What both say about a native wheel that they share is kept once."""
        self.wheels += other.wheels
        self.findings = in_order([*self.findings, *other.findings])
        self.verified += other.verified
        binaries = {(binary.wheel, binary.path): binary for binary in (*self.binaries, *other.binaries)}
        self.binaries = list(binaries.values())
        self.bytes_saved += other.bytes_saved
