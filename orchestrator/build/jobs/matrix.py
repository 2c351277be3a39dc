"""The matrix of variants and Pythons: planning it, and building, cleaning or configuring all of it."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from orchestrator.audit.verify.depth import Depth
from orchestrator.base.errors import InputError
from orchestrator.base.files import cores
from orchestrator.build.backend.phase import PhaseBuild
from orchestrator.build.backend.sharing import warn_if_unshared
from orchestrator.build.jobs.jobs import VariantJobs, jobs_at_once
from orchestrator.build.jobs.native_source import NativeSource
from orchestrator.build.jobs.withheld import warn_before_building
from orchestrator.build.planning.commands import configure_command
from orchestrator.build.planning.graph import JobGraph
from orchestrator.build.planning.plan import JobSpec, enforce_rules, plan_jobs
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import Task, VariantTasks
from orchestrator.host.compilers import compiler_identities
from orchestrator.host.interpreters import Interpreter, default_python, find_interpreter
from orchestrator.split.finish.delivery import deliver
from orchestrator.split.finish.shipment import Outcome, Passed


def prepare(project: SourceProject, versions: Mapping[str, str | None], pythons: Sequence[str]) -> list[VariantTasks]:
    """Plan, and find every mistake that can be found before anything compiles.

    `versions` has the selected variants, each with the version to stamp, if any.
    """
    requests = list(pythons) or [default_python(not project.recipe.python.isolated)]
    jobs = plan_jobs(project.recipe, versions, requests, os.environ)
    enforce_rules(jobs)
    interpreters = _probe(project, jobs, requests)
    warn_before_building(project, jobs)
    natives: dict[str, Task] = {}
    pythons_of: dict[str, dict[str, Task]] = {variant: {} for variant in versions}
    for job in jobs:
        task = Task(project, job, interpreters[job.python or requests[0]], cores(), has_siblings=len(requests) > 1)
        if job.phase == "native":
            natives[job.variant] = task
        else:
            # Two requests may lead to interpreters with one tag, whose wheels would have one name.
            pythons_of[job.variant].setdefault(task.interpreter.tag, task)
    return [VariantTasks(variant, natives.get(variant), list(pythons_of[variant].values())) for variant in versions]


def _probe(project: SourceProject, jobs: Sequence[JobSpec], requests: Sequence[str]) -> dict[str, Interpreter]:
    """Find the interpreters and check the compilers, and read the source while those programs answer."""

    def check_compilers() -> None:
        for job in jobs:
            compiler_identities(project.recipe.build, job.env)

    with ThreadPoolExecutor(cores()) as pool:
        found = pool.map(find_interpreter, requests)
        compilers = pool.submit(check_compilers)
        _ = project.fingerprints
        interpreters = dict(zip(requests, found, strict=True))
        compilers.result()
    return interpreters


def build(plans: Sequence[VariantTasks], out: Path, depth: Depth, source: NativeSource) -> Outcome:
    """Build and verify one variant after another. Only when all have passed does any wheel reach `out`."""
    warn_if_unshared(plans)
    passed: list[Passed] = []
    remarks = Outcome()
    for plan in plans:
        graph = JobGraph(jobs_at_once(plan))
        jobs = VariantJobs(graph, plan, source, variant_folder(out, plan, plans), depth)
        graph.run()
        passed += jobs.passed
        remarks.add(jobs.remarks)
    outcome = deliver(passed)
    outcome.add(remarks)
    return outcome


def variant_folder(out: Path, plan: VariantTasks, plans: Sequence[VariantTasks]) -> Path:
    """Two variants' wheels may have one name, so each of several gets a folder."""
    return out / plan.variant if len(plans) > 1 else out


def clean(plans: Sequence[VariantTasks]) -> None:
    for plan in plans:
        apart = [replace(task, builds_apart=True) for task in plan.pythons]
        used = [*plan.pythons, *(task for task in apart if task.paths.tree.exists())]
        for task in {task.paths: task for task in used}.values():
            with task.locked():
                PhaseBuild(task).clean()


def configure(plans: Sequence[VariantTasks]) -> None:
    """A cheap gate: each phase's configure command alone, in a tree that no real build uses."""
    for plan in plans:
        for task in filter(None, (plan.native, *plan.pythons[:1])):
            _configure(task.for_purpose("configure-"))


def _configure(task: Task) -> None:
    recipe = task.project.recipe
    command = configure_command(recipe, task.spec.phase)
    if command:
        with task.locked(), task.project.progress.step(task.title(f"configure {task.spec.phase}")):
            PhaseBuild(task).configure(command)
    elif not (recipe.native.cmake or recipe.native.meson):
        raise InputError("The recipe has no configure command.", "Set `configure` under [build].")
