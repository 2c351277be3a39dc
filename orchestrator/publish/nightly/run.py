"""The nightly: the whole matrix under a dated version, going on past failures."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
from packaging.version import Version

from orchestrator.base import records
from orchestrator.base.errors import SplitBuildError
from orchestrator.build.backend.phase import ask_backend
from orchestrator.build.backend.sharing import warn_if_unshared
from orchestrator.build.jobs.jobs import VariantJobs, jobs_at_once
from orchestrator.build.jobs.matrix import prepare, variant_folder
from orchestrator.build.jobs.native import native_wheel
from orchestrator.build.jobs.whole import whole_wheel
from orchestrator.build.planning.graph import Job, JobGraph
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import Packaging, Task, VariantTasks
from orchestrator.build.source.git import git
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.read import peek_wheel
from orchestrator.publish.index.index import index_name, publish
from orchestrator.publish.index.ledger import File
from orchestrator.publish.index.storage import Storage
from orchestrator.publish.nightly.results import (
    NightlyReport,
    NightlyRequest,
    as_delivered,
    failed_row,
    rows_of,
    warn_of_failure,
)
from orchestrator.publish.nightly.versions import choose_versions, published_files, remember_version
from orchestrator.recipe.loading import declared_name
from orchestrator.split.finish.delivery import deliver
from orchestrator.split.finish.shipment import Delivered, Outcome

# Keeping a project's layout from one night to the next, where `auto` would choose afresh.
#
# Another layout has other distribution names, and an upgrade would leave the old one's files installed.


class _Layouts(msgspec.Struct):
    schema: int = 1
    by_variant: dict[str, Packaging] = {}


def kept_packaging(project: SourceProject, variant: str, published: Sequence[File]) -> Packaging | None:
    """Return what the variant last was: in the index, whose files are `published`, or else on this machine."""
    wheels = [file for file in published if file.is_wheel and file.role != "stand-in"]
    if not wheels:
        return _remembered(project).by_variant.get(variant)
    # The last release may sort above the nightlies that follow it, and have whole wheels for some platforms.
    last = max(wheels, key=lambda file: (file.source is not None, Version(file.version), file.role is not None))
    return last.layout if last.role else "whole"


def remember_packaging(project: SourceProject, variant: str, packaging: Packaging) -> None:
    layouts = _remembered(project)
    layouts.by_variant[variant] = packaging
    records.save(_path(project), layouts)


def _remembered(project: SourceProject) -> _Layouts:
    return records.load(_path(project), _Layouts) or _Layouts()


def _path(project: SourceProject) -> Path:
    return project.folder / "nightly-layouts.json"


# The nightly: the whole matrix under a dated version, going on past failures.


def run_nightly(project: SourceProject, request: NightlyRequest) -> NightlyReport:
    """Build, verify, deliver and publish every variant. A job that fails is in the report, and raises nothing."""
    started = time.monotonic()
    name, base = _name_and_version(project, request)
    commit = (git(project.source, "rev-parse", "HEAD") or "").strip() or None
    source = records.digest(commit, project.fingerprints, project.recipe)[:16]
    dated = choose_versions(project, request, name, base, source)
    report = NightlyReport(name, commit, request.day, dated.versions)
    report.outcome.findings += dated.findings
    for finding in dated.findings:
        project.progress.warn(f"{finding.message} {finding.hint}")

    plans = [_as_last_night(plan, request, name) for plan in prepare(project, dated.versions, request.pythons)]
    warn_if_unshared(plans)
    graph = JobGraph(request.parallel or min(map(jobs_at_once, plans)), warn_of_failure)
    variants = [
        VariantJobs(graph, plan, request.native, variant_folder(request.out, plan, plans), "full") for plan in plans
    ]
    graph.run()
    for variant in variants:
        report.jobs += rows_of(variant)
        report.outcome.add(variant.remarks)
        _deliver_and_publish(variant, graph, request, report, source)
    report.jobs.sort(key=lambda job: (request.variants.index(job.variant), job.phase, job.python or ""))
    report.seconds = round(time.monotonic() - started, 2)
    return report


def _name_and_version(project: SourceProject, request: NightlyRequest) -> tuple[str, str]:
    name = project.recipe.project.name if project.recipe_path else declared_name(project.source)
    if name and project.declared_version:
        return name, project.declared_version.written
    plans = prepare(project, dict.fromkeys(request.variants), request.pythons)
    metadata = ask_backend(plans[0].first)[0] if project.is_whole else None
    if metadata:
        return name or metadata.get("Name") or "", metadata.get("Version") or ""
    # Only a build can tell. Its wheel or its objects are cached, so the night's own build costs little more.
    wheel = _any_wheel(plans)
    return project.recipe_for(wheel.name).project.name, wheel.version


def _any_wheel(plans: Sequence[VariantTasks]) -> StoredWheel:
    """Build until one task succeeds. Raise the last one's error if none does."""
    *first_tasks, last_task = [task for plan in plans for task in ([plan.native] if plan.native else plan.pythons)]
    for task in first_tasks:
        with suppress(SplitBuildError):
            return _wheel_of(task)
    return _wheel_of(last_task)


def _wheel_of(task: Task) -> StoredWheel:
    return (native_wheel(task, may_build=True) if task.spec.phase == "native" else whole_wheel(task)).wheel


def _as_last_night(plan: VariantTasks, request: NightlyRequest, name: str) -> VariantTasks:
    project = plan.first.project
    if plan.native or project.recipe.split.merge or project.recipe.split.relocate != "auto":
        return plan
    published = published_files(project, request, name, [plan.variant])
    return replace(plan, kept=kept_packaging(project, plan.variant, published))


def _deliver_and_publish(
    variant: VariantJobs, graph: JobGraph, request: NightlyRequest, report: NightlyReport, source: str
) -> None:
    if not variant.passed:
        return
    project = variant.plan.first.project
    remember_version(project, report.versions[variant.plan.variant], source)
    outcome = deliver(variant.passed)
    report.outcome.add(outcome)
    report.jobs = as_delivered(report.jobs, variant.plan.variant, outcome.wheels)
    if variant.cut:
        remember_packaging(project, variant.plan.variant, variant.cut.packaging)

    def upload(index: Storage) -> None:
        for name, wheels in _by_index(variant, outcome.wheels).items():
            with project.progress.step(f"publish ({name})"):
                added = publish(
                    index,
                    name,
                    wheels,
                    keep=request.keep,
                    source=source,
                    accepted=project.recipe.accepted,
                    scratch=project.scratch,
                )
            report.published += added.published
            report.outcome.add(Outcome(findings=added.findings))

    if index := request.index:
        job = graph.add(Job("publish", variant.plan.first, lambda _: upload(index)))
        graph.run()
        if job.error:
            report.jobs.append(failed_row(job, "publish"))


def _by_index(variant: VariantJobs, delivered: Sequence[Delivered]) -> dict[str, list[StoredWheel]]:
    wheels: dict[str, list[StoredWheel]] = defaultdict(list)
    is_one_set = variant.plan.first.project.recipe.split.gpu_variants
    for wheel in delivered:
        wheels[index_name(variant.plan.variant, None if is_one_set else wheel.gpu_arch)].append(peek_wheel(wheel.path))
    if variant.native.result and (reused := variant.native.result.reused):
        # A reused native wheel is usually there already. If it is not, nothing could be installed without it.
        wheels[variant.plan.variant].append(reused)
    return wheels
