"""`develop`: install a checkout as an editable pair, and keep that up to date."""

from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from orchestrator.building.steps import VariantTasks
from orchestrator.building.task import Task
from orchestrator.develop.bindings import BindingsStep
from orchestrator.develop.compile_commands import database_path
from orchestrator.develop.debugging import for_debugging
from orchestrator.develop.half import Action, Half, beside_trees
from orchestrator.develop.loading import LoadCheck
from orchestrator.develop.native import GivenNativeStep, NativeStep
from orchestrator.errors import InputError
from orchestrator.toolchain.interpreters import active_python


@dataclass(frozen=True)
class Part:
    name: str
    version: str
    action: Action


@dataclass(frozen=True)
class Editable:
    source: Path
    python: str
    parts: list[Part]
    patched: list[Path]
    """The checkout's modules whose edits need `develop` again."""
    compile_commands: Path | None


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
    _check_is_environment(plan.pythons[0])
    task = for_debugging(plan.pythons[0]) if debug else _for_developing(plan.pythons[0])
    native = _native_step(plan.native, native_wheel, debug)
    # Two runs must not write the same files of one environment.
    with FileLock(beside_trees(task, ".lock")):
        check = LoadCheck(task)
        parts = []
        if native:
            action = native.run()
            parts.append(_part(native.half, action))
            check.note(action)
        bindings = BindingsStep(task, native)
        action = bindings.run()
        parts.append(_part(bindings.half, action))
        check.note(action)
        check.run(bindings.half)
    source, modules = task.project.source, bindings.half.state.modules
    database = database_path(task)
    return Editable(
        source=source,
        python=task.interpreter.executable,
        parts=parts,
        patched=sorted(source / modules.sources[place] for place in modules.patched),
        compile_commands=database if database.exists() else None,
    )


def _check_is_environment(task: Task) -> None:
    python = Path(task.interpreter.executable)
    if not any((folder / name).exists() for folder in python.parents[:2] for name in ("pyvenv.cfg", "conda-meta")):
        hint = "Make one with `python -m venv`, and name its interpreter with --python."
        raise InputError(f"{python} is not in a virtual environment.", hint)


def _for_developing(task: Task) -> Task:
    """The bindings get a tree of their own, because they link other libraries than a wheel's do."""
    # Unstripped binaries can be traced to Ninja's outputs. Make tells its commands only through CMake.
    return task.for_purpose("develop-", {"SKBUILD_INSTALL_STRIP": "false", "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"})


def _native_step(task: Task | None, native_wheel: Path | None, debug: bool) -> NativeStep | None:
    if task is None:
        return None
    if native_wheel:
        return GivenNativeStep(task, native_wheel)
    # Without --debug it builds in the tree that `all` keeps.
    return NativeStep(for_debugging(task) if debug else task)


def _part(half: Half, action: Action) -> Part:
    wheel = half.installed.without_files()
    return Part(wheel.name, wheel.version, action)
