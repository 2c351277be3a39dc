"""What a nightly is asked to do, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal

from orchestrator.building.native_source import NativeSource
from orchestrator.finish.outcome import Outcome
from orchestrator.index.storage import Storage

JobPhase = Literal["native", "python", "publish"]


@dataclass(frozen=True, kw_only=True)
class NightlyRequest:
    variants: Sequence[str]
    pythons: Sequence[str]
    out: Path
    day: date
    serial: int | None
    parallel: int | None
    index: Storage | None
    keep: int | None
    native: NativeSource


@dataclass(frozen=True)
class JobResult:
    """One cell of the matrix. These fields are those of the nightly manifest."""

    variant: str
    phase: JobPhase
    python: str | None
    status: Literal["ok", "failed", "skipped"]
    wheel: str | None = None
    sha256: str | None = None
    size: int | None = None
    seconds: float = 0.0
    cache_hit: bool = False
    error: str | None = None


@dataclass
class NightlyReport:
    project: str
    commit: str | None
    date: date
    versions: dict[str, str]
    """By variant."""
    jobs: list[JobResult] = field(default_factory=list)
    published: list[str] = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)
    seconds: float = 0.0
