"""`--install`: putting a pair into the developer's environment."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.building.project import Project
from orchestrator.building.steps import VariantTasks
from orchestrator.errors import InputError
from orchestrator.finish.outcome import Delivered
from orchestrator.toolchain.environments import install_files, is_installed, requirements_of, uv
from orchestrator.toolchain.interpreters import Interpreter, active_python, default_python, find_interpreter
from orchestrator.verify.targets import wheel_python
from orchestrator.wheels.read import peek_wheel


def install_target(plans: Sequence[VariantTasks]) -> Interpreter:
    """The active environment, or else the one that --python names. Found before anything is built."""
    if len(plans) != 1 or not plans[0].pythons:
        raise InputError("--install needs one variant that has a python phase.", "Choose it with --variant.")
    built_for = [task.interpreter for task in plans[0].pythons]
    if active := active_python():
        target = find_interpreter(active)
        if target.tag not in {interpreter.tag for interpreter in built_for}:
            raise InputError(
                f"The active environment is {target.tag}, which is not being built.", "Leave out --python."
            )
        return target
    target = built_for[0]
    was_named = plans[0].pythons[0].job.python != default_python(not plans[0].pythons[0].project.recipe.python.isolated)
    if not was_named or not (Path(target.executable).parent.parent / "pyvenv.cfg").exists():
        raise InputError(
            "--install found no active environment.", "Activate one, or name its interpreter with --python."
        )
    return target


def install(project: Project, target: Interpreter, delivered: Sequence[Delivered]) -> None:
    version = "{}.{}".format(*target.version)
    wheels = [peek_wheel(item.path) for item in delivered]
    wheels = [wheel for wheel in wheels if (wheel_python(wheel) or version).strip("pyt") == version]
    with project.progress.step("install"):
        log, python = project.log(delivered[0].variant or "", "install"), Path(target.executable)
        changed = [wheel for wheel in wheels if not is_installed(wheel, target.site_folders)]
        if changed and (requirements := requirements_of(wheels)):
            uv(log, python.parent, "pip", "install", "--python", python, "--", *dict.fromkeys(requirements))
        if changed:
            install_files(log, python, changed)
        for wheel in wheels:
            project.progress.say(f"{wheel.name}: {'installed' if wheel in changed else 'unchanged, left alone'}")
