"""The virtual environment, the variables and the placeholders that a phase's commands get."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from orchestrator.building.backend import Shell, compile_backend, declared_requirements
from orchestrator.building.commands import tool_requirements
from orchestrator.building.graph import MOST_AT_ONCE
from orchestrator.building.task import Task
from orchestrator.building.variables import build_variables
from orchestrator.cache.folder import tree_lock
from orchestrator.errors import SplitBuildError
from orchestrator.recipe.globs import expand
from orchestrator.source.trees import Tree
from orchestrator.system import process
from orchestrator.system.files import new_folder
from orchestrator.system.process import Log
from orchestrator.system.progress import Progress
from orchestrator.toolchain import native_install
from orchestrator.toolchain.environments import Environment, other_requirements, requirements_of
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.native import NativeWheel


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
