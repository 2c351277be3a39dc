"""The virtual environment, the variables and the placeholders that a phase's commands get."""

from collections.abc import Mapping
from pathlib import Path

from orchestrator.building.task import Task
from orchestrator.building.variables import build_variables
from orchestrator.recipe.globs import expand
from orchestrator.system.files import new_folder
from orchestrator.system.process import Log
from orchestrator.toolchain import supply
from orchestrator.toolchain.backend import Shell, declared_requirements
from orchestrator.toolchain.commands import tool_requirements
from orchestrator.toolchain.environments import Environment, other_requirements, requirements_of
from orchestrator.toolchain.trees import Tree
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.native import NativeWheel


def build_requirements(task: Task, native: NativeWheel[StoredWheel] | None) -> list[str]:
    """Return what the task's environment needs, besides what the backend asks for when it runs."""
    project, recipe, phase = task.project, task.project.recipe, task.job.phase
    builder = recipe.builder(phase)
    natives = [native.wheel] if native else []
    wanted = [*builder.requires, *tool_requirements(recipe, phase)]
    if builder.isolated and not task.job.installs_to_prefix:
        wanted += [*declared_requirements(project.source), *requirements_of(natives)]
        if (project.source / "setup.py").exists():
            wanted.append("wheel")
    native_name = recipe.native.name or f"{recipe.project.name}-native"
    return sorted(other_requirements(wanted, natives, [native_name]))


def environment_of(task: Task, log: Log) -> Environment:
    return Environment(task.paths.environment, task.interpreter, log, task.project.source)


def open_shell(
    task: Task,
    tree: Tree,
    environment: Environment,
    native: NativeWheel[StoredWheel] | None,
    what: str,
    tracing: Mapping[str, str],
) -> Shell:
    """Return the shell for an environment that is ready, with `native` installed. `what` names the work in errors."""
    project, job = task.project, task.job
    declared = project.declared_version
    placeholders = {
        "python": str(environment.python),
        "scripts": str(environment.python.parent),
        "base_scripts": str(Path(task.interpreter.executable).parent),
        "source": str(tree.path),
        "out": str(new_folder(project.scratch)),
        "build": str(tree.build_folder),
        "trees": str(task.paths.tree.parent),
        "prefix": str(task.paths.prefix),
        "jobs": job.env.get("MAX_JOBS", str(task.cores)),
        "version": job.version or (declared.written if declared else ""),
        # Empty when cleaning or configuring without a native wheel.
        "libraries": "",
        **tracing,
    }
    if native:
        placeholders["libraries"] = str(supply.library_folder(native, environment))
        placeholders["prefix"] = str(environment.site_packages / native.manifest.package)

    variables = build_variables(job, project.source, project.workspace.variables)
    env = {name: expand(setting.value, placeholders) for name, setting in variables.items()}
    return Shell(what, tree.path, project.source, env, placeholders, environment.log)
