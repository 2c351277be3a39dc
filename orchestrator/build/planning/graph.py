"""The one scheduler: runs jobs side by side, each when the jobs that it waits for have ended."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, TypeVar

from orchestrator.base import process
from orchestrator.base.errors import SplitBuildError
from orchestrator.base.files import cores
from orchestrator.build.planning.task import Task

T = TypeVar("T")

MOST_AT_ONCE = 4


@dataclass(eq=False)
class Job(Generic[T]):
    kind: str
    """What the user is told that it does."""
    task: Task
    work: Callable[[Task], T]
    """Gets the task with its share of the cores."""
    needs: "Sequence[Job[Any]]" = ()
    """It is skipped unless all of these succeed."""
    after: "Sequence[Job[Any]]" = ()
    """It waits for these too, however they end."""
    status: Literal["waiting", "running", "ok", "failed", "skipped"] = "waiting"
    error: SplitBuildError | None = None
    result: T = field(init=False, repr=False)
    """Set once its status is ok."""

    @property
    def is_ready(self) -> bool:
        has_to_wait = any(job.status in ("waiting", "running") for job in (*self.needs, *self.after))
        return self.status == "waiting" and not has_to_wait


class JobGraph:
    """Of the jobs that are ready, those that were added first start first."""

    def __init__(self, at_once: int = 1, on_failure: Callable[[Job[Any]], None] | None = None) -> None:
        """With `on_failure`, a failed job stops only what needs it. Without, it stops all, and `run` raises."""
        self._at_once, self._on_failure = at_once, on_failure
        self._jobs: list[Job[Any]] = []

    def add(self, job: Job[T]) -> Job[T]:
        self._jobs.append(job)
        return job

    def run(self) -> None:
        """Run every job that has not run yet."""
        running: set[Future[None]] = set()
        with ThreadPoolExecutor(self._at_once) as pool:
            try:
                while (starting := self._next_jobs(self._at_once - len(running))) or running:
                    # Much of a build runs on one core, so sharing the cores among builds keeps them busier.
                    at_once = len(running) + len(starting)
                    share = max(1, cores() // at_once)
                    if at_once == 1 and starting:
                        # In this thread, Ctrl-C also ends a wait for a lock.
                        self._run(starting[0], share)
                        continue
                    running |= {pool.submit(self._run, job, share) for job in starting}
                    ended, running = wait(running, return_when=FIRST_COMPLETED)
                    for future in ended:
                        future.result()
            except BaseException:
                # Neither Ctrl-C nor one job's error reaches the other threads, which are waiting for compilers.
                if running:
                    process.stop_all()
                raise

    def _next_jobs(self, most: int) -> list[Job[Any]]:
        """Mark up to `most` ready jobs as running, and return them."""
        starting: list[Job[Any]] = []
        # A job comes after those that it waits for, so one pass skips all that depend on a failure.
        for job in self._jobs:
            if not job.is_ready:
                continue
            if any(needed.status != "ok" for needed in job.needs):
                job.status = "skipped"
            elif len(starting) < most:
                job.status = "running"
                starting.append(job)
        return starting

    def _run(self, job: Job[Any], share: int) -> None:
        try:
            job.result = job.work(replace(job.task, cores=share))
            job.status = "ok"
        except SplitBuildError as error:
            if self._on_failure is None:
                raise
            job.error, job.status = error, "failed"
            self._on_failure(job)
