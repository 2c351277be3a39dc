"""The nightly job: the whole matrix under a dated version, going on past failures."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.building.native import native_wheel
from orchestrator.building.project import Project
from orchestrator.building.pythons import may_share_a_wheel, oldest_first, wheel_for
from orchestrator.building.reuse import Reused
from orchestrator.building.steps import NativeChoice, VariantTasks, prepare
from orchestrator.building.task import Task
from orchestrator.building.thin import python_wheel
from orchestrator.building.verifying import verified
from orchestrator.building.whole import build_whole
from orchestrator.errors import SplitBuildError
from orchestrator.finish.delivery import deliver
from orchestrator.finish.outcome import Delivered, Outcome
from orchestrator.finish.shipment import Built, Passed
from orchestrator.index.index import index_name, publish
from orchestrator.index.storage import Storage
from orchestrator.nightly.history import choose_versions
from orchestrator.nightly.jobs import JobRunner
from orchestrator.nightly.model import NightlyReport, Request
from orchestrator.system import records
from orchestrator.toolchain.git import git
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.read import peek_wheel


def run_nightly(project: Project, request: Request) -> NightlyReport:
    """Build, verify, deliver and publish every variant. A job that fails is in the report, and raises nothing."""
    started = time.monotonic()
    base = _base_version(project, request)
    commit = (git(project.source, "rev-parse", "HEAD") or "").strip() or None
    source = records.digest(commit, project.fingerprints, project.recipe)[:16]
    dated = choose_versions(project, request, base, source)
    report = NightlyReport(project.recipe.project.name, commit, request.day, dated.versions)
    report.outcome.findings += dated.findings
    for finding in dated.findings:
        project.progress.warn(f"{finding.message} {finding.hint}")

    matrix = _Matrix(request, report, source)
    for made in matrix.build(prepare(project, dated.versions, request.pythons)):
        matrix.finish(made)
    order = request.variants.index
    report.jobs = sorted(matrix.jobs.results, key=lambda job: (order(job.variant), job.phase, job.python or ""))
    report.seconds = round(time.monotonic() - started, 2)
    return report


def _base_version(project: Project, request: Request) -> str:
    if project.declared_version:
        return project.declared_version.written
    # Only a build can tell. It is cached, and stamping does not repeat it unless the build takes the version.
    *first_plans, last_plan = prepare(project, dict.fromkeys(request.variants), request.pythons)
    for plan in first_plans:
        with suppress(SplitBuildError):
            return _built_version(plan)
    return _built_version(last_plan)


def _built_version(plan: VariantTasks) -> str:
    built = native_wheel(plan.native, True) if plan.native else python_wheel(plan.pythons[0], None)
    return built.wheel.version


@dataclass(frozen=True)
class _Made:
    """The wheels of one variant that were built, and are not yet verified."""

    plan: VariantTasks
    native: Built
    thins: Mapping[str, Built]
    """By the name of the job that made each."""

    @property
    def native_task(self) -> Task:
        """The task under which the native wheel is reported. Where whole wheels are cut, it has none of its own."""
        return self.plan.native or self.plan.pythons[0]

    @property
    def thin_tasks(self) -> list[Task]:
        return [task for task in self.plan.pythons if task.job.name in self.thins]


class _Matrix:
    def __init__(self, request: Request, report: NightlyReport, source: str) -> None:
        self._request = request
        self._report = report
        self._source = source
        self.jobs = JobRunner(request.parallel)

    def build(self, plans: Sequence[VariantTasks]) -> list[_Made]:
        """Build all native wheels side by side, and then all the others."""
        native_tasks = [plan.native for plan in plans if plan.native]
        built = self.jobs.run_all(native_tasks, NativeChoice(earlier=self._request.earlier).wheel_for, "native")
        natives = {task.job.variant: built[task.job.name] for task in native_tasks if task.job.name in built}
        ready = []
        for plan in plans:
            if plan.native is None or plan.variant in natives:
                ready.append(plan)
            else:
                self._skip(plan.pythons)
        wheels = self._python_wheels(ready, natives)
        made = []
        for plan in ready:
            if plan.native:
                made.append(_Made(plan, natives[plan.variant], wheels))
            elif cut := self._cut(plan, wheels):
                made.append(cut)
        return made

    def _python_wheels(self, plans: Sequence[VariantTasks], natives: Mapping[str, Built]) -> dict[str, Built]:
        """Return each task's wheel by its name. An abi3 wheel is built by the oldest Python, and serves the rest."""
        first_wheels: dict[str, list[Built]] = defaultdict(list)

        def build(task: Task) -> Built:
            variant = task.job.variant
            return wheel_for(task, first_wheels[variant]) or python_wheel(task, natives.get(variant))

        first: list[Task] = []
        rest: list[Task] = []
        for plan in plans:
            tasks = oldest_first(plan.pythons)
            goes_ahead = 1 if tasks and may_share_a_wheel(tasks[0].project) else 0
            first += tasks[:goes_ahead]
            rest += tasks[goes_ahead:]
        wheels = self.jobs.run_all(first, build, "python")
        for task in first:
            if task.job.name in wheels:
                first_wheels[task.job.variant].append(wheels[task.job.name])
        return wheels | self.jobs.run_all(rest, build, "python")

    def _cut(self, plan: VariantTasks, wholes: Mapping[str, Built]) -> _Made | None:
        tasks = [task for task in plan.pythons if task.job.name in wholes]
        if not tasks:
            return None
        wheels = [wholes[task.job.name] for task in tasks]
        pair = self.jobs.run(tasks[0], lambda _: build_whole(tasks, wheels, self._request.earlier), "native")
        if pair is None:
            self._skip(tasks)
            return None
        native, thins = pair
        # There is no thin wheel for a variant with only a native phase, or where nothing depends on Python.
        return _Made(plan, native, {task.job.name: thin for task, thin in zip(tasks, thins, strict=False)})

    def _skip(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self.jobs.record_skipped(task)

    def finish(self, made: _Made) -> None:
        """Verify a variant's wheels, and deliver and publish those that pass."""
        passed = self._verify(made)
        if not passed:
            return
        outcome = deliver(passed)
        self._report.outcome.add(outcome)
        if index := self._request.index:
            self.jobs.run(made.native_task, lambda task: self._publish(index, task, made, outcome.wheels), "publish")

    def _verify(self, made: _Made) -> list[Passed]:
        folder = self._request.out
        if len(self._request.variants) > 1:
            folder /= made.plan.variant

        def verify_native(task: Task) -> Passed:
            return verified(task, [made.native], folder, "full")

        def verify_pair(task: Task) -> Passed:
            return verified(task, [made.native, made.thins[task.job.name]], folder, "full")

        if made.thin_tasks:
            passed = self.jobs.run_all(made.thin_tasks, verify_pair, "python")
        else:
            passed = self.jobs.run_all([made.native_task], verify_native, "native")
        # A pair's failure is laid to its thin wheel.
        if passed or made.thin_tasks:
            self.jobs.record_ok(made.native_task, "native", made.native)
        for task in made.thin_tasks:
            if task.job.name in passed:
                self.jobs.record_ok(task, "python", made.thins[task.job.name])
        return list(passed.values())

    def _publish(self, index: Storage, task: Task, made: _Made, delivered: Sequence[Delivered]) -> None:
        wheels: dict[str, list[StoredWheel]] = defaultdict(list)
        for wheel in delivered:
            wheels[index_name(task.job.variant, wheel.gpu_arch)].append(peek_wheel(wheel.path))
        if isinstance(made.native, Reused):
            # A reused native wheel is usually there already. If it is not, nothing could be installed without it.
            wheels[task.job.variant].append(made.native.earlier)
        for name, files in wheels.items():
            with task.project.progress.step(f"publish ({name})"):
                added = publish(index, name, files, keep=self._request.keep, source=self._source)
            self._report.published += added.published
            self._report.outcome.add(Outcome(findings=added.findings))
