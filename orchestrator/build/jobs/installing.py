"""`--install`: putting a pair into the developer's environment."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.base.errors import InputError
from orchestrator.build.planning.task import Task, VariantTasks
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.native import NativeRef
from orchestrator.formats.wheels.read import peek_wheel
from orchestrator.host.environments import install_files, install_requirements, is_installed, requirements_of
from orchestrator.host.interpreters import Interpreter, active_python, default_python, find_interpreter
from orchestrator.split.finish.shipment import Delivered


def install_target(plans: Sequence[VariantTasks]) -> Interpreter:
    """Return the active environment's interpreter, or else the one that --python names.

    Raise InputError, before anything is built, if there is none or the run makes several pairs for it.
    """
    if len(plans) != 1 or not plans[0].pythons:
        raise InputError("--install needs one variant that has a python phase.", "Choose it with --variant.")
    tasks = plans[0].pythons
    recipe = tasks[0].project.recipe
    has_several = len(recipe.split.gpu_arch) > 1 or "all" in recipe.split.gpu_arch
    if has_several and not recipe.split.gpu_variants:
        raise InputError("--install needs one GPU architecture.", "Choose it with --gpu-arch.")
    if active := active_python():
        target = find_interpreter(active)
        if target.tag not in {task.interpreter.tag for task in tasks}:
            message = f"The active environment is {target.tag}, which is not being built."
            raise InputError(message, "Leave out --python.")
        return target

    target = tasks[0].interpreter
    was_named = tasks[0].spec.python != default_python(not recipe.python.isolated)
    is_virtual = (Path(target.executable).parent.parent / "pyvenv.cfg").exists()
    if not (was_named and is_virtual):
        hint = "Activate one, or name its interpreter with --python."
        raise InputError("--install found no active environment.", hint)
    return target


def install(task: Task, target: Interpreter, delivered: Sequence[Delivered], earlier: Sequence[StoredWheel]) -> None:
    """Install the wheels that are for `target`, with any of the `earlier` native wheels that they pin."""
    project = task.project
    wheels = [peek_wheel(item.path) for item in delivered]
    wheels = [wheel for wheel in wheels if target.can_install(wheel.tags) and not wheel.variant]
    needs = [needed for wheel in wheels for needed in NativeRef.all_needed_by(wheel)]
    wheels += [wheel for wheel in earlier if any(need.is_met_by(wheel) for need in needs)]
    with project.progress.step("install"):
        log = task.log("install")
        python = Path(target.executable)
        changed = [wheel for wheel in wheels if not is_installed(wheel, target.site_folders)]
        if changed:
            install_requirements(log, python, requirements_of(wheels), project.source)
            install_files(log, python, changed)
        for wheel in wheels:
            project.progress.say(f"{wheel.name}: {'installed' if wheel in changed else 'unchanged, left alone'}")
