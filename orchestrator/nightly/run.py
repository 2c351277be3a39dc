"""The nightly job: the whole matrix under a dated version, going on past failures."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Literal, TypeVar

from packaging.utils import canonicalize_name

from orchestrator.building.native import native_wheel
from orchestrator.building.phase import Task
from orchestrator.building.project import Project
from orchestrator.building.steps import VariantTasks, build_whole, prepare, verified
from orchestrator.building.thin import python_wheel
from orchestrator.errors import SplitBuildError
from orchestrator.findings import FindingsError
from orchestrator.finish.delivery import deliver
from orchestrator.finish.outcome import Outcome
from orchestrator.finish.shipment import Built, Passed
from orchestrator.index.index import publish
from orchestrator.index.ledger import read_ledger
from orchestrator.index.storage import Storage
from orchestrator.nightly.versions import free_serial, nightly_versions
from orchestrator.system import process, records
from orchestrator.system.files import cores
from orchestrator.system.secrets import masker
from orchestrator.toolchain.sources import git

T = TypeVar("T")
_MOST_AT_ONCE = 4


@dataclass(frozen=True)
class Request:
    variants: Sequence[str]
    pythons: Sequence[str]
    out: Path
    day: date
    serial: int | None
    parallel: int | None
    index: Storage | None
    keep: int | None


@dataclass(frozen=True)
class JobResult:
    variant: str
    phase: str
    python: str | None
    status: Literal["ok", "failed", "skipped"]
    wheel: str | None = None
    sha256: str | None = None
    size: int | None = None
    seconds: float = 0.0
    cache_hit: bool = False
    error: str | None = None


@dataclass
class Night:
    project: str
    commit: str | None
    date: date
    versions: dict[str, str]
    jobs: list[JobResult] = field(default_factory=list)
    published: list[str] = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)
    seconds: float = 0.0


def run_nightly(project: Project, request: Request) -> Night:
    started = time.monotonic()
    base = _base_version(project, request)
    commit = (git(project.source, "rev-parse", "HEAD") or "").strip() or None
    source = f"{project.recipe.project.name} {records.digest(commit, project.snapshot, project.recipe)[:16]}"
    versions = _versions(project, request, base, source)
    plans = prepare(project, versions, request.pythons)
    night = Night(project.recipe.project.name, commit, request.day, versions)
    runner = _Runner(project, request, night)
    natives = runner.wave([plan.native for plan in plans if plan.native], lambda task: native_wheel(task, True))
    ready = [task for plan in plans for task in plan.pythons if not plan.native or plan.native.job.name in natives]
    native_of = {plan.variant: natives.get(plan.native.job.name) for plan in plans if plan.native}
    thins = runner.wave(ready, lambda task: python_wheel(task, native_of.get(task.job.variant)))
    for plan in plans:
        runner.finish(plan, native_of.get(plan.variant), thins, source)
    night.jobs.sort(key=lambda job: (request.variants.index(job.variant), job.phase, job.python or ""))
    night.seconds = round(time.monotonic() - started, 2)
    return night


def _base_version(project: Project, request: Request) -> str:
    if project.declared_version:
        return project.declared_version[1]
    # Only a build can tell. It is cached, and stamping does not repeat it unless the build takes the version.
    plans = prepare(project, dict.fromkeys(request.variants), request.pythons)
    for plan in plans:
        try:
            return (
                native_wheel(plan.native, True) if plan.native else python_wheel(plan.pythons[0], None)
            ).wheel.version
        except SplitBuildError:
            if plan is plans[-1]:
                raise
    raise AssertionError("a recipe has at least one variant")


def _versions(project: Project, request: Request, base: str, source: str) -> dict[str, str]:
    path = project.folder / "nightlies.json"
    used = records.load(path, dict[str, str]) or {}
    taken: dict[str, str | None] = dict(used)
    if request.index:
        with request.index.session():
            files = [file for variant in request.variants for file in read_ledger(request.index, variant).files]
        # Other projects may share the index.
        name = canonicalize_name(project.recipe.project.name)
        taken |= {
            f.version: f.source
            for f in files
            if name in (f.project, canonicalize_name((f.source or "").partition(" ")[0]))
        }
    serial = request.serial or free_serial(project.recipe, request.variants, base, request.day, source, taken)
    versions = nightly_versions(project.recipe, request.variants, base, request.day, serial)
    records.save(path, used | dict.fromkeys(versions.values(), source))
    return versions


class _Runner:
    def __init__(self, project: Project, request: Request, night: Night) -> None:
        self.project, self.request, self.night = project, request, night

    def wave(self, tasks: Sequence[Task], work: Callable[[Task], T]) -> dict[str, T]:
        """Run tasks side by side, sharing the cores. A failure is recorded, and leaves its task out of the result."""
        at_once = max(1, min(len(tasks), self.request.parallel or min(cores(), _MOST_AT_ONCE)))
        pool = ThreadPoolExecutor(at_once)
        try:
            share = max(1, cores() // at_once)
            results = list(pool.map(lambda task: self._attempt(task, lambda: work(replace(task, cores=share))), tasks))
        except BaseException:
            process.stop_all()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        return {task.job.name: result for task, result in zip(tasks, results, strict=True) if result is not None}

    def _attempt(self, task: Task, work: Callable[[], T], phase: str | None = None) -> T | None:
        try:
            return work()
        except SplitBuildError as error:
            details = (
                [f.message for f in error.findings if f.severity == "error"][:3]
                if isinstance(error, FindingsError)
                else []
            )
            text = "\n".join(
                filter(None, [error.message, *details, error.hint, f"Log: {error.log}" if error.log else None])
            )
            self.project.progress.warn(f"{f'{task.job.variant}/{phase}' if phase else task.job.name} failed: {text}")
            self._record(task, phase, status="failed", error=masker(task.job.env)(text))
            return None

    def _record(
        self,
        task: Task,
        phase: str | None,
        status: Literal["ok", "failed", "skipped"],
        error: str | None = None,
        built: Built | None = None,
    ) -> None:
        phase = phase or task.job.phase
        result = JobResult(
            task.job.variant, phase, task.interpreter.tag if phase == "python" else None, status, error=error
        )
        if built:
            result = replace(result, wheel=built.path.name, sha256=built.sha256, size=built.path.stat().st_size)
            result = replace(result, seconds=round(built.seconds, 2), cache_hit=built.origin != "built")
        self.night.jobs.append(result)

    def finish(self, plan: VariantTasks, native: Built | None, built: dict[str, Built], source: str) -> None:
        """Verify what a variant's jobs made, deliver it, and publish it."""
        tasks = [task for task in plan.pythons if task.job.name in built]
        thins = [built[task.job.name] for task in tasks]
        lead = plan.native or plan.pythons[0]
        if tasks and not plan.native:
            native, thins = self._attempt(lead, lambda: build_whole(tasks, thins), "native") or (None, [])
        if native is None:
            for task in plan.pythons if plan.native else ():
                self._record(task, None, "skipped", "its native wheel failed")
            return
        sound: Built = native
        thin_of = {task.job.name: thin for task, thin in zip(tasks, thins, strict=False)}
        checked = [task for task in tasks if task.job.name in thin_of] or [lead]
        folder = self.request.out / plan.variant if len(self.request.variants) > 1 else self.request.out

        def verify(task: Task) -> Passed:
            thin = thin_of.get(task.job.name)
            return verified(task, [sound, thin] if thin else [sound], folder, "full")

        passed = self.wave(checked, verify)
        if passed or thin_of:
            self._record(lead, "native", "ok", built=native)
        if not passed:
            return
        good = [(task, thin_of[task.job.name]) for task in checked if task.job.name in passed.keys() & thin_of.keys()]
        for task, thin in good:
            self._record(task, None, "ok", built=thin)
        self.night.outcome.add(deliver(list(passed.values())))
        builts = [native, *(thin for _, thin in good)]
        if index := self.request.index:
            self.night.published += (
                self._attempt(lead, lambda: self._publish(index, plan.variant, builts, source), "publish") or []
            )

    def _publish(self, index: Storage, variant: str, builts: list[Built], source: str) -> list[str]:
        with self.project.progress.step(f"publish ({variant})"):
            return publish(
                index, variant, [built.wheel for built in builts], keep=self.request.keep, source=source
            ).published
