"""The virtual environment, the variables and the placeholders that a phase's commands get."""

import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from orchestrator.base import process
from orchestrator.base.errors import SplitBuildError
from orchestrator.base.files import new_folder, scratch_folder, write_whole
from orchestrator.base.process import Log
from orchestrator.base.progress import Progress
from orchestrator.build.backend import native_install
from orchestrator.build.backend.compilers import folder_of_calls, git_log_of
from orchestrator.build.backend.requirements import RequirementSettings, build_requirements
from orchestrator.build.backend.run import Shell, compile_backend
from orchestrator.build.planning.graph import MOST_AT_ONCE
from orchestrator.build.planning.plan import JobSpec
from orchestrator.build.planning.task import Task
from orchestrator.build.source.git import TRUST_EVERY_CHECKOUT
from orchestrator.build.source.trees import Tree
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.host.cache import tree_lock
from orchestrator.host.environments import Environment
from orchestrator.host.uv import run_uv
from orchestrator.recipe.globs import expand
from orchestrator.recipe.loading import pyproject_table
from orchestrator.recipe.model import text_of
from orchestrator.recipe.variants import OURSELVES, SHELL, Setting

VERSION_PURPOSE = "version-"


@dataclass(frozen=True, kw_only=True)
class BuildEnvironment(Environment):
    """One that is filled by the settings for build requirements."""

    settings: RequirementSettings
    tree: Path

    def install(self, requirements: Iterable[str]) -> None:
        if wanted := set(requirements):
            with scratch_folder() as folder:
                arguments = self.settings.arguments(wanted, self.tree, folder)
                run_uv(self.log, "pip", "install", "--python", self.python, *arguments, source=self.source)


def environment_of(task: Task, log: Log, tree: Path) -> BuildEnvironment:
    source = task.project.source
    return BuildEnvironment(
        task.paths.environment, task.interpreter, log, source, settings=RequirementSettings(source), tree=tree
    )


def fill(environment: BuildEnvironment, task: Task, native: NativeWheel[StoredWheel] | None) -> None:
    """Make the environment ready. A plain build gets a new one, with the releases that are the newest today."""
    requirements = build_requirements(task, native)
    isolated = task.project.recipe.builder(task.spec.phase).isolated
    afresh = task.is_plain or task.project.settings.force
    settings = environment.settings.digest(requirements) if requirements and not task.is_plain else ""
    environment.ensure(requirements, settings, isolated=isolated, afresh=afresh)
    if native:
        native_install.install_native(native, environment)


def build_variables(spec: JobSpec, in_place: bool) -> dict[str, Setting]:
    """Return every variable that a build gets. `plan` shows these, and a build fills in their placeholders."""
    # The cache may lie inside some repository, which is not the project's.
    git_variables = TRUST_EVERY_CHECKOUT if in_place else {"GIT_CEILING_DIRECTORIES": "{trees}"}
    settings = dict(spec.settings)
    # An editable of this checkout stands back for its builds.
    settings["_SPLIT_BUILD_CHECKOUT"] = Setting("{checkout}", OURSELVES)
    for name, value in {**spec.defaults, **git_variables}.items():
        settings.setdefault(name, Setting(value, OURSELVES))
    for name, folders in spec.search_paths.items():
        if own := settings.get(name):
            settings[name] = Setting(os.pathsep.join([*folders, own.value]), f"{OURSELVES}, then {own.origin}")
        else:
            system_folders = [os.defpath] if name == "PATH" else []
            settings[name] = Setting(os.pathsep.join([*folders, *system_folders]), OURSELVES)
    return settings


def open_shell(
    task: Task, tree: Tree, environment: Environment, native: NativeWheel[StoredWheel] | None, what: str
) -> Shell:
    """Return the shell for an environment that is ready, with `native` installed. `what` names the work in errors."""
    project, spec = task.project, task.spec
    placeholders = _placeholders(task, tree, environment, native)
    env = {}
    for name, setting in build_variables(spec, project.settings.in_place).items():
        env[name] = setting.value if setting.origin == SHELL else expand(setting.value, placeholders)
    if project.is_whole:
        # As `uv build` has them.
        is_isolated = project.recipe.python.isolated
        env |= {"PWD": str(tree.path)} | ({"VIRTUAL_ENV": str(environment.path)} if is_isolated else {})
    if spec.phase == "native" and task.purpose != VERSION_PURPOSE and project.declared_version and project.history:
        # The library gets the version without the commit, so that a commit alone does not build it again.
        for name, template in project.recipe.project.version_env.items():
            env.setdefault(name, expand(text_of(template), placeholders))
    return Shell(what, tree.path, project.source, env, placeholders, environment.log)


def _placeholders(
    task: Task, tree: Tree, environment: Environment, native: NativeWheel[StoredWheel] | None
) -> dict[str, str]:
    project, spec, recipe = task.project, task.spec, task.project.recipe
    declared = project.declared_version
    # Without isolation the user's own interpreter runs, because builds look for libraries under its `sys.prefix`.
    python = str(environment.python) if recipe.builder(spec.phase).isolated else task.interpreter.executable
    placeholders = {
        "python": python,
        "own_python": str(_folder_with_python(environment, python)),
        "scripts": str(environment.python.parent),
        "base_scripts": str(Path(task.interpreter.executable).parent),
        "packages": str(environment.site_packages),
        "source": str(tree.path),
        "out": str(new_folder(project.scratch)),
        "build": str(tree.build_folder),
        "checkout": str(task.project.source),
        "trees": str(task.paths.tree.parent),
        "prefix": str(task.paths.prefix),
        "compilers": str(folder_of_calls(task)),
        "git_log": str(git_log_of(task)),
        "jobs": spec.env.get("MAX_JOBS", str(task.cores)),
        "version": spec.version or (declared.written if declared else ""),
        "source_date": str(project.source_date) if project.is_whole else "",
        "native_name": native.wheel.name if native else recipe.native.name_for(recipe.project.name),
        # Empty when cleaning or configuring without a native wheel.
        "libraries": "",
    }
    if native:
        placeholders["libraries"] = str(native_install.library_folder(native, environment))
        placeholders["prefix"] = str(environment.site_packages / native.manifest.package)
    return placeholders


def _folder_with_python(environment: Environment, python: str) -> Path:
    """Return a folder for PATH in which `python` is that interpreter. Its own folder may be the whole of /usr/bin."""
    folder = environment.path / "own-python"
    if sys.platform == "win32" or python == str(environment.python):
        return Path(python).parent
    for script in (folder / "python", folder / "python3"):
        if not os.access(script, os.X_OK):
            write_whole(script, os.fsencode(f'#!/bin/sh\nexec {shlex.quote(python)} "$@"\n'))
            script.chmod(0o755)
    return folder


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
    # A requirement may come from a folder of the tree, which is not there yet.
    if pyproject_table(project.source, "tool", "uv", "sources"):
        return
    with suppress(Timeout, SplitBuildError), tree_lock(task.paths.tree).acquire(timeout=0):
        log = Log.start(task.logs / f"environment-{task.name}.log", Progress())
        environment = environment_of(task, log, task.paths.tree)
        if not environment.path.exists():
            fill(environment, task, None)
            compile_backend(environment, project.source)
