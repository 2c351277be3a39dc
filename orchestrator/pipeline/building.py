"""The commands that build from source, as sequences of steps."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from orchestrator import records
from orchestrator.builders.commands import configure_command
from orchestrator.builders.compilers import compiler_identities
from orchestrator.builders.interpreters import default_python, find_interpreter
from orchestrator.errors import InputError
from orchestrator.files import cores, sha256_of
from orchestrator.findings import stop_on_errors
from orchestrator.pipeline.cutting import repair_cuts
from orchestrator.pipeline.given import given_native
from orchestrator.pipeline.native import native_wheel
from orchestrator.pipeline.phase import Task, Workshop
from orchestrator.pipeline.plan import enforce_rules, plan_jobs
from orchestrator.pipeline.project import Project
from orchestrator.pipeline.results import Built, Outcome, deliver_built, stage
from orchestrator.pipeline.thin import python_wheel
from orchestrator.pipeline.verifying import Depth, InstallTest, verify_wheels
from orchestrator.recipe.variants import variants_of
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import self_contained
from orchestrator.split.cut import cut
from orchestrator.version import VERSION
from orchestrator.wheels.read import read_sound_wheel, read_wheel


@dataclass(frozen=True)
class VariantTasks:
    variant: str
    native: Task | None
    """None when the recipe builds whole wheels and cuts them."""
    pythons: list[Task]


def prepare(project: Project, versions: Mapping[str, str | None], pythons: Sequence[str]) -> list[VariantTasks]:
    """Plan, and find every mistake that can be found before anything compiles."""
    recipe = project.recipe
    requests = list(pythons) or [default_python(not recipe.python.isolated)]
    jobs = plan_jobs(recipe, versions, requests, os.environ)
    enforce_rules(jobs)
    with ThreadPoolExecutor(cores()) as pool:
        found = pool.map(find_interpreter, requests)
        envs = {(job.variant, job.phase): job.env for job in jobs}.values()
        compilers = pool.submit(lambda: [compiler_identities(recipe.build, env) for env in envs])
        _ = project.snapshot  # read while those programs answer
        interpreters = dict(zip(requests, found, strict=True))
        compilers.result()
    distinct = {interpreter.tag: request for request, interpreter in reversed(interpreters.items())}.values()
    tasks = [
        Task(project, job, interpreters[job.python or requests[0]], cores())
        for job in jobs
        if job.python is None or job.python in distinct
    ]
    return [
        VariantTasks(
            variant,
            next((task for task in tasks if task.job.variant == variant and task.job.phase == "native"), None),
            [task for task in tasks if task.job.variant == variant and task.job.phase == "python"],
        )
        for variant in versions
    ]


def build(
    plans: Sequence[VariantTasks], out: Path, depth: Depth, may_build_native: bool = True, given: Path | None = None
) -> Outcome:
    """Only what has been verified reaches `out`."""
    outcome = Outcome()
    for plan in plans:
        if plan.native:
            native = given_native(plan.native, given) if given else native_wheel(plan.native, may_build_native)
            thins = [python_wheel(task, native) for task in plan.pythons]
        else:
            native, thins = build_whole(plan.pythons)
        for task, thin in zip(plan.pythons, thins, strict=False):
            outcome.add(verified(task, native, thin, depth))
        if not thins:
            outcome.add(verified(plan.native or plan.pythons[0], native, None, depth))
        folder = out / plan.variant if len(plans) > 1 else out
        outcome.wheels += [deliver_built(built, folder, plan.variant) for built in (native, *thins)]
        outcome.bytes_saved += native.path.stat().st_size * max(len(thins) - 1, 0)
    return outcome


def native_only(plan: VariantTasks) -> VariantTasks:
    return replace(plan, pythons=[] if plan.native else plan.pythons[:1])


def build_whole(tasks: Sequence[Task], wholes: Sequence[Built] | None = None) -> tuple[Built, list[Built]]:
    """Cut ordinary wheels, one an interpreter, building them first unless they are given."""
    project = tasks[0].project
    wholes = wholes or [python_wheel(task, None) for task in tasks]
    job = RepairJob(project.recipe, project.scratch, finished=False)
    with project.progress.step("split"):
        wheels = [self_contained(read_sound_wheel(built.path, project.scratch), job) for built in wholes]
        native, *thins = repair_cuts([cut(wheel, project.recipe) for wheel in wheels], job)
        if "python" not in variants_of(project.recipe)[tasks[0].job.variant].phases:
            thins = []
        staged = [stage(wheel, project.scratch) for wheel in (native, *thins)]
    first, *rest = (
        replace(whole, wheel=wheel, sha256=sha256_of(wheel.path))
        for wheel, whole in zip(staged, [wholes[0], *wholes], strict=False)
        if wheel.path
    )
    return first, rest


def verified(task: Task, native: Built, thin: Built | None, depth: Depth) -> Outcome:
    """Verify the files as they were written, unless these very bytes have passed before."""
    project, recipe = task.project, task.project.recipe
    builts = [native, thin] if thin else [native]
    if depth == "none":
        return Outcome(verified=[f"{builts[-1].path.name}: not verified"])
    where = (task.interpreter.tag, task.interpreter.version, recipe.verify, recipe.check, VERSION)
    key_of = {level: records.digest([built.sha256 for built in builts], where, level) for level in ("full", depth)}
    with project.progress.step(task.title("verify")):
        for key in () if project.settings.force else key_of.values():
            if hit := project.store.get("verify", key):
                project.progress.say("these wheels have passed before")
                return msgspec.json.decode(hit.entry.data, type=Outcome)
        wheels = [read_wheel(built.path, project.scratch) for built in builts]
        test = InstallTest(
            project.folder / task.job.variant / "logs", project.progress, [task.interpreter], depth=depth
        )
        outcome = verify_wheels(wheels, recipe, test)
        stop_on_errors(outcome.findings, f"{wheels[-1].label} failed verification, so it was not delivered.")
        project.store.put("verify", key_of[depth], wheels[-1].label, outcome)
    return outcome


def clean(plans: Sequence[VariantTasks]) -> None:
    for task in (task for plan in plans for task in plan.pythons):
        with task.project.locked(task.path):
            Workshop(task).clean()


def configure(plans: Sequence[VariantTasks]) -> None:
    """A cheap gate: each phase's configure command alone, in a tree that no real build uses."""
    for plan in plans:
        for task in filter(None, (plan.native, *plan.pythons[:1])):
            project = task.project
            command = configure_command(project.recipe, task.job.phase)
            if not command and not project.recipe.native.cmake:
                raise InputError("The recipe has no configure command.", "Set `configure` under [build].")
            if command:
                task = replace(task, purpose="configure-")
                with project.locked(task.path), project.progress.step(task.title(f"configure {task.job.phase}")):
                    Workshop(task).configure(command)
