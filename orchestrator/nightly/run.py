"""The nightly: the whole matrix under a dated version, going on past failures."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.building.graph import Job, JobGraph
from orchestrator.building.jobs import VariantJobs, jobs_at_once
from orchestrator.building.matrix import prepare, variant_folder
from orchestrator.building.native import native_wheel
from orchestrator.building.project import SourceProject
from orchestrator.building.python import python_wheel
from orchestrator.building.task import VariantTasks
from orchestrator.errors import SplitBuildError
from orchestrator.finish.delivery import deliver
from orchestrator.finish.outcome import Delivered, Outcome
from orchestrator.index.index import index_name, publish
from orchestrator.index.storage import Storage
from orchestrator.nightly.dating import choose_versions
from orchestrator.nightly.model import NightlyReport, NightlyRequest
from orchestrator.nightly.results import failed_row, rows_of, warn_of_failure
from orchestrator.source.git import git
from orchestrator.system import records
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.read import peek_wheel


def run_nightly(project: SourceProject, request: NightlyRequest) -> NightlyReport:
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

    plans = prepare(project, dated.versions, request.pythons)
    graph = JobGraph(request.parallel or min(map(jobs_at_once, plans)), warn_of_failure)
    variants = [
        VariantJobs(graph, plan, request.native, variant_folder(request.out, plan, plans), "full") for plan in plans
    ]
    graph.run()
    for variant in variants:
        report.jobs += rows_of(variant)
        _deliver_and_publish(variant, graph, request, report, source)
    report.jobs.sort(key=lambda job: (request.variants.index(job.variant), job.phase, job.python or ""))
    report.seconds = round(time.monotonic() - started, 2)
    return report


def _base_version(project: SourceProject, request: NightlyRequest) -> str:
    if project.declared_version:
        return project.declared_version.written
    # Only a build can tell. It is cached, and stamping does not repeat it unless the build takes the version.
    *first_plans, last_plan = prepare(project, dict.fromkeys(request.variants), request.pythons)
    for plan in first_plans:
        with suppress(SplitBuildError):
            return _built_version(plan)
    return _built_version(last_plan)


def _built_version(plan: VariantTasks) -> str:
    built = native_wheel(plan.native, may_build=True) if plan.native else python_wheel(plan.first, None)
    return built.wheel.version


def _deliver_and_publish(
    variant: VariantJobs, graph: JobGraph, request: NightlyRequest, report: NightlyReport, source: str
) -> None:
    if not variant.passed:
        return
    outcome = deliver(variant.passed)
    report.outcome.add(outcome)

    def upload(index: Storage) -> None:
        for name, wheels in _by_index(variant, outcome.wheels).items():
            with variant.plan.first.project.progress.step(f"publish ({name})"):
                added = publish(index, name, wheels, keep=request.keep, source=source)
            report.published += added.published
            report.outcome.add(Outcome(findings=added.findings))

    if index := request.index:
        job = graph.add(Job("publish", variant.plan.first, lambda _: upload(index)))
        graph.run()
        if job.error:
            report.jobs.append(failed_row(job, "publish"))


def _by_index(variant: VariantJobs, delivered: Sequence[Delivered]) -> dict[str, list[StoredWheel]]:
    wheels: dict[str, list[StoredWheel]] = defaultdict(list)
    for wheel in delivered:
        wheels[index_name(variant.plan.variant, wheel.gpu_arch)].append(peek_wheel(wheel.path))
    if reused := variant.native.result.reused:
        # A reused native wheel is usually there already. If it is not, nothing could be installed without it.
        wheels[variant.plan.variant].append(reused)
    return wheels
