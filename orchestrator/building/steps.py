"""The commands that build from source, as sequences of steps."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.building.given import given_native
from orchestrator.building.native import native_wheel
from orchestrator.building.phase import PhaseBuild
from orchestrator.building.plan import Job, enforce_rules, plan_jobs
from orchestrator.building.project import Project
from orchestrator.building.pythons import python_wheels
from orchestrator.building.reuse import earlier_or_new
from orchestrator.building.task import Task
from orchestrator.building.verifying import verified
from orchestrator.building.whole import build_whole
from orchestrator.building.withheld import warn_before_building
from orchestrator.cutting.reuse import EarlierNatives
from orchestrator.errors import InputError
from orchestrator.finish.delivery import deliver
from orchestrator.finish.outcome import Outcome
from orchestrator.finish.shipment import Built, Passed
from orchestrator.system.files import cores
from orchestrator.toolchain.commands import configure_command
from orchestrator.toolchain.compilers import compiler_identities
from orchestrator.toolchain.interpreters import Interpreter, default_python, find_interpreter
from orchestrator.verify.depth import Depth


@dataclass(frozen=True)
class VariantTasks:
    variant: str
    native: Task | None
    """None when the recipe builds whole wheels and cuts them."""
    pythons: list[Task]

    def native_only(self) -> "VariantTasks":
        """Cutting needs one whole wheel, even for the native wheel alone."""
        return replace(self, pythons=[] if self.native else self.pythons[:1])


@dataclass(frozen=True)
class NativeChoice:
    """Where the native wheel may come from."""

    may_build: bool = True
    given: Path | None = None
    """A finished one, to use whatever the cache has."""
    earlier: EarlierNatives = field(default_factory=EarlierNatives)
    """Published ones, to pin if the new one turns out to be the same."""

    def wheel_for(self, task: Task, followers: Sequence[Task] = ()) -> Built:
        if self.given:
            return given_native(task, self.given)
        return earlier_or_new(native_wheel(task, self.may_build, followers), self.earlier, task.project)


def prepare(project: Project, versions: Mapping[str, str | None], pythons: Sequence[str]) -> list[VariantTasks]:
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
        task = Task(project, job, interpreters[job.python or requests[0]], cores())
        if job.phase == "native":
            natives[job.variant] = task
        else:
            # Two requests may lead to interpreters with one tag, whose wheels would have one name.
            pythons_of[job.variant].setdefault(task.interpreter.tag, task)
    return [VariantTasks(variant, natives.get(variant), list(pythons_of[variant].values())) for variant in versions]


def _probe(project: Project, jobs: Sequence[Job], requests: Sequence[str]) -> dict[str, Interpreter]:
    """Find the interpreters and check the compilers, and read the source while those programs answer."""

    def check_compilers() -> None:
        for job in jobs:
            compiler_identities(project.recipe.build, job.env)

    with ThreadPoolExecutor(cores()) as pool:
        found = pool.map(find_interpreter, requests)
        compilers = pool.submit(check_compilers)
        _ = project.workspace, project.fingerprints
        interpreters = dict(zip(requests, found, strict=True))
        compilers.result()
    return interpreters


def build(plans: Sequence[VariantTasks], out: Path, depth: Depth, choice: NativeChoice) -> Outcome:
    """Build and verify every variant. Only when all have passed does any wheel reach `out`."""
    passed: list[Passed] = []
    for plan in plans:
        if plan.native:
            native = choice.wheel_for(plan.native, plan.pythons)
            thins = python_wheels(plan.pythons, native)
        else:
            native, thins = build_whole(plan.pythons, earlier=choice.earlier)
        folder = out / plan.variant if len(plans) > 1 else out
        if thins:
            pairs = zip(plan.pythons, thins, strict=True)
            passed += [verified(task, [native, thin], folder, depth) for task, thin in pairs]
        else:
            passed.append(verified(plan.native or plan.pythons[0], [native], folder, depth))
    return deliver(passed)


def clean(plans: Sequence[VariantTasks]) -> None:
    for plan in plans:
        for task in plan.pythons:
            with task.locked():
                PhaseBuild(task).clean()


def configure(plans: Sequence[VariantTasks]) -> None:
    """A cheap gate: each phase's configure command alone, in a tree that no real build uses."""
    for plan in plans:
        for task in filter(None, (plan.native, *plan.pythons[:1])):
            _configure(task.for_purpose("configure-"))


def _configure(task: Task) -> None:
    recipe = task.project.recipe
    command = configure_command(recipe, task.job.phase)
    if command:
        with task.locked(), task.project.progress.step(task.title(f"configure {task.job.phase}")):
            PhaseBuild(task).configure(command)
    elif not (recipe.native.cmake or recipe.native.meson):
        raise InputError("The recipe has no configure command.", "Set `configure` under [build].")
