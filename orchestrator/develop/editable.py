"""`develop`: install a checkout as an editable pair, and keep that up to date."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from orchestrator.building.graph import Job, JobGraph
from orchestrator.building.task import Task, VariantTasks
from orchestrator.develop.bindings import BindingsStep
from orchestrator.develop.compile_commands import database_path
from orchestrator.develop.debugging import for_debugging
from orchestrator.develop.distribution import Action, Distribution, site_of
from orchestrator.develop.import_check import ImportCheck
from orchestrator.develop.native import NativeStep
from orchestrator.develop.overlay import has_inputs, renew_private_folder, resolving_to_checkout
from orchestrator.develop.uv_project import uv_advice
from orchestrator.errors import InputError
from orchestrator.toolchain.interpreters import active_python

Step = TypeVar("Step", NativeStep, BindingsStep)


@dataclass(frozen=True)
class InstalledHalf:
    name: str
    version: str
    action: Action


@dataclass(frozen=True)
class Editable:
    source: Path
    python: str
    parts: list[InstalledHalf]
    patched: list[Path]
    """The checkout's modules whose edits need `develop` again."""
    compile_commands: Path | None
    resolving_to_checkout: list[Path]
    """The modules in which `Path(__file__).resolve()` does not lead to the built files."""


def environment_python(named: list[str]) -> str:
    """Return the interpreter that --python names, or else the active one. Raise InputError if there is not one."""
    hint = "Activate a virtual environment, or name its interpreter with --python."
    if len(named) > 1:
        raise InputError("develop installs into one environment.", "Give --python once.")
    python = named[0] if named else active_python()
    if python is None:
        raise InputError("There is no active environment.", hint)
    return python


def develop(plan: VariantTasks, native_wheel: Path | None, debug: bool) -> Editable:
    """Do what the changes since the last run call for. Raise BuildError if the result does not build or import."""
    if not plan.pythons:
        raise InputError(f"The variant {plan.variant} has no python phase.", "Choose another with --variant.")
    environment = _environment_of(plan.pythons[0])
    task = for_debugging(plan.pythons[0]) if debug else _for_developing(plan.pythons[0])
    check = ImportCheck(task)
    parts: list[InstalledHalf] = []

    def renew(step: Step) -> Step:
        action = step.run()
        check.note(action)
        wheel = step.distribution.installed.without_files()
        parts.append(InstalledHalf(wheel.name, wheel.version, action))
        return step

    graph, native = JobGraph(), None
    if plan.native:
        # Without --debug it builds in the tree that `all` keeps.
        native_task = for_debugging(plan.native) if debug and not native_wheel else plan.native
        native = graph.add(Job("native", native_task, lambda task: renew(NativeStep(task, native_wheel))))
    needs = [native] if native else []
    bindings = graph.add(
        Job("python", task, lambda task: renew(BindingsStep(task, native.result if native else None)), needs)
    )

    def finish(_: Task) -> None:
        steps: list[NativeStep | BindingsStep] = [native.result, bindings.result] if native else [bindings.result]
        # The folder lacks its inputs if a run was cut short.
        if any(part.action != "unchanged" for part in parts) or not has_inputs(steps[-1].distribution.installed):
            _renew_overlay(task, [step.distribution for step in steps])
            for step in steps:
                step.distribution.settle_in(step.task, environment)
        check.run(bindings.result.distribution)

    graph.add(Job("load", task, finish, [bindings]))
    with _environment_locked(task):
        graph.run()
    if advice := uv_advice(task.project.source, Path(task.interpreter.executable)):
        task.project.progress.warn(advice)
    installed = bindings.result.distribution.installed
    source, modules = task.project.source, bindings.result.distribution.state.modules
    database = database_path(task)
    return Editable(
        source=source,
        python=task.interpreter.executable,
        parts=parts,
        patched=sorted(source / modules.sources[place] for place in modules.patched),
        compile_commands=database if database.exists() else None,
        resolving_to_checkout=[source / path for path in resolving_to_checkout(installed, modules)],
    )


def _renew_overlay(task: Task, distributions: Sequence[Distribution]) -> None:
    project, bindings = task.project, distributions[-1]
    modules = bindings.state.modules
    live = {*modules.sources.values(), *(path for path in project.snapshot if path.endswith((".md", ".rst", ".pyi")))}
    inputs = {path for one in distributions for path in one.state.inputs_of_binaries} & project.snapshot.keys()
    hashes = {path: project.snapshot[path].content for path in inputs - live if project.snapshot[path].kind != "link"}
    renew_private_folder(bindings.installed, modules, project.source, hashes)


@contextmanager
def _environment_locked(task: Task) -> Iterator[None]:
    """Two runs must not write into one environment, whatever their checkouts and caches."""
    site = site_of(task.interpreter)
    if sys.platform == "win32":
        with FileLock(site.with_name("split-build.lock")):
            yield
    else:
        import fcntl

        # The folder itself is locked, so that no file is left behind.
        folder = os.open(site, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)


def _environment_of(task: Task) -> Path:
    """Raise InputError if the interpreter is in none."""
    python = Path(task.interpreter.executable)
    for folder in python.parents[:2]:
        if (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists():
            return folder
    hint = "Make one with `python -m venv`, and name its interpreter with --python."
    raise InputError(f"{python} is not in a virtual environment.", hint)


def _for_developing(task: Task) -> Task:
    """The bindings get a tree of their own, because they link other libraries than a wheel's do."""
    # Unstripped binaries can be traced to Ninja's outputs. Make tells its commands only through CMake.
    return task.for_purpose("develop-", {"SKBUILD_INSTALL_STRIP": "false", "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"})
