"""The virtual environment, the variables and the placeholders that a phase's commands get."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from orchestrator.base import process
from orchestrator.base.errors import SplitBuildError
from orchestrator.base.files import new_folder
from orchestrator.base.process import Log
from orchestrator.base.progress import Progress
from orchestrator.build.backend import native_install
from orchestrator.build.backend.run import Shell, compile_backend, declared_requirements
from orchestrator.build.freshness.header_trace import trace_variables
from orchestrator.build.planning.commands import tool_requirements
from orchestrator.build.planning.graph import MOST_AT_ONCE
from orchestrator.build.planning.plan import JobSpec
from orchestrator.build.planning.task import Task
from orchestrator.build.source.git import TRUST_EVERY_CHECKOUT
from orchestrator.build.source.trees import Tree
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.host.cache import tree_lock
from orchestrator.host.environments import Environment, other_requirements, requirements_of
from orchestrator.recipe.globs import expand
from orchestrator.recipe.variants import OURSELVES, Setting

# Every variable that a build gets. `plan` shows these, and a build fills in their placeholders.


def build_variables(spec: JobSpec, source: Path, in_place: bool) -> dict[str, Setting]:
    # The cache may lie inside some repository, which is not the project's.
    git_variables = TRUST_EVERY_CHECKOUT if in_place else {"GIT_CEILING_DIRECTORIES": "{trees}"}
    settings = dict(spec.settings)
    for name, value in {**spec.defaults, **git_variables, **trace_variables(source, spec.env)}.items():
        settings.setdefault(name, Setting(value, OURSELVES))
    for name, folders in spec.search_paths.items():
        if own := settings.get(name):
            settings[name] = Setting(os.pathsep.join([*folders, own.value]), f"{OURSELVES}, then {own.origin}")
        else:
            system_folders = [os.defpath] if name == "PATH" else []
            settings[name] = Setting(os.pathsep.join([*folders, *system_folders]), OURSELVES)
    return settings


# The virtual environment, the variables and the placeholders that a phase's commands get.


def build_requirements(task: Task, native: NativeWheel[StoredWheel] | None) -> list[str]:
    """Return what the task's environment needs, besides what the backend asks for when it runs."""
    project, recipe, phase = task.project, task.project.recipe, task.spec.phase
    builder = recipe.builder(phase)
    natives = [native.wheel] if native else []
    wanted = [*builder.requires, *tool_requirements(recipe, phase)]
    if builder.isolated and not task.spec.installs_to_prefix:
        wanted += [*declared_requirements(project.source), *requirements_of(natives)]
        if (project.source / "setup.py").exists():
            wanted.append("wheel")
    native_name = recipe.native.name_for(recipe.project.name)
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
    project, spec = task.project, task.spec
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
        "jobs": spec.env.get("MAX_JOBS", str(task.cores)),
        "version": spec.version or (declared.written if declared else ""),
        "source_date": str(project.source_date) if project.recipe.build.mode == "whole" else "",
        # Empty when cleaning or configuring without a native wheel.
        "libraries": "",
        **tracing,
    }
    if native:
        placeholders["libraries"] = str(native_install.library_folder(native, environment))
        placeholders["prefix"] = str(environment.site_packages / native.manifest.package)

    variables = build_variables(spec, project.source, project.settings.in_place)
    env = {name: expand(setting.value, placeholders) for name, setting in variables.items()}
    return Shell(what, tree.path, project.source, env, placeholders, environment.log)


@contextmanager
def preparing_environments(tasks: Sequence[Task]) -> Iterator[None]:
    """Make the environments that `tasks` lack, in the background. They are ready when the block has ended."""
    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        for task in tasks:
            pool.submit(_prepare, task)
        try:
            yield
            pool.shutdown()
        except KeyboardInterrupt:
            process.stop_all()
            raise


def _prepare(task: Task) -> None:
    """This is only a head start. The phase checks its environment itself, and reports what goes wrong."""
    project = task.project
    # With --force the phase makes its environment anew. One that is not isolated takes no time to make.
    if project.settings.force or not project.recipe.python.isolated:
        return
    with suppress(Timeout, SplitBuildError), tree_lock(task.paths.tree).acquire(timeout=0):
        log = Log.start(task.logs / f"environment-{task.name}.log", Progress())
        environment = environment_of(task, log)
        if not environment.path.exists():
            environment.ensure(build_requirements(task, None), isolated=True, afresh=False)
            compile_backend(environment, project.source)
