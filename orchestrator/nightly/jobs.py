"""Running the matrix's jobs side by side, and recording how each ended."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from orchestrator.building.reuse import Reused
from orchestrator.building.task import Task
from orchestrator.errors import SplitBuildError
from orchestrator.findings import FindingsError, errors_in
from orchestrator.finish.shipment import Built
from orchestrator.nightly.model import JobPhase, JobResult
from orchestrator.system import process
from orchestrator.system.files import cores
from orchestrator.system.secrets import masker

T = TypeVar("T")
_MOST_AT_ONCE = 4
_FINDINGS_SHOWN = 3


class JobRunner:
    """A failure is recorded, and stops nothing but what needs that job."""

    def __init__(self, at_once: int | None) -> None:
        self._at_once = at_once or min(cores(), _MOST_AT_ONCE)
        self.results: list[JobResult] = []

    def run_all(self, tasks: Sequence[Task], work: Callable[[Task], T], phase: JobPhase) -> dict[str, T]:
        """Share the cores among the tasks. Return the result of each that succeeded, by its job's name."""
        if not tasks:
            return {}
        at_once = min(len(tasks), self._at_once)
        share = max(1, cores() // at_once)
        pool = ThreadPoolExecutor(at_once)
        try:
            futures = {task.job.name: pool.submit(self.run, replace(task, cores=share), work, phase) for task in tasks}
            results = {name: future.result() for name, future in futures.items()}
        except BaseException:
            # Ctrl-C reaches only this thread, and the others are waiting for compilers.
            process.stop_all()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        return {name: result for name, result in results.items() if result is not None}

    def run(self, task: Task, work: Callable[[Task], T], phase: JobPhase) -> T | None:
        """Return None if the work fails."""
        try:
            return work(task)
        except SplitBuildError as error:
            text = masker(task.job.env)(_describe(error))
            name = task.job.name if phase == task.job.phase else f"{task.job.variant}/{phase}"
            task.project.progress.warn(f"{name} failed: {text}")
            self.results.append(JobResult(task.job.variant, phase, _python_of(task, phase), "failed", error=text))
            return None

    def record_skipped(self, task: Task) -> None:
        reason = "its native wheel failed"
        self.results.append(JobResult(task.job.variant, "python", task.interpreter.tag, "skipped", error=reason))

    def record_ok(self, task: Task, phase: JobPhase, built: Built) -> None:
        wheel = built.earlier if isinstance(built, Reused) else built.wheel
        result = JobResult(
            variant=task.job.variant,
            phase=phase,
            python=_python_of(task, phase),
            status="ok",
            wheel=wheel.label,
            sha256=built.sha256,
            size=wheel.size,
            seconds=round(built.seconds, 2),
            cache_hit=built.origin != "built",
        )
        self.results.append(result)


def _python_of(task: Task, phase: JobPhase) -> str | None:
    return task.interpreter.tag if phase == "python" else None


def _describe(error: SplitBuildError) -> str:
    lines = [error.message]
    if isinstance(error, FindingsError):
        lines += [finding.message for finding in errors_in(error.findings)[:_FINDINGS_SHOWN]]
    if error.hint:
        lines.append(error.hint)
    if error.log:
        lines.append(f"Log: {error.log}")
    return "\n".join(lines)
