"""What a nightly is asked to do, and its manifest: one row a wheel."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, Literal

from orchestrator.base.findings import FindingsError, errors_in
from orchestrator.base.secrets import masker
from orchestrator.build.jobs.jobs import VariantJobs
from orchestrator.build.jobs.native_source import NativeSource
from orchestrator.build.planning.graph import Job
from orchestrator.build.planning.task import Task
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.publish.index.storage import Storage
from orchestrator.split.finish.shipment import Built, Delivered, Outcome

# What a nightly is asked to do, and what it reports.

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


# From the jobs of the graph to the rows of the nightly manifest: one row a wheel.

_FINDINGS_SHOWN = 3


def rows_of(variant: VariantJobs) -> list[JobResult]:
    """Return the native wheel's row, and then the thin wheels'. A pair's failure is laid to its thin wheel."""
    native = variant.native
    failed_alone = [job for job in variant.verifications if job.error and not variant.thin_for(job.task)]
    if native.error or failed_alone:
        rows = [failed_row(native if native.error else failed_alone[0], "native")]
    elif native.result:
        rows = [_ok_row(native.task, "native", native.result.built, native.result.wheel)]
    else:
        rows = []  # the wheels stay whole
    for job in variant.verifications:
        build, thin = variant.builds.get(job.task.name), variant.thin_for(job.task)
        if build and build.error:
            rows.append(failed_row(build, "python"))
        elif build and native.error:
            tag = job.task.interpreter.tag
            rows.append(JobResult(variant.plan.variant, "python", tag, "skipped", error="its native wheel failed"))
        elif thin:
            rows.append(failed_row(job, "python") if job.error else _ok_row(job.task, "python", thin, thin.wheel))
    return rows


def as_delivered(rows: Sequence[JobResult], variant: str, delivered: Sequence[Delivered]) -> list[JobResult]:
    """Wheels may change on their way out, and a native wheel may become several parts."""
    wheels = {wheel.path.name: wheel for wheel in delivered if not wheel.gpu_arch}
    named = {row.wheel for row in rows if row.variant == variant}
    parts = [wheel for name, wheel in wheels.items() if name not in named and wheel.role == "native"]
    result = []
    for row in rows:
        own = wheels.get(row.wheel or "") if row.variant == variant else None
        changed = [own, *(parts if row.phase == "native" else ())] if own else []
        result += [replace(row, wheel=one.path.name, sha256=one.sha256, size=one.size) for one in changed] or [row]
    return result


def failed_row(job: Job[Any], phase: JobPhase) -> JobResult:
    return JobResult(job.task.spec.variant, phase, _python_of(job.task, phase), "failed", error=_error_text(job))


def warn_of_failure(job: Job[Any]) -> None:
    job.task.project.progress.warn(f"{job.task.title(job.kind)} failed: {_error_text(job)}")


def _ok_row(task: Task, phase: JobPhase, built: Built, wheel: StoredWheel) -> JobResult:
    return JobResult(
        variant=task.spec.variant,
        phase=phase,
        python=_python_of(task, phase),
        status="ok",
        wheel=wheel.label,
        sha256=built.sha256,
        size=wheel.size,
        seconds=round(built.seconds, 2),
        cache_hit=built.origin != "built",
    )


def _python_of(task: Task, phase: JobPhase) -> str | None:
    return task.interpreter.tag if phase == "python" else None


def _error_text(job: Job[Any]) -> str:
    error = job.error
    assert error
    findings = errors_in(error.findings)[:_FINDINGS_SHOWN] if isinstance(error, FindingsError) else []
    lines = [error.message, *(finding.message for finding in findings), error.hint]
    if error.log:
        lines.append(f"Log: {error.log}")
    return masker(job.task.spec.env)("\n".join(filter(None, lines)))
