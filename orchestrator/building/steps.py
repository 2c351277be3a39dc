"""The commands that build from source, as sequences of steps."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from orchestrator.building.given import given_native
from orchestrator.building.native import native_wheel
from orchestrator.building.phase import Task, Workshop
from orchestrator.building.plan import enforce_rules, plan_jobs
from orchestrator.building.project import Project
from orchestrator.building.thin import python_wheel
from orchestrator.cutting.splitting import split_built
from orchestrator.errors import InputError
from orchestrator.finish.delivery import deliver
from orchestrator.finish.outcome import Outcome
from orchestrator.finish.proof import Standard, prove
from orchestrator.finish.shipment import Built, Passed, Shipment
from orchestrator.recipe.variants import variants_of
from orchestrator.system import records
from orchestrator.system.files import cores, sha256_of
from orchestrator.system.progress import Progress
from orchestrator.system.version import VERSION
from orchestrator.toolchain.commands import configure_command
from orchestrator.toolchain.compilers import compiler_identities
from orchestrator.toolchain.interpreters import default_python, find_interpreter
from orchestrator.verify.running import Depth, InstallTest
from orchestrator.wheels.read import read_sound_wheel
from orchestrator.wheels.write import stage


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
    passed = []
    for plan in plans:
        if plan.native:
            native = given_native(plan.native, given) if given else native_wheel(plan.native, may_build_native)
            thins = [python_wheel(task, native) for task in plan.pythons]
        else:
            native, thins = build_whole(plan.pythons)
        folder = out / plan.variant if len(plans) > 1 else out
        for task, thin in zip(plan.pythons, thins, strict=False):
            passed.append(verified(task, [native, thin], folder, depth))
        if not thins:
            passed.append(verified(plan.native or plan.pythons[0], [native], folder, depth))
    return deliver(passed)


def native_only(plan: VariantTasks) -> VariantTasks:
    return replace(plan, pythons=[] if plan.native else plan.pythons[:1])


def build_whole(tasks: Sequence[Task], wholes: Sequence[Built] | None = None) -> tuple[Built, list[Built]]:
    """Cut ordinary wheels, one an interpreter, building them first unless they are given."""
    project = tasks[0].project
    wholes = wholes or [python_wheel(task, None) for task in tasks]
    with project.progress.step("split"):
        wheels = [read_sound_wheel(built.path, project.scratch) for built in wholes]
        native, *thins = split_built(wheels, project.recipe, project.scratch)
        if "python" not in variants_of(project.recipe)[tasks[0].job.variant].phases:
            thins = []
        staged = [stage(wheel, project.scratch) for wheel in (native, *thins)]
    first, *rest = (
        replace(whole, wheel=wheel, sha256=sha256_of(wheel.path))
        for wheel, whole in zip(staged, [wholes[0], *wholes], strict=False)
    )
    return first, rest


def verified(task: Task, pair: Sequence[Built], folder: Path, depth: Depth) -> Passed:
    """Verify the files as they were written, unless these very bytes have passed before."""
    project, recipe = task.project, task.project.recipe
    shipment = Shipment(recipe=recipe, folder=folder, variant=task.job.variant, built=pair)
    name = pair[-1].path.name
    if depth == "none":
        return Passed(shipment, Outcome(verified=[f"{name}: not verified"]))
    where = (task.interpreter.tag, task.interpreter.version, recipe.verify, recipe.check, VERSION)
    key_of = {level: records.digest([built.sha256 for built in pair], where, level) for level in ("full", depth)}
    with project.progress.step(task.title("verify")):
        for key in () if project.settings.force else key_of.values():
            if hit := project.store.get("verify", key):
                project.progress.say("these wheels have passed before")
                return Passed(shipment, msgspec.json.decode(hit.entry.data, type=Outcome))
        logs = project.folder / task.job.variant / "logs"
        test = InstallTest(logs, project.progress, [task.interpreter], depth=depth)
        passed = prove(shipment, Standard(test), project.scratch, Progress())
        project.store.put("verify", key_of[depth], name, passed.outcome)
    return passed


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
