"""The virtual environment, the variables and the placeholders that a phase's commands get."""

import os
from pathlib import Path

from orchestrator.building.task import Task
from orchestrator.recipe.globs import expand
from orchestrator.system.files import new_folder
from orchestrator.system.process import Log
from orchestrator.toolchain import supply
from orchestrator.toolchain.backend import Shell, declared_requirements
from orchestrator.toolchain.commands import tool_requirements
from orchestrator.toolchain.environments import Environment, other_requirements, requirements_of
from orchestrator.toolchain.indexes import with_absolute_links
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
    task: Task, tree: Tree, environment: Environment, native: NativeWheel[StoredWheel] | None, what: str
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
        "prefix": str(task.paths.prefix),
        "jobs": job.env.get("MAX_JOBS", str(task.cores)),
        "version": job.version or (declared.written if declared else ""),
        # Empty when cleaning or configuring without a native wheel.
        "libraries": "",
    }
    if native:
        placeholders["libraries"] = str(supply.library_folder(native, environment))
        placeholders["prefix"] = str(environment.site_packages / native.manifest.package)

    env = {name: expand(value, placeholders) for name, value in job.env.items()}
    env = with_absolute_links(env) | project.workspace.variables(task.paths)
    for name, template in job.defaults.items():
        env.setdefault(name, expand(template, placeholders))
    env.setdefault("PATH", os.defpath)
    for name, templates in job.search_paths.items():
        folders = [expand(template, placeholders) for template in templates]
        env[name] = os.pathsep.join(filter(None, [*folders, env.get(name)]))
    return Shell(what, tree.path, project.source, env, placeholders, environment.log)
